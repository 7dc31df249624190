"""The model's inputs, each declared once. sessions/features.py computes them."""

from dataclasses import dataclass
from typing import Literal

MAX_STEPS = 180
"""The gap series is cut here, as in the paper."""

REVISION = 1
"""Raise this when a feature's computation changes: features are then rebuilt and older models refused."""


@dataclass(frozen=True)
class Feature:
    name: str
    meaning: str
    unit: Literal["share", "count", "seconds", "bytes"] = "share"
    needs: Literal["referrer", "bytes", "status"] | None = None
    """The log field without which the feature is null."""


FEATURES = (
    Feature("mean_gap", "Mean time between requests", "seconds"),
    Feature("gap_deviation", "Standard deviation of the time between requests", "seconds"),
    Feature("duration", "Time from the first request to the last", "seconds"),
    Feature("total_bytes", "Bytes sent", "bytes", needs="bytes"),
    Feature("page_share", "Requests for pages"),
    Feature("style_share", "Requests for style sheets"),
    Feature("script_share", "Requests for scripts"),
    Feature("image_share", "Requests for images"),
    Feature("other_share", "Requests for anything else"),
    Feature("get_share", "GET requests"),
    Feature("post_share", "POST requests"),
    Feature("head_share", "HEAD requests"),
    Feature("other_method_share", "Requests with another method, or none"),
    Feature("status_2xx_share", "Successful responses", needs="status"),
    Feature("status_3xx_share", "Redirects and not-modified responses", needs="status"),
    Feature("status_4xx_share", "Client errors", needs="status"),
    Feature("status_5xx_share", "Server errors", needs="status"),
    Feature("weekend_share", "Requests on Saturday or Sunday, local time"),
    Feature("night_share", "Requests from 00:00 to 07:00, local time"),
    Feature("work_share", "Requests from 07:00 to 19:00, local time"),
    Feature("rest_share", "Requests from 19:00 to 24:00, local time"),
    Feature("widest_tree_share", "Leaves of the widest path tree, over requests", needs="referrer"),
    Feature("trees", "Path trees: requests that referred at least one other", "count", needs="referrer"),
    Feature("single_node_share", "Requests that belong to no path tree", needs="referrer"),
    Feature("requests", "Requests", "count"),
    Feature("repeats", "Requests for a URL that the session had already asked for", "count"),
)
FEATURE_NAMES = tuple(feature.name for feature in FEATURES)
