"""Scoring rows of the features table. torch is imported on first use."""

import numpy as np
import pyarrow as pa

from tsfinder.columns import Floats, distinct
from tsfinder.model.inputs import Inputs
from tsfinder.model.stored import Model


def score_by_site(rows: pa.Table, model: Model) -> Floats:
    """Scores each row of features with its site's weights."""
    from tsfinder.model.fitting import scores

    score = np.full(len(rows), np.nan)
    sites, codes = distinct(rows["site"])
    for code, site in enumerate(sites):
        site_rows = rows if len(sites) == 1 else rows.filter(codes == code)
        score[codes == code] = scores(model.card.network, model.weights_for(site), Inputs.of(site_rows))
    return score
