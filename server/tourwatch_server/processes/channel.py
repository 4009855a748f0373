"""Pickled messages on one end of a socket pair. No other process can connect to it."""

import pickle
import socket
import struct
from typing import Any

_HEADER = struct.Struct("II")  # the length of the pickle, and the number of out-of-band buffers
_READ_BUFFER_BYTES = 4096  # a small message takes one system call; a large buffer is read without a further copy
_SEND_BUFFER_BYTES = 4 * 2**20  # larger transfers a frame with fewer context switches; the kernel may limit it


class Channel:
    """For one thread at a time. Both methods raise OSError or EOFError if the other end is closed."""

    def __init__(self, connection: socket.socket) -> None:
        connection.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, _SEND_BUFFER_BYTES)
        self._connection = connection
        self._reader = open(connection.fileno(), "rb", _READ_BUFFER_BYTES, closefd=False)  # noqa: SIM115

    def send_message(self, message: object) -> None:
        """Sends nothing if ``message`` cannot be pickled. A ``PickleBuffer`` in it is not copied into the pickle."""
        buffers: list[pickle.PickleBuffer] = []
        data = pickle.dumps(message, buffer_callback=buffers.append)
        views = [buffer.raw() for buffer in buffers]
        head = _HEADER.pack(len(data), len(views)) + struct.pack(f"{len(views)}I", *map(len, views)) + data
        parts: list[bytes | memoryview] = [head, *views]
        sent_bytes = self._connection.sendmsg(parts)
        for part in parts:  # a signal may have interrupted the call
            if sent_bytes < len(part):
                self._connection.sendall(part[sent_bytes:])
            sent_bytes = max(sent_bytes - len(part), 0)

    def receive_message(self) -> Any:
        data_bytes, buffer_count = _HEADER.unpack(self._read_exactly(_HEADER.size))
        if not buffer_count:
            return pickle.loads(self._read_exactly(data_bytes))
        lengths = struct.unpack(f"{buffer_count}I", self._read_exactly(4 * buffer_count))
        return pickle.loads(self._read_exactly(data_bytes), buffers=list(map(self._read_exactly, lengths)))

    def close(self) -> None:
        self._reader.close()
        self._connection.close()

    def _read_exactly(self, byte_count: int) -> bytes:
        if len(data := self._reader.read(byte_count)) < byte_count:
            raise EOFError
        return data
