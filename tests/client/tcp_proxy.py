"""A TCP proxy that can drop connections, delay or drop responses, and switch to another upstream server."""

import contextlib
import socket
import threading
import time


class TcpProxy:
    def __init__(self, upstream):
        self.upstream = upstream  # None closes every new connection
        self.delay = 0.0  # seconds before each response chunk is forwarded
        self.drop_responses = False
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.address = f"127.0.0.1:{self._listener.getsockname()[1]}"
        self._sockets = []
        threading.Thread(target=self._accept, daemon=True).start()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.drop_connections()
        _close_socket(self._listener)

    def drop_connections(self):
        """Close every connection."""
        sockets, self._sockets = self._sockets, []
        for connection in sockets:
            _close_socket(connection)
        self.drop_responses = False

    def _accept(self):
        with contextlib.suppress(OSError):
            while True:
                self._connect(self._listener.accept()[0])

    def _connect(self, client_socket):
        if (upstream := self.upstream) is None:
            return _close_socket(client_socket)
        host, _, port = upstream.rpartition(":")
        try:
            server_socket = socket.create_connection((host, int(port)))
        except OSError:
            return _close_socket(client_socket)
        self._sockets += [client_socket, server_socket]
        for source, sink in ((client_socket, server_socket), (server_socket, client_socket)):
            sink.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            threading.Thread(
                target=self._forward_data, args=[source, sink, source is server_socket], daemon=True
            ).start()
        return None

    def _forward_data(self, source, sink, is_response):
        with contextlib.suppress(OSError):
            while data := source.recv(1 << 20):
                if is_response and self.delay:
                    time.sleep(self.delay)
                if not (is_response and self.drop_responses):
                    sink.sendall(data)
        _close_socket(sink)


def _close_socket(connection):
    with contextlib.suppress(OSError):
        connection.shutdown(socket.SHUT_RDWR)
    connection.close()
