"""The report: one HTML file that needs no network."""

from collections import Counter
from collections.abc import Mapping
from pathlib import Path

import pyarrow as pa
from jinja2 import Environment, PackageLoader, StrictUndefined

from tsfinder.files import replacing
from tsfinder.report.campaigns import describe_campaign
from tsfinder.report.traffic import GROUPS, Traffic
from tsfinder.text import printable, shortened


def write_page(file: Path, traffic: Mapping[str, Traffic], heaviest: pa.Table, campaigns: pa.Table) -> None:
    environment = Environment(loader=PackageLoader("tsfinder.report", "."), autoescape=True, undefined=StrictUndefined)
    environment.filters["number"] = "{:,}".format
    environment.filters["percent"] = "{:.1%}".format
    environment.filters["from_log"] = lambda text: printable(shortened(text or "", 200))
    page = environment.get_template("page.html").render(
        groups=GROUPS,
        sites=traffic,
        requests=sum((site.requests for site in traffic.values()), Counter[str]()),
        campaigns=[(row["site"], printable(describe_campaign(row))) for row in campaigns.to_pylist()],
        heaviest=heaviest.to_pylist(),
    )
    with replacing(file) as draft:
        draft.write_text(page, encoding="utf-8")
