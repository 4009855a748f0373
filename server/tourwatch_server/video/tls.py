"""How a camera's TLS certificate is verified."""

import ssl
from pathlib import Path
from typing import NamedTuple


class CameraTls(NamedTuple):
    ca: Path | None = None
    """A PEM file with the trusted certificates. None trusts the system's authorities."""
    verify: bool = True
    remedies: str = 'set tls.ca = "FILE" for this camera, or tls.verify = false'
    """For error messages: how the user sets ``ca`` and ``verify``."""

    def format_ffmpeg_options(self) -> dict[str, str]:
        # FFmpeg's own default is the trust store path of the system that built it.
        ca = self.ca or ssl.get_default_verify_paths().cafile
        return {"tls_verify": str(int(self.verify))} | ({"ca_file": str(ca)} if ca else {})

    def create_ssl_context(self) -> ssl.SSLContext:
        context = ssl.create_default_context(cafile=self.ca)
        context.verify_flags &= ~ssl.VERIFY_X509_STRICT  # cameras' certificates often lack extensions that it requires
        if not self.verify:
            context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
        return context

    def describe_failure(self) -> str:
        return f"TLS failed; if the certificate is self-signed, expired or for another host, {self.remedies}"


DEFAULT_CAMERA_TLS = CameraTls()
