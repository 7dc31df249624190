"""`tsfinder export`."""

from datetime import date
from pathlib import Path

import click

from tsfinder.cli.blocklists import print_effects
from tsfinder.cli.common import Options, as_of_option, with_options
from tsfinder.cli.printing import say
from tsfinder.errors import UserError
from tsfinder.text import counted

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
    print_effects(listing)
