"""Forwards a call, through the database, to the replica that owns its camera.

A stream stays on its replica when the proxy's route for the camera changes, so other calls can arrive elsewhere.
Frames are never forwarded: they trigger a handover.
"""

import time
import uuid
from collections.abc import Callable
from typing import Any, NamedTuple

import sqlalchemy as sa

from tourwatch_server.cameras.methods import CAMERA_METHODS, CameraMethod
from tourwatch_server.codec.methods import decode_request
from tourwatch_server.domain.requests import CameraRequest
from tourwatch_server.errors import RequestError, UnavailableError
from tourwatch_server.storage.database import TIMEOUT_SECONDS, Database
from tourwatch_server.storage.tables import relayed_calls

_OPERATION = "forward calls"
_OK_CODE = "OK"
_POLL_SECONDS = 0.02  # shorter lowers the latency of a response, and raises the load on the database
_CLAIM_TIMEOUT_SECONDS = 1.0  # an owner that has not claimed a call by then is probably dead
_ERROR_TYPES = {error_type.code.name: error_type for error_type in RequestError.__subclasses__()}


class ForwardedCall(NamedTuple):
    call_id: str
    method: CameraMethod
    request: CameraRequest


class CallForwarder:
    def __init__(self, database: Database, token: str, sleep: Callable[[float], None]) -> None:
        """``token`` identifies this replica. ``sleep`` waits between polls, in seconds."""
        self._database, self._token, self._sleep = database, token, sleep

    def forward_call(self, owner: str, method: CameraMethod, request: CameraRequest) -> bytes | None:
        """Return the owner's serialised response or raise its error. Returns None if it never claimed the call."""
        row = {"call_id": uuid.uuid4().hex, "sender": self._token, "receiver": owner, "method": method.name}
        matches_call = relayed_calls.c.call_id == row["call_id"]
        self._execute(relayed_calls.insert().values(request=request.serialized, **row).returning(matches_call))
        sent_at = time.monotonic()
        while (elapsed_seconds := time.monotonic() - sent_at) < 2 * TIMEOUT_SECONDS:
            self._sleep(_POLL_SECONDS)
            is_finished: sa.ColumnElement[bool] = relayed_calls.c.code.is_not(None)
            if elapsed_seconds > _CLAIM_TIMEOUT_SECONDS:
                is_finished |= relayed_calls.c.receiver.is_not(None)
            statement = relayed_calls.delete().where(matches_call, is_finished)
            for code, data in self._execute(statement.returning(relayed_calls.c.code, relayed_calls.c.reply)):
                if code not in (None, _OK_CODE):
                    raise _ERROR_TYPES.get(code, RequestError)(data.decode())
                return data if code else None
        self._execute(relayed_calls.delete().where(matches_call).returning(matches_call))
        raise UnavailableError("the replica that owns the camera did not respond; try again")

    def claim_calls(self, connection: sa.Connection) -> list[ForwardedCall]:
        """Take the calls that are addressed to this replica."""
        columns = relayed_calls.c
        statement = relayed_calls.update().where(columns.receiver == self._token, columns.method.in_(CAMERA_METHODS))
        rows = connection.execute(
            statement.values(receiver=None).returning(columns.call_id, columns.method, columns.request)
        )
        return [
            ForwardedCall(call_id, CAMERA_METHODS[name], decode_request(name, data)) for call_id, name, data in rows
        ]

    def send_response(self, call: ForwardedCall, outcome: bytes | RequestError) -> None:
        """``outcome`` is a serialised response or a ``RequestError``."""
        if isinstance(outcome, RequestError):
            values = {"code": outcome.code.name, "reply": str(outcome).encode()}
        else:
            values = {"code": _OK_CODE, "reply": outcome}
        matches_call = relayed_calls.c.call_id == call.call_id
        self._execute(relayed_calls.update().where(matches_call).values(values).returning(matches_call))

    def _execute(self, statement: sa.Executable) -> list[Any]:
        def fetch_rows() -> list[Any]:
            with self._database.begin_write(_OPERATION) as connection:
                return list(connection.execute(statement))

        return self._database.run(fetch_rows)
