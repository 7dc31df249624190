"""Reading files as ingest does, and building features from them, without Spark."""

from dataclasses import dataclass

import pyarrow as pa

from tsfinder.config import Ingest, Sessions
from tsfinder.config_loading import load_settings
from tsfinder.features.history import Demand
from tsfinder.features.table import features_of
from tsfinder.labels.evidence import has_unlisted_agent
from tsfinder.labels.finishing import with_context
from tsfinder.labels.labeller import Labeller
from tsfinder.logs import lines
from tsfinder.logs.formats.detect import detect
from tsfinder.logs.ledger import Ledger
from tsfinder.logs.locations import find_files
from tsfinder.logs.parser import parse
from tsfinder.logs.reader import read_run
from tsfinder.logs.survey import Skipped, Survey, survey_file
from tsfinder.logs.tally import Tally
from tsfinder.sessions import table


@dataclass
class Read:
    requests: list
    rejects: list
    tally: Tally
    skipped: list


def read(path, **given):
    settings = Ingest(**given)
    found = [each for file in find_files(str(path)) for each in survey_file(file, settings, {})]
    result = Read([], [], Tally(), [each for each in found if isinstance(each, Skipped)])
    for segment in Ledger("site", [], "").plan([each for each in found if isinstance(each, Survey)], 1).segments:
        for _, offset, block in read_run([segment]):
            parsed = parse(block, offset, segment.formats, settings)
            result.requests += parsed.requests.to_pylist()
            result.rejects += parsed.rejects.to_pylist()
            result.tally += Tally.of(parsed)
    return result


def sessions_from(log_lines):
    """With visitors numbered by address and agent."""
    block = "".join(log_lines).encode()
    requests = parse(block, 0, detect(lines.split(block, "utf-8")[0], Ingest(), []), Ingest()).requests
    numbers = {}
    keys = zip(requests["client_ip"].to_pylist(), requests["user_agent"].to_pylist(), strict=True)
    requests = requests.append_column("visitor", pa.array([numbers.setdefault(key, len(numbers)) for key in keys]))
    requests = requests.append_column("site", pa.repeat("site", len(requests)))
    return table.sessions_of(requests.append_column("source", pa.repeat(0, len(requests))), Sessions())


def features_from(log_lines, hosts=("site.example",), timezone="UTC"):
    """What each session's own requests determine."""
    own = features_of(sessions_from(log_lines), lambda _: frozenset(hosts), Sessions(timezone=timezone))["own"]
    return pa.Table.from_struct_array(own)


def finished_from(log_lines, hosts=("site.example",), assignments=()):
    """Rows of the sessions table joined with those of the features table, before /robots.txt is considered."""
    settings, sessions = load_settings(None, assignments), sessions_from(log_lines)
    columns = table.describe(sessions) | Labeller(settings.labels).of_sessions(sessions)
    columns |= features_of(sessions, lambda _: frozenset(hosts), settings.sessions)
    described = pa.table(columns | {"campaign": pa.nulls(len(sessions.first), pa.string())})
    traced = described.filter(described["trace"].is_valid())
    demand = Demand.of(traced, has_unlisted_agent(traced)).over(settings.sessions.history_days)
    rows = with_context(traced, demand, settings)
    features = pa.Table.from_struct_array(rows["features"])
    return pa.table({name: each[name] for each in (rows, features) for name in each.column_names if name != "features"})
