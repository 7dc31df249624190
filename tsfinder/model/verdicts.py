"""From a session's label and score to its verdict."""

from collections.abc import Collection

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tsfinder.columns import Bools, Floats, flags
from tsfinder.labels.label import AGENT_LISTS, CRAWLER, HUMAN, OVERRIDE, ROBOTS_TXT
from tsfinder.model.inputs import Inputs
from tsfinder.model.stored import Model, Thresholds
from tsfinder.schemas import VERDICTS

UNCERTAIN = "uncertain"
DECLARED, BEHAVIOUR, NO_BASIS = "declared", "behaviour", "none"


def judge(sessions: pa.Table, model: Model | None, version: int | None, half_blind: Collection[str]) -> pa.Table:
    """Rows of the verdicts table, from rows of the sessions table with a struct `features`.

    `half_blind` are sites whose logs show no referrers or no assets. Under weights learned elsewhere every reader
    there looks like a crawler, so behaviour convicts only once the site has weights of its own.
    """
    features = pa.Table.from_struct_array(sessions["features"])
    score = score_by_site(features, model) if model else np.full(len(sessions), np.nan)
    thresholds = model.card.thresholds if model else Thresholds()
    unproven = [site for site in half_blind if not model or site not in model.personal]

    def among(column: str, values: Collection[str]) -> Bools:
        return flags(pc.is_in(sessions[column], pa.array(values, pa.string())))

    overridden = among("label_source", [OVERRIDE])
    rules = [
        (overridden & among("label", [HUMAN]), HUMAN, OVERRIDE),
        (overridden, CRAWLER, OVERRIDE),
        (among("label_source", AGENT_LISTS), CRAWLER, DECLARED),
        (among("label_source", [ROBOTS_TXT]), CRAWLER, ROBOTS_TXT),
        ((score >= thresholds.crawler) & ~among("site", unproven), CRAWLER, BEHAVIOUR),
        (score <= thresholds.human, HUMAN, BEHAVIOUR),
        (~np.isnan(score), UNCERTAIN, BEHAVIOUR),
        (np.ones(len(score), bool), UNCERTAIN, NO_BASIS),
    ]
    conditions, verdicts, bases = zip(*rules, strict=True)
    first = np.argmax(conditions, axis=0)
    decided = {
        "score": pa.array(score, from_pandas=True),
        "verdict": pa.array(verdicts).take(first),
        "basis": pa.array(bases).take(first),
        "identity": pa.nulls(len(score), pa.string()),
        "model_version": pa.repeat(pa.scalar(version, pa.int32()), len(score)),
    }
    return pa.table(
        [decided[name] if name in decided else sessions[name] for name in VERDICTS.schema.names], schema=VERDICTS.schema
    )


def score_by_site(rows: pa.Table, model: Model) -> Floats:
    """Each row of features under its site's weights. NaN for a row of nulls."""
    from tsfinder.model.fitting import scores

    score = np.full(len(rows), np.nan)
    for site in pc.unique(rows["site"]).drop_null().to_pylist():
        own = flags(pc.equal(rows["site"], site))
        score[own] = scores(model.card.network, model.weights_for(site), Inputs.of(rows.filter(own)))
    return score
