"""The server's TLS certificate, reloaded when its files change."""

import ssl
from pathlib import Path
from typing import NamedTuple, Self

from tourwatch_server.api.reloading import ReloadingValue
from tourwatch_server.config import ServerConfig


class PemData(NamedTuple):
    certificate: bytes
    key: bytes
    client_ca: bytes | None


class TlsCredentials:
    """Provides PEM data for gRPC, and an SSL context for HTTP."""

    def __init__(self, certificate_path: Path, key_path: Path, client_ca_path: Path | None) -> None:
        self._paths = certificate_path, key_path, client_ca_path
        self._cached: tuple[PemData, ssl.SSLContext] | None = None
        self._current = ReloadingValue(self._load)

    @classmethod
    def from_config(cls, config: ServerConfig) -> Self | None:
        """Return None if TLS is not configured."""
        if not (config.tls_cert and config.tls_key):
            return None
        return cls(config.tls_cert, config.tls_key, config.tls_client_ca)

    def get_pem_data(self) -> PemData:
        return self._current.get_value()[0]

    def create_http_context(self) -> ssl.SSLContext:
        """Return a context that switches each new connection to the current certificate."""

        def select_current_context(connection: ssl.SSLSocket | ssl.SSLObject, *_: object) -> None:
            connection.context = self._current.get_value()[1]

        context = self._create_context()
        context.sni_callback = select_current_context
        return context

    def _load(self) -> tuple[PemData, ssl.SSLContext]:
        certificate, key, client_ca = self._paths
        pem_data = PemData(certificate.read_bytes(), key.read_bytes(), client_ca.read_bytes() if client_ca else None)
        if self._cached is None or self._cached[0] != pem_data:
            self._cached = pem_data, self._create_context()  # also verifies that the key matches the certificate
        return self._cached

    def _create_context(self) -> ssl.SSLContext:
        certificate, key, client_ca = self._paths
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        try:
            context.load_cert_chain(certificate, key, password="")
            if client_ca:
                context.load_verify_locations(client_ca)
                context.verify_mode = ssl.CERT_REQUIRED
        except ssl.SSLError as error:
            names = ", ".join(str(path) for path in self._paths if path)
            raise ValueError(f"{names} must be PEM, with an unencrypted key that matches the certificate") from error
        return context
