"""A temporary certificate authority, and a certificate that is valid for both a loopback server and its clients."""

import ipaddress
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import NamedTuple

from cryptography import x509
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat


class Certificates(NamedTuple):
    ca: Path
    certificate: Path
    key: Path


def write_certificates(directory, names=("localhost",), loopback=True):
    """Write PEM files for the DNS ``names`` and, with ``loopback``, 127.0.0.1. Each call creates a new authority."""
    ca_key, key = ec.generate_private_key(ec.SECP256R1()), ec.generate_private_key(ec.SECP256R1())

    def issue_certificate(subject, public_key, *extensions):
        now = datetime.now(UTC)
        builder = x509.CertificateBuilder(
            x509.Name.from_rfc4514_string("CN=test authority"),
            x509.Name.from_rfc4514_string(f"CN={subject}"),
            public_key,
            x509.random_serial_number(),
            now - timedelta(hours=1),
            now + timedelta(days=1),
        )
        for extension in (*extensions, x509.AuthorityKeyIdentifier.from_issuer_public_key(ca_key.public_key())):
            builder = builder.add_extension(extension, critical=isinstance(extension, x509.BasicConstraints))
        return builder.sign(ca_key, hashes.SHA256()).public_bytes(Encoding.PEM)

    files = Certificates(directory / "ca.crt", directory / "tls.crt", directory / "tls.key")
    ca_extensions = (
        x509.BasicConstraints(ca=True, path_length=None),
        x509.KeyUsage(False, False, False, False, False, True, True, False, False),
        x509.SubjectKeyIdentifier.from_public_key(ca_key.public_key()),
    )
    alternative_names = [*map(x509.DNSName, names), *[x509.IPAddress(ipaddress.ip_address("127.0.0.1"))] * loopback]
    files.ca.write_bytes(issue_certificate("test authority", ca_key.public_key(), *ca_extensions))
    files.certificate.write_bytes(
        issue_certificate(names[0], key.public_key(), x509.SubjectAlternativeName(alternative_names))
    )
    files.key.write_bytes(key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption()))
    return files
