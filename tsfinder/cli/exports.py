"""`tsfinder export`."""

from datetime import date
from pathlib import Path

import click

from tsfinder.cli.blocklists import print_effects
from tsfinder.cli.common import Options, as_of_option, date_option, with_options
from tsfinder.cli.printing import say
from tsfinder.errors import UserError
from tsfinder.text import counted

_ROWS = ("sessions", "requests")


@click.command()
@click.argument("kind", type=click.Choice([*_ROWS, "nginx", "apache", "crowdsec", "cidr", "robots"]), metavar="KIND")
@click.option("--output", required=True, metavar="PATH", help="A file is replaced all at once.")
@click.option(
    "--format",
    "folder_format",
    type=click.Choice(["delta", "parquet"]),
    help="Have the executors write the rows as a Delta table or a Parquet folder. --output can then be a URI.",
)
@date_option("--since", "The first day of the rows, in UTC.")
@date_option("--until", "Their last day.")
@click.option("--site", metavar="NAME", help="Only this site.")
@click.option(
    "--category", "categories", multiple=True, metavar="NAMES", help="Declared crawlers to list, as in ai,seo."
)
@as_of_option
@with_options
def export(
    options: Options,
    kind: str,
    output: str,
    folder_format: str | None,
    since: date | None,
    until: date | None,
    site: str | None,
    categories: tuple[str, ...],
    as_of: date | None,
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

    if not folder_format and not Path(output).parent.is_dir():
        raise UserError(f"The folder {Path(output).parent} does not exist.")
    if not folder_format and Path(output).is_dir():
        raise UserError(f"{output} is a folder. Name a file, or give --format delta or parquet.")
    if folder_format and set(output if ":/" in output else str(Path(output).absolute())) & set("*?[]{}\\"):
        raise UserError(f"Spark would take {output} for a glob. Name a folder without any of * ? [ ] {{ }} \\.")
    if kind in _ROWS:
        if not folder_format:
            check_format(Path(output), kind)
        if categories or as_of:
            raise UserError(f"--category and --as-of are for block lists. `export {kind}` takes --since and --until.")
        if since and until and since > until:
            raise UserError(f"--since {since} is after --until {until}.")
        from tsfinder.stages.export_rows import Export, export_requests, export_sessions

        write = export_sessions if kind == "sessions" else export_requests
        count = write(options.open(), Export(output, folder_format, site, since, until))
        say(f"Wrote {counted(count, kind[:-1])} to {output}")
        return
    if folder_format or since or until:
        raise UserError("--format, --since and --until are for sessions and requests. A block list takes --as-of.")
    from tsfinder.stages.export import export_list

    wanted = tuple(name.strip().lower() for given in categories for name in given.split(",") if name.strip())
    listing = export_list(options.open(), kind, Path(output), site, wanted, as_of)
    say(f"Wrote {counted(len(listing.entries), 'crawler' if kind == 'robots' else 'address')} to {output}")
    print_effects(listing)
