"""The model's inputs, each declared once. features/session.py computes them."""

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
    evidence: bool = False
    """A sign of a person, which is 0 in a stripped copy."""


PAPER_FEATURES = (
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

SESSION_FEATURES = (
    *PAPER_FEATURES,
    Feature("outside_share", "Requests referred by another site", needs="referrer"),
    Feature("followed_share", "Requests referred by the site itself", needs="referrer"),
    Feature("front_page_share", "Requests for `/`"),
    Feature("query_share", "Requests with a query"),
    Feature("old_protocol_share", "HTTP/1.0 requests"),
    Feature("not_modified_share", "304 responses", needs="status"),
    Feature("not_found_share", "404 responses", needs="status"),
)

STEP_TRAITS = {"kind": 6, "method": 4, "status": 5, "origin": 4}
"""A value of `steps` is an index into an array of this shape."""

_RINGS = {
    "address": "other visitors at its address",
    "network": "other addresses in its /24",
    "region": "other networks in its /16",
}
_TARGETS = {"url": "URL", "path": "path"}

CONTEXT_FEATURES = (
    Feature("visitor_sessions", "The visitor's sessions with a request for more than assets", "count"),
    Feature("visitor_days", "Days on which the visitor asked for more than assets", "count"),
    Feature("visitor_pages", "The visitor's requests, assets aside", "count"),
    Feature("visitor_errors_share", "The visitor's requests that failed, assets aside", needs="status"),
    Feature("visitor_followed_share", "The visitor's requests that the site referred, assets aside", needs="referrer"),
    Feature("visitor_assets", "The visitor's requests for assets", "count", evidence=True),
    Feature("visitor_rendered", "The visitor's sessions that rendered a page", "count", evidence=True),
    Feature("visitor_searched", "The visitor's sessions from a search engine", "count", "referrer", evidence=True),
    Feature("visitor_outside", "The visitor's requests referred by another site", "count", "referrer", evidence=True),
    *(
        feature
        for ring, who in _RINGS.items()
        for feature in (
            Feature(f"{ring}_sessions", f"Sessions of {who}", "count"),
            Feature(f"{ring}_rendered_share", f"Sessions of {who} that rendered a page"),
            Feature(f"{ring}_searched_share", f"Sessions of {who} that came from a search", needs="referrer"),
        )
    ),
    *(
        feature
        for target, what in _TARGETS.items()
        for feature in (
            Feature(f"{target}_sessions", f"Other visitors who asked for its first {what}", "count"),
            Feature(f"{target}_rendered", f"Readers among the others who asked for its first {what}", "count"),
            Feature(
                f"{target}_searched_share",
                f"Searchers among the others who asked for its first {what}",
                needs="referrer",
            ),
            Feature(f"{target}_rendered_share", f"Readers among the others who asked for each {what}, on average"),
            Feature(f"{target}_least_rendered_share", f"Readers among the others who asked for its least read {what}"),
        )
    ),
)
"""These look back over `sessions.history_days`, up to the end of the day on which the session starts."""

GROUP_FEATURES = (
    Feature("evenness", "How much its pages look like a crawl's, and not like readers'"),
    Feature("address_evenness", "How much its address's pages look like a crawl's"),
    Feature("region_evenness", "How much its /16's pages look like a crawl's"),
    Feature("usual_size", "Readers of its first page who were sent about as many bytes"),
    Feature(
        "like_a_browser",
        "It asked for assets or an icon as a browser does, or went on from one that did",
        evidence=True,
    ),
    Feature("network_evenness", "How much its /24's pages look like a crawl's"),
    Feature("distinct_pages", "Different pages that it opened, assets and beacons aside", "count"),
    Feature("revisit_share", "Its page views that went back to a page that it had opened"),
)
"""These come from actors/."""

HABITS = {
    "pages": "asked for more than assets",
    "assets": "asked for an asset",
    "errors": "had a request fail, assets aside",
    "followed": "followed one of the site's links",
    "outside": "another site referred",
}
HABIT_FEATURES = tuple(
    Feature(f"{ring}_{habit}_share", f"Sessions of {_RINGS[ring]} that {what}")
    for ring in ("network", "region")
    for habit, what in HABITS.items()
)
"""A crawler that the site has not seen often has neighbours that it has. They look back as CONTEXT_FEATURES do."""

ADDED_FEATURES = (
    *GROUP_FEATURES,
    *HABIT_FEATURES,
)
"""Weights and feature tables of format 1 lack these, and work without them. A new feature goes at the end.

None may have `needs`: federations keep these at 0, and hiding a field in training would set them to UNKNOWN."""

FEATURES = (*SESSION_FEATURES, *CONTEXT_FEATURES, *ADDED_FEATURES)
ARRIVAL_FEATURES = ("outside_share", "visitor_searched", "visitor_outside")
"""These are 0 for a reader who types the address."""

FEATURE_NAMES = tuple(feature.name for feature in FEATURES)
REQUIRED_NAMES = FEATURE_NAMES[: -len(ADDED_FEATURES)]
