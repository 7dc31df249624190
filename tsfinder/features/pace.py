"""Sessions that open pages faster than anyone reads.

Declared crawlers are mostly polite, so the network sees too few hurried ones to learn this.
"""

from collections.abc import Callable

import numpy as np

from tsfinder.columns import Bools, Floats

LEAST_PAGES, PAGES_A_MINUTE = 15, 30

TOLERATED_PEOPLE = 0.005
"""Where a larger share of people look hurried, as when a page calls an API, pace is no evidence."""


def exceeds_page_rate(feature: Callable[[str], Floats]) -> Bools:
    """`feature` gives a column by name."""
    pages = np.round(feature("requests") * feature("page_share") - feature("repeats"))
    return (pages >= LEAST_PAGES) & (pages >= PAGES_A_MINUTE * feature("duration") / 60)
