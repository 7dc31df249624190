"""The files in a workspace's `federation` folder that say who is who."""

import hashlib
import re
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from pathlib import Path

from cryptography import x509
from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from flwr.supercore.primitives import asymmetric

from tsfinder.errors import UserError
from tsfinder.files import replacing
from tsfinder.logs.addresses import as_ip

_NAME = re.compile(r"[A-Za-z0-9][\w.-]{0,62}", re.ASCII)
_CERTIFICATE_LIFE = timedelta(days=5 * 365)


class HubKeys:
    def __init__(self, folder: Path) -> None:
        self.certificate, self.key, self._sites = folder / "hub.crt", folder / "hub.key", folder / "sites"

    def create(self, hosts: tuple[str, ...]) -> None:
        """A self-signed certificate for the names and addresses by which sites reach the hub."""
        if self.certificate.exists():
            raise UserError(f"{self.certificate} exists. To replace it, delete it; every site then needs the new one.")
        if bad := [host for host in hosts if not as_ip(host) and not re.fullmatch(r"[\w.-]+", host, re.ASCII)]:
            raise UserError(f"{bad[0]!r} is not a host name or an address. Leave out any scheme and port.")
        key, now = _new_key(self.key), datetime.now(UTC)
        name = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, "TS-Finder hub")])
        names = [x509.IPAddress(ip) if (ip := as_ip(host)) else x509.DNSName(host) for host in hosts]
        builder = x509.CertificateBuilder(
            name, name, key.public_key(), x509.random_serial_number(), now - timedelta(days=1), now + _CERTIFICATE_LIFE
        )
        signed = builder.add_extension(x509.SubjectAlternativeName(names), critical=False).sign(key, hashes.SHA256())
        self.certificate.write_bytes(signed.public_bytes(serialization.Encoding.PEM))

    def require(self) -> None:
        if not (self.certificate.exists() and self.key.exists()):
            raise UserError(
                f"{self.key.parents[1]} is no hub. Check --workspace, or run `tsfinder federation init HOST` for it."
            )

    def enrolled(self) -> dict[str, bytes]:
        """Each site's public key."""
        found = {}
        for file in sorted(self._sites.glob("*.pub")):
            with suppress(FileNotFoundError):  # it is being revoked
                found[file.stem] = file.read_bytes()
        return found

    def enrol(self, name: str, file: Path) -> bytes:
        self.require()
        if not _NAME.fullmatch(name):
            raise UserError(f"{name!r} cannot name a site here. Use letters, digits, dots and dashes.")
        try:
            key = asymmetric.bytes_to_public_key(file.read_bytes())
        except (ValueError, UnsupportedAlgorithm):
            key = None
        if not isinstance(key, ec.EllipticCurvePublicKey):
            raise UserError(f"{file} is not a site's public key. `tsfinder federation key` makes one, named site.pub.")
        content = asymmetric.public_key_to_bytes(key)
        if taken := [other for other, known in self.enrolled().items() if (other == name) != (known == content)]:
            raise UserError(f"The site {taken[0]} has that name or that key. Each needs its own, or revoke it first.")
        self._sites.mkdir(exist_ok=True)
        with replacing(self._sites / f"{name}.pub") as draft:
            draft.write_bytes(content)
        return content

    def revoke(self, name: str) -> None:
        if name not in self.enrolled():
            raise UserError(f"No site {name!r} is enrolled. There are: {', '.join(self.enrolled()) or 'none'}.")
        (self._sites / f"{name}.pub").unlink()


class SiteKeys:
    def __init__(self, folder: Path) -> None:
        self._key, self.public = folder / "site.key", folder / "site.pub"

    def create(self) -> None:
        """A key that exists is kept."""
        key = self.load() if self._key.exists() else _new_key(self._key)
        self.public.write_bytes(asymmetric.public_key_to_bytes(key.public_key()))

    def load(self) -> ec.EllipticCurvePrivateKey:
        if not self._key.exists():
            raise UserError("This workspace has no key. Run `tsfinder federation key`, and have the hub enrol it.")
        try:
            return asymmetric.bytes_to_private_key(self._key.read_bytes())
        except ValueError:
            raise UserError(f"{self._key} is damaged. Delete it, make a new key, and have the hub enrol it.") from None


def certificate_fingerprint(file: Path) -> str:
    """As `openssl x509 -fingerprint -sha256` gives it."""
    try:
        return x509.load_pem_x509_certificate(file.read_bytes()).fingerprint(hashes.SHA256()).hex(":").upper()
    except ValueError:
        raise UserError(f"{file} is not a certificate. Ask the hub for its federation/hub.crt.") from None


def key_fingerprint(content: bytes) -> str:
    """Of a public key in PEM, whose line ends may have changed on the way."""
    return hashlib.sha256(b"".join(content.split())).digest()[:16].hex(" ", 2)


def _new_key(file: Path) -> ec.EllipticCurvePrivateKey:
    key, _ = asymmetric.generate_key_pairs()
    file.parent.mkdir(mode=0o700, exist_ok=True)
    with replacing(file, private=True) as draft:
        draft.write_bytes(asymmetric.private_key_to_bytes(key))
    return key
