"""A minimal gRPC client on plain HTTP/2, for load generators that share the server's cores.

A call costs it about a tenth of what it costs grpcio. It does not decode headers, so a call without a response message
has failed for an unknown reason.
"""

import asyncio
import socket
import struct
from collections import deque

_PREFACE = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n"
_DATA, _HEADERS, _RST_STREAM, _SETTINGS, _PING, _WINDOW_UPDATE = 0, 1, 3, 4, 6, 8
_END_STREAM = _ACK = 1
_END_HEADERS, _INITIAL_WINDOW_SIZE = 4, 4
_MAX_WINDOW_BYTES, _DEFAULT_WINDOW_BYTES = 2**31 - 1, 65_535
_SERVICE_PATH = "/tourwatch.v1.BackgroundSubtraction/"


def _encode_frame_header(length, frame_type, flags, stream_id):
    return struct.pack(">IBI", length << 8 | frame_type, flags, stream_id)


def _encode_frame(frame_type, flags, stream_id, payload=b""):
    return _encode_frame_header(len(payload), frame_type, flags, stream_id) + payload


def _encode_headers(method_name):
    fields = {":method": "POST", ":scheme": "http", ":path": _SERVICE_PATH + method_name, ":authority": "localhost"}
    fields |= {"content-type": "application/grpc", "te": "trailers"}
    return b"".join(b"\0%c%s%c%s" % (len(k), k.encode(), len(v), v.encode()) for k, v in fields.items())


class RawConnection(asyncio.Protocol):
    """It relies on tourwatch's transport options: a stream's unanswered messages must stay under 4 MiB."""

    def __init__(self):
        self._received, self._next_stream_id, self._window_bytes = bytearray(), 1, _DEFAULT_WINDOW_BYTES
        self._streams = {}  # stream id -> (its partial response, the futures of its unanswered messages)
        self._blocked_writes = deque()
        self._headers = {name: _encode_headers(name) for name in ("SubmitFrame", "StreamFrames")}
        self._settings_received = asyncio.Event()

    @classmethod
    async def open_connection(cls, address):
        host, _, port = address.rpartition(":")
        _, connection = await asyncio.get_running_loop().create_connection(cls, host, int(port))
        await connection._settings_received.wait()
        return connection

    def close(self):
        self._transport.abort()

    def open_stream(self, method_name="StreamFrames"):
        stream_id, self._next_stream_id = self._next_stream_id, self._next_stream_id + 2
        self._streams[stream_id] = bytearray(), deque()
        self._blocked_writes.append((0, [_encode_frame(_HEADERS, _END_HEADERS, stream_id, self._headers[method_name])]))
        return stream_id

    def send_message(self, stream_id, *parts, is_last=False):
        """Returns a future of the serialised response, or of None if the call ends without one."""
        length, future = sum(map(len, parts)), asyncio.get_running_loop().create_future()
        self._streams[stream_id][1].append(future)
        header = _encode_frame_header(length + 5, _DATA, _END_STREAM * is_last, stream_id)
        self._blocked_writes.append((length + 5, [header + struct.pack(">BI", 0, length), *parts]))
        self._flush_writes()
        return future

    def submit_frame(self, *parts):
        return self.send_message(self.open_stream("SubmitFrame"), *parts, is_last=True)

    def connection_made(self, transport):
        self._transport = transport
        transport.get_extra_info("socket").setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        settings = _encode_frame(_SETTINGS, 0, 0, struct.pack(">HI", _INITIAL_WINDOW_SIZE, _MAX_WINDOW_BYTES))
        window = _encode_frame(_WINDOW_UPDATE, 0, 0, struct.pack(">I", _MAX_WINDOW_BYTES - _DEFAULT_WINDOW_BYTES))
        transport.write(_PREFACE + settings + window)

    def connection_lost(self, error):
        for _, futures in self._streams.values():
            for future in futures:
                future.cancel()

    def data_received(self, data):
        received, offset = self._received, 0
        received += data
        while offset + 9 <= len(received):
            length_and_type, flags, stream_id = struct.unpack_from(">IBI", received, offset)
            if (end := offset + 9 + (length_and_type >> 8)) > len(received):
                break
            self._handle_frame(length_and_type & 0xFF, flags, stream_id, received[offset + 9 : end])
            offset = end
        del received[:offset]

    def _handle_frame(self, frame_type, flags, stream_id, payload):
        if frame_type == _DATA:
            response, futures = self._streams[stream_id]
            response += payload
            while len(response) >= (end := 5 + int.from_bytes(response[1:5])):
                futures.popleft().set_result(bytes(response[5:end]))
                del response[:end]
        elif frame_type == _RST_STREAM or (frame_type == _HEADERS and flags & _END_STREAM):
            for future in self._streams.pop(stream_id, (None, ()))[1]:
                future.set_result(None)
        elif frame_type in (_SETTINGS, _PING) and not flags & _ACK:
            self._transport.write(_encode_frame(frame_type, _ACK, 0, bytes(payload) if frame_type == _PING else b""))
            self._settings_received.set()
        elif frame_type == _WINDOW_UPDATE and not stream_id:
            self._window_bytes += int.from_bytes(payload)
            self._flush_writes()

    def _flush_writes(self):
        parts = []
        while self._blocked_writes and self._blocked_writes[0][0] <= self._window_bytes:
            window_bytes, write_parts = self._blocked_writes.popleft()
            self._window_bytes -= window_bytes
            parts += write_parts
        self._transport.writelines(parts)
