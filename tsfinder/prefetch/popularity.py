"""The resources that robots fetch most, by type. They are URLs, so they stay in the workspace."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from datetime import date
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
from pydantic import TypeAdapter

from tsfinder.columns import decoded, flags, holds
from tsfinder.files import replacing
from tsfinder.prefetch.predictor import Resource
from tsfinder.resources import Extensions, type_of

COLUMNS = ("date", "method", "path", "query", "status")
KEPT = 20
"""How many URLs of each type are stored."""

Fetched = tuple[str, str, int, date]
"""A URL, its type, its requests and its last day."""

_STORED = TypeAdapter(dict[str, list[Resource]])
_KEPT_OF_A_PART = 50 * KEPT


def count_fetches(requests: pa.Table, extensions: Extensions) -> tuple[Counter[str], list[Fetched]]:
    """Robots' requests by type, and the URLs that were served most."""
    served = holds(requests["method"], pc.equal, "GET") & flags(pc.equal(requests["status"], 200))
    rows = decoded(requests.select(COLUMNS)).append_column("served", pa.array(served))
    totals, by_type = Counter[str](), defaultdict[str, list[Fetched]](list)
    for row in rows.group_by(["path", "query", "served"]).aggregate([([], "count_all"), ("date", "max")]).to_pylist():
        name = type_of(row["path"], extensions)
        totals[name] += row["count_all"]
        if row["served"]:
            by_type[name].append(
                ("?".join(filter(None, (row["path"], row["query"]))), name, row["count_all"], row["date_max"])
            )
    return totals, [
        entry for found in by_type.values() for entry in sorted(found, key=lambda entry: -entry[2])[:_KEPT_OF_A_PART]
    ]


def most_fetched(parts: Iterable[tuple[Counter[str], list[Fetched]]]) -> list[Resource]:
    totals, counts, last_seen = Counter[str](), defaultdict[str, Counter[str]](Counter), dict[str, date]()
    for by_type, fetched in parts:
        totals += by_type
        for url, name, count, day in fetched:
            counts[name][url] += count
            last_seen[url] = max(day, last_seen.get(url, day))
    return [
        Resource(url=url, type=name, share=by_url[url] / totals[name], last_seen=last_seen[url])
        for name, by_url in sorted(counts.items())
        for url in sorted(by_url, key=lambda url: (-by_url[url], url))[:KEPT]
    ]


def save_resources(file: Path, by_site: dict[str, list[Resource]]) -> None:
    with replacing(file) as draft:
        draft.write_bytes(_STORED.dump_json(by_site))


def load_resources(file: Path) -> dict[str, list[Resource]]:
    return _STORED.validate_json(file.read_bytes()) if file.exists() else {}
