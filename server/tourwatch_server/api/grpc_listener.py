"""The gRPC server: transport limits, TLS, health checking and reflection."""

import asyncio
import contextlib

import grpc
from grpc_health.v1 import health, health_pb2, health_pb2_grpc
from grpc_reflection.v1alpha import reflection

from tourwatch_server.api.auth import TokenAuthorizer
from tourwatch_server.api.grpc_servicer import SERVICE_NAME, Servicer
from tourwatch_server.api.tls import TlsCredentials
from tourwatch_server.service import Service

_MAX_UNARY_CALLS = 1024
_FLUSH_TIMEOUT_SECONDS = 5.0  # the longest that a caller who has stopped reading can delay a shutdown
_STOP_GRACE_SECONDS = 0.5  # for responses in transit; streams that are still open are then cancelled
_RPC_TASK_NAME = "rpc_task"  # the name that gRPC gives the asyncio task of each call

_TRANSPORT_OPTIONS = [
    ("grpc.so_reuseport", 0),  # otherwise a second server would bind the same port without an error
    # The default flow control window grows without bound when frames arrive faster than they are read.
    ("grpc.http2.bdp_probe", 0),
    ("grpc.http2.lookahead_bytes", 4 * 2**20),
    ("grpc.http2.max_frame_size", 2**22),
    # Keepalive pings detect dead peers, whose streams would otherwise count against max_streams indefinitely.
    ("grpc.keepalive_time_ms", 60_000),
    ("grpc.keepalive_permit_without_calls", 1),
    ("grpc.http2.min_ping_interval_without_data_ms", 1000),
    # gRPC cancels calls at random once this many wait for the event loop, as after a burst of reconnections.
    ("grpc.server.max_pending_requests", 8192),
    ("grpc.server.max_pending_requests_hard_limit", 16384),
]


class GrpcListener:
    def __init__(self, service: Service, authorizer: TokenAuthorizer, tls: TlsCredentials | None) -> None:
        """Bind the configured address, or raise OSError. Calls are served after ``start``."""
        config = service.context.config
        self._server = grpc.aio.server(
            options=[*_TRANSPORT_OPTIONS, ("grpc.max_receive_message_length", config.max_message_bytes)],
            maximum_concurrent_rpcs=config.max_streams + _MAX_UNARY_CALLS,
        )
        self._servicer = Servicer(service, authorizer)
        handler = grpc.method_handlers_generic_handler(SERVICE_NAME, self._servicer.create_handlers())
        self._server.add_generic_rpc_handlers([handler])
        self._health = health.aio.HealthServicer()
        health_pb2_grpc.add_HealthServicer_to_server(self._health, self._server)
        reflection.enable_server_reflection((SERVICE_NAME, health.SERVICE_NAME, reflection.SERVICE_NAME), self._server)
        try:
            if tls:
                port = self._server.add_secure_port(config.listen, _create_server_credentials(tls))
            else:
                port = self._server.add_insecure_port(config.listen)
        except RuntimeError:
            raise OSError(
                f"cannot listen on {config.listen}: the port is in use, or the address is not local"
            ) from None
        self.address = f"{config.listen.rpartition(':')[0]}:{port}"

    async def start(self) -> None:
        await self._health.set(SERVICE_NAME, health_pb2.HealthCheckResponse.SERVING)
        await self._server.start()

    async def announce_shutdown(self) -> None:
        """Report NOT_SERVING to health checks."""
        await self._health.enter_graceful_shutdown()

    async def stop(self) -> None:
        """Call after the service has drained, so that every accepted call has a response."""
        with contextlib.suppress(TimeoutError):
            await asyncio.wait_for(self._servicer.wait_for_pending_responses(), _FLUSH_TIMEOUT_SECONDS)
        await self._server.stop(_STOP_GRACE_SECONDS)
        # gRPC does not wait for the calls that it cancels, and logs an error for each if the loop closes first.
        if rpc_tasks := [task for task in asyncio.all_tasks() if task.get_name() == _RPC_TASK_NAME]:
            await asyncio.wait(rpc_tasks, timeout=_FLUSH_TIMEOUT_SECONDS)


def _create_server_credentials(tls: TlsCredentials) -> grpc.ServerCredentials:
    def get_configuration() -> grpc.ServerCertificateConfiguration:
        pem = tls.get_pem_data()
        return grpc.ssl_server_certificate_configuration([(pem.key, pem.certificate)], pem.client_ca)

    requires_client_certificate = tls.get_pem_data().client_ca is not None
    return grpc.dynamic_ssl_server_credentials(get_configuration(), get_configuration, requires_client_certificate)
