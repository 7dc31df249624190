"""Drawing up block lists in tasks."""

import pyarrow as pa

from tsfinder.columns import constant, with_columns
from tsfinder.labels.agent_lists import known_names
from tsfinder.report.block_formats import is_token
from tsfinder.report.blocking import COLUMNS, Listing, Policy
from tsfinder.schemas import VERDICTS
from tsfinder.spark.parts import Buckets, shuffled
from tsfinder.spark.summaries import by_address
from tsfinder.spark.tables import Tables


def addresses(tables: Tables, policy: Policy) -> Listing:
    """An address's sessions at all sites meet in one bucket."""

    def as_one_site(part: pa.Table) -> pa.Table:
        return with_columns(part, {"own_site": part["site"], "site": constant("", len(part))})

    buckets = Buckets.sized({"": tables.sizes(VERDICTS).total()}, tables.parallelism)
    gathered = shuffled([tables.scan(VERDICTS, COLUMNS).map(as_one_site)], by_address, buckets)
    return _total(gathered.map(lambda own: policy.addresses(with_columns(own, {"site": own["own_site"]}))).collect())


def agents(tables: Tables, policy: Policy) -> Listing:
    verdicts, known = tables.scan(VERDICTS, COLUMNS), known_names()
    seen = sorted(
        own for own in verdicts.flatMap(policy.crawlers).collect() if is_token(own[0]) and known.get(own[0]) == own[1]
    )
    entries, earlier = {name: category for name, category, _ in seen}, {name for name, _, before in seen if before}
    return _total([Listing(entries), *verdicts.map(lambda part: policy.agents(part, set(entries), earlier)).collect()])


def _total(listings: list[Listing]) -> Listing:
    total = Listing()
    for listing in listings:
        total += listing
    return total
