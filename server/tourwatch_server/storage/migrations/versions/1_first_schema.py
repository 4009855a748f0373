"""The first schema."""

import uuid
from typing import Any

from alembic import op
from sqlalchemy import BigInteger, Boolean, Column, Double, LargeBinary, Text

revision = "1"
down_revision = None


def upgrade() -> None:
    _create_table(
        "cameras",
        {"camera_id": Text},
        {"record": Text, "progress": Text, "summary": LargeBinary, "epoch": BigInteger, "wanted": Boolean},
        owner=Text,
    )
    _create_table("presets", {"camera_id": Text, "preset_id": Text}, {"record": Text, "progress": Text})
    _create_table(
        "snapshots",
        {"camera_id": Text, "preset_id": Text, "part": Text},
        {"frames_learnt": BigInteger, "data": LargeBinary},
    )
    _create_table("events", {"position": BigInteger}, {"run": Text, "serial": BigInteger, "event": LargeBinary})
    _create_table("open_events", {"event_id": Text}, {"camera_id": Text, "position": BigInteger, "event": LargeBinary})
    op.create_index("ix_open_events_camera_id", "open_events", ["camera_id"])
    event_log = _create_table("event_log", {"origin": Text}, {"position": BigInteger})
    op.bulk_insert(event_log, [{"origin": uuid.uuid4().hex[:12], "position": 0}])
    _create_table("replicas", {"token": Text}, {"replica_id": Text, "expires_at": Double})
    _create_table(
        "relayed_calls",
        {"call_id": Text},
        {"sender": Text, "method": Text, "request": LargeBinary},
        receiver=Text,
        code=Text,
        reply=LargeBinary,
    )
    if op.get_bind().dialect.name == "postgresql":
        op.execute("ALTER TABLE snapshots ALTER COLUMN data SET STORAGE EXTERNAL")  # they are compressed already


def _create_table(table: str, key: dict[str, Any], required: dict[str, Any], **optional: Any) -> Any:
    return op.create_table(
        table,
        *(Column(name, column_type, primary_key=True, autoincrement=False) for name, column_type in key.items()),
        *(Column(name, column_type, nullable=False) for name, column_type in required.items()),
        *(Column(name, column_type) for name, column_type in optional.items()),
    )
