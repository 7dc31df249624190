"""`tsfinder federation`."""

import json
import re
from datetime import date
from pathlib import Path
from typing import TYPE_CHECKING

import click

from tsfinder.cli import printing
from tsfinder.cli.common import Options, as_of_option, with_options
from tsfinder.cli.printing import say
from tsfinder.errors import UserError
from tsfinder.text import size

if TYPE_CHECKING:
    from tsfinder.federated.remote.keys import HubKeys

_FILE = click.Path(exists=True, dir_okay=False, path_type=Path)
_site_option = click.option("--site", metavar="NAME", help="Which of the workspace's sites, if it has several.")


@click.group()
def federation() -> None:
    """Train with other organisations, without sharing logs.

    At the hub: init, enrol, hub. At each site: key, join.
    """


@federation.command()
@click.argument("hosts", nargs=-1, required=True)
@with_options
def init(options: Options, hosts: tuple[str, ...]) -> None:
    """Make this workspace a hub, which sites reach by the names or addresses HOSTS."""
    from tsfinder.federated.remote.keys import HubKeys, certificate_fingerprint

    keys = HubKeys(options.open(create=True).federation_folder)
    keys.create(hosts)
    say(f"Give every site {keys.certificate}")
    say(f"Its fingerprint is {certificate_fingerprint(keys.certificate)}")


@federation.command()
@with_options
def key(options: Options) -> None:
    """Make this site's key, unless it has one, and say what to give the hub."""
    from tsfinder.federated.remote.keys import SiteKeys, key_fingerprint

    keys = SiteKeys(options.open(create=True).federation_folder)
    keys.create()
    say(f"Give the hub {keys.public}")
    say(f"Its fingerprint is {key_fingerprint(keys.public.read_bytes())}")


@federation.command()
@click.argument("name")
@click.argument("public_key", type=_FILE)
@with_options
def enrol(options: Options, name: str, public_key: Path) -> None:
    """At the hub, admit the site with this PUBLIC_KEY under NAME."""
    from tsfinder.federated.remote.keys import key_fingerprint

    content = _hub_keys(options).enrol(name, public_key)
    say(f"Enrolled {name}. Check with it that its fingerprint is {key_fingerprint(content)}")


@federation.command()
@click.argument("name")
@with_options
def revoke(options: Options, name: str) -> None:
    """At the hub, refuse a site's key from now on, even in a running training."""
    _hub_keys(options).revoke(name)
    say(f"Revoked {name}.")


@federation.command()
@click.option("--host", default="127.0.0.1", show_default=True, help="The address to listen on; 0.0.0.0 for all.")
@click.option("--port", type=click.IntRange(1, 65535), default=8443, show_default=True)
@with_options
def hub(options: Options, host: str, port: int) -> None:
    """Wait for the sites, run one training, and send them the model. After a crash it resumes."""
    _hub_keys(options)
    with options.writing(spark=False) as workspace:
        from tsfinder.stages.hub import run_hub

        try:
            done = run_hub(workspace, host, port)
        except KeyboardInterrupt:
            raise UserError("Interrupted. The sites wait; run it again to resume.") from None
    progress = done.progress
    say(f"Global model version {done.version} has the weights of round {progress.best_round} of {progress.round}.")
    say(f"The rounds exchanged {size(progress.bytes_exchanged)}. It reached {', '.join(done.receivers) or 'no site'}.")
    if done.absent:
        say(f"It did not reach {', '.join(done.absent)}.")


@federation.command()
@click.argument("address")
@click.option("--certificate", required=True, type=_FILE, help="The hub's, or that of the authority behind it.")
@_site_option
@as_of_option
@with_options
def join(options: Options, address: str, certificate: Path, site: str | None, as_of: date | None) -> None:
    """Take part in one training of the hub at ADDRESS, as HOST:PORT, and keep a personalised model."""
    if not re.fullmatch(r"([\w.-]+|\[[\da-fA-F:.]+\]):\d{1,5}", address):
        raise UserError(f"Give the hub as HOST:PORT, not {address!r}.")
    workspace = options.open()
    from tsfinder.federated.remote.keys import certificate_fingerprint
    from tsfinder.stages.join import join

    click.echo(f"Trusting the certificate with the fingerprint {certificate_fingerprint(certificate)}", err=True)
    joined = join(workspace, address, certificate, site, as_of)
    printing.trained(joined.trained)
    say(f"Sent {size(joined.bytes_sent)}, for logs of {size(joined.log_bytes)}.")
    say(f"The record of it is in {workspace.federation_folder}")
    say("`tsfinder score` uses the champion, as always.")


@federation.command()
@_site_option
@as_of_option
@with_options
def disclose(options: Options, site: str | None, as_of: date | None) -> None:
    """Print each kind of message that would leave this site, as JSON Lines. Nothing is sent."""
    workspace = options.open()
    from tsfinder.stages.join import disclose

    for message in disclose(workspace, site, as_of):
        click.echo(json.dumps(message))


def _hub_keys(options: Options) -> "HubKeys":
    from tsfinder.federated.remote.keys import HubKeys
    from tsfinder.stages.workspace import FEDERATION_FOLDER

    keys = HubKeys(options.path.expanduser() / FEDERATION_FOLDER)
    keys.require()
    return keys
