"""`tsfinder export`."""

from collections import Counter
from datetime import date
from pathlib import Path
from typing import TYPE_CHECKING

import click

from tsfinder.cli.common import Options, as_of_option, with_options
from tsfinder.cli.printing import say
from tsfinder.errors import UserError
from tsfinder.text import counted, shortened

if TYPE_CHECKING:
    from tsfinder.report.blocking import Listing

_ROWS = ("sessions", "requests")


@click.command()
@click.argument("kind", type=click.Choice([*_ROWS, "nginx", "apache", "crowdsec", "cidr", "robots"]), metavar="KIND")
@click.option("--output", required=True, type=click.Path(dir_okay=False, path_type=Path), help="Replaced all at once.")
@click.option("--site", metavar="NAME", help="Only this site.")
@click.option(
    "--category", "categories", multiple=True, metavar="NAMES", help="Declared crawlers to list, as in ai,seo."
)
@as_of_option
@with_options
def export(
    options: Options, kind: str, output: Path, site: str | None, categories: tuple[str, ...], as_of: date | None
) -> None:
    """Write verdicts, clean requests, or a block list.

    \b
    KIND is one of:
      sessions    every session with its verdict, as .csv, .parquet or .jsonl
      requests    the requests without crawlers', in those formats or as a combined .log
      nginx       a geo block
      apache      Require not ip lines
      crowdsec    decisions for `cscli decisions import`
      cidr        one network a line
      robots      robots.txt rules for the categories that you choose
    """
    from tsfinder.report.exports import check_format

    if not output.parent.is_dir():
        raise UserError(f"The folder {output.parent} does not exist.")
    if kind in _ROWS:
        check_format(output, kind)
        if categories or as_of:
            raise UserError(f"--category and --as-of are for block lists. `export {kind}` writes every row.")
    workspace = options.open()
    workspace.start_spark()
    from tsfinder.stages import export

    if kind in _ROWS:
        count = (export.export_sessions if kind == "sessions" else export.export_requests)(workspace, output, site)
        say(f"Wrote {counted(count, kind[:-1])} to {output}")
        return
    wanted = tuple(name.strip().lower() for given in categories for name in given.split(",") if name.strip())
    listing = export.export_list(workspace, kind, output, site, wanted, as_of)
    say(f"Wrote {counted(len(listing.entries), 'crawler' if kind == 'robots' else 'address')} to {output}")
    _print_effects(listing)


def _print_effects(listing: "Listing") -> None:
    def by_verdict(requests: Counter[str]) -> str:
        return ", ".join(f"{requests[name]:,} {name}" for name in ("crawler", "uncertain", "human"))

    if reasons := Counter(listing.entries.values()):
        say(f"  Listed: {', '.join(f'{count:,} {why}' for why, count in reasons.most_common())}.")
    for name, count in listing.campaigns.most_common(10):
        say(f"    {counted(count, 'address')} for {shortened(name, 80)}")
    if listing.spared:
        say(f"  Left off: {', '.join(f'{count:,} {why}' for why, count in sorted(listing.spared.items()))}.")
    say(f"  Past requests that it would have hit: {by_verdict(listing.hit)}.")
    if crawling := listing.last_day["crawler"]:
        share = listing.foreseen["crawler"] / crawling
        covered = f"{share:.1%} of the last day's {counted(crawling, 'crawler request')}"
        say(f"  Made a day earlier, it would have covered {covered}.")
        say(f"  That day's requests that it would have hit: {by_verdict(listing.foreseen)}.")
    else:
        say("  The last day had no crawling to try an earlier list on.")
