"""Verdicts and requests to each site's proposed rules, which the proposals table keeps."""

import ipaddress
import logging
from collections.abc import Collection, Mapping
from datetime import date
from functools import partial
from typing import Any

import pyarrow as pa

from tsfinder.config import Settings, digest
from tsfinder.labels.identity import Ranges
from tsfinder.logs.addresses import PRIVATE, Network
from tsfinder.rules import sample, sparing
from tsfinder.rules.mining import Site
from tsfinder.rules.proposal import Proposal, propose
from tsfinder.rules.rule import RuleSet
from tsfinder.schemas import PROPOSALS, VERDICTS
from tsfinder.sessions.windows import DAY, Window, midnight
from tsfinder.stages.loads import count_loads, read_loads
from tsfinder.stages.progress import SiteProgress
from tsfinder.stages.workspace import Workspace
from tsfinder.storage.periods import Period
from tsfinder.storage.reader import all_rows, totals

log = logging.getLogger(__name__)

Days = date | dict[str, date] | None
"""One day for all sites, a day for each of some sites, or each site's latest."""

_EVERYWHERE = [ipaddress.ip_network("0.0.0.0/0"), ipaddress.ip_network("::/0")]


def propose_rules(workspace: Workspace, as_of: Days) -> dict[str, Proposal]:
    """By site, for `as_of` or its latest day. It mines only what is not stored. It needs the writer's lock."""
    count_loads(workspace)
    days, found = _stored_proposals(workspace, as_of)
    if due := {name: day for name, day in days.items() if name not in found}:
        log.info("Mining rules")
        found |= _mine(workspace, due)
    return dict(sorted(found.items()))


def current_proposals(workspace: Workspace, as_of: date | None, site: str | None) -> dict[str, Proposal]:
    """For a command that otherwise only reads. It takes the lock and starts Spark only if there is work to do."""
    progress, (days, found) = workspace.progress.load(), _stored_proposals(workspace, as_of)
    progress.require_site(site)
    if len(found) < len(days) or any(each.uncounted for each in progress.sites.values()):
        with workspace.writing():
            found = propose_rules(workspace, as_of)
    return {name: found[name] for name in sorted(found) if site in (None, name)}


def _stored_proposals(workspace: Workspace, as_of: Days) -> tuple[dict[str, date], dict[str, Proposal]]:
    """Each site's day, and the proposals that stand. Once a later day has one, a day's is history and always stands."""
    progress = workspace.progress.load()
    progress.require_verdicts()
    if isinstance(as_of, dict):
        days = as_of
    else:
        days = {name: site.recent(1, as_of).end.date() for name, site in progress.sites.items()}
    rows = all_rows(workspace.reader, PROPOSALS)
    latest = dict.fromkeys(progress.sites, date.min)
    for name, day in sorted((row["site"], row["day"].date()) for row in rows):
        if day <= progress.sites[name].recent(1, None).end.date():  # one from --as-of a later day ends no history
            latest[name] = day
    return days, {
        row["site"]: Proposal.model_validate_json(row["proposal"])
        for row in rows
        if row["day"].date() == days.get(row["site"])
        and (row["day"].date() < latest[row["site"]] or row["basis"] == _basis(workspace, progress.sites[row["site"]]))
    }


def _basis(workspace: Workspace, site: SiteProgress) -> str:
    settings = workspace.settings
    return digest(site.scorings, settings.rules.model_dump(exclude={"throttle_per_minute"}), settings.verdicts)


def _mine(workspace: Workspace, days: Mapping[str, date]) -> dict[str, Proposal]:
    from tsfinder.spark.mining import Order, proposals

    settings, progress = workspace.settings, workspace.progress.load()
    loads, stored = read_loads(workspace, days), all_rows(workspace.reader, PROPOSALS)
    plans = {
        name: sample.plan([row for row in loads if row["site"] == name], day, settings.rules.days)
        for name, day in days.items()
    }
    windows = {
        name: Window(midnight(plans[name].first_day), midnight(day + DAY) - DAY.resolution)
        for name, day in days.items()
    }
    protected = _protected(workspace, windows)
    published = Ranges(workspace.ranges_folder).networks

    def order(name: str, day: date) -> Order:
        last, lifetime = plans[name].last_busy_day, settings.rules.days
        site = Site(name, last, protected[name], _off_limits(progress.sites[name], settings.of_site(name), published))
        proposing = partial(propose, site, day, _earlier(stored, name, day, lifetime), settings)
        return Order(windows[name], int(midnight(last - lifetime * DAY).timestamp()), plans[name].rates, proposing)

    orders = {name: order(name, day) for name, day in days.items()}
    found = proposals(workspace.tables, orders, progress.visitor)
    found = {name: found.get(name) or Proposal(rules=RuleSet(site=name, date=day)) for name, day in days.items()}
    rows = [
        {"site": name, "day": midnight(days[name]), "first_day": windows[name].start}
        | {"basis": _basis(workspace, progress.sites[name]), "proposal": proposal.model_dump_json()}
        for name, proposal in found.items()
    ]
    replaced = Period({name: [Window(midnight(day), midnight(day))] for name, day in days.items()}, ("day",))
    workspace.tables.write_rows(PROPOSALS, rows, replaced)
    return found


def _earlier(stored: Collection[dict[str, Any]], site: str, day: date, lifetime: int) -> RuleSet | None:
    """The rules that were last proposed before the day, unless they have expired."""
    rows = [row for row in stored if row["site"] == site and 0 < (day - row["day"].date()).days <= lifetime]
    return Proposal.model_validate_json(max(rows, key=lambda row: row["day"])["proposal"]).rules if rows else None


def _protected(workspace: Workspace, windows: Mapping[str, Window]) -> dict[str, sparing.Protected]:
    """From every verdict, since a sample could miss the one that matters."""
    period, reader = Period({name: [window] for name, window in windows.items()}), workspace.reader
    machines = totals(reader.summaries(VERDICTS, ["actor", "client_ip"], sparing.machines, period), list)
    addresses = pa.array({address for found in machines.values() for address in found}, pa.string())
    protect = partial(sparing.Protected.of, addresses=addresses)
    return totals(reader.summaries(VERDICTS, sparing.COLUMNS, protect, period), sparing.Protected)


def _off_limits(site: SiteProgress, settings: Settings, published: list[Network]) -> list[Network]:
    proxies = map(ipaddress.ip_network, settings.ingest.trusted_proxies)
    return _EVERYWHERE if site.proxy_sign else [*PRIVATE, *proxies, *published]
