"""The schema. A change to it needs a migration in migrations/versions/ and a new ``REVISION``."""

from sqlalchemy import (
    BigInteger,
    Boolean,
    Column,
    Connection,
    Double,
    Index,
    Integer,
    LargeBinary,
    MetaData,
    Table,
    Text,
    func,
    select,
)

REVISION = "2"

metadata = MetaData()

cameras = Table(
    "cameras",
    metadata,
    Column("camera_id", Text, primary_key=True),
    Column("record", Text, nullable=False),  # JSON: the configuration
    Column("progress", Text, nullable=False),  # JSON: state derived from frames
    Column("summary", LargeBinary, nullable=False),  # the API's Camera, for listings
    Column("owner", Text),  # the token of the replica that holds the lease
    Column("epoch", BigInteger, nullable=False),  # incremented at each change of owner
    Column("wanted", Boolean, nullable=False),  # another replica has requested a handover
)

presets = Table(
    "presets",
    metadata,
    Column("camera_id", Text, primary_key=True),
    Column("preset_id", Text, primary_key=True),
    Column("record", Text, nullable=False),
    Column("progress", Text, nullable=False),
)

snapshots = Table(
    "snapshots",
    metadata,
    Column("camera_id", Text, primary_key=True),
    Column("preset_id", Text, primary_key=True),
    Column("part", Text, primary_key=True),
    Column("frames_learnt", BigInteger, nullable=False),
    Column("data", LargeBinary, nullable=False),
)

events = Table(
    "events",
    metadata,
    Column("position", BigInteger, primary_key=True, autoincrement=False),
    Column("run", Text, nullable=False),  # the server process that published it
    Column("serial", BigInteger, nullable=False),  # sequence number within that process
    Column("event", LargeBinary, nullable=False),  # the API's Event; empty marks a gap, where events may have been lost
)

open_events = Table(
    "open_events",
    metadata,
    Column("event_id", Text, primary_key=True),
    Column("camera_id", Text, nullable=False, index=True),
    Column("position", BigInteger, nullable=False),
    Column("event", LargeBinary, nullable=False),
)

# One row. Writers of events lock it, so positions have no gaps and commit in order, which a sequence cannot guarantee.
event_log = Table(
    "event_log",
    metadata,
    Column("origin", Text, primary_key=True),  # distinguishes this log's cursors from another's
    Column("position", BigInteger, nullable=False),
    # The sums of size_bytes in event_history and event_images, which change only under this row's lock.
    Column("event_bytes", BigInteger, nullable=False, server_default="0"),
    Column("image_bytes", BigInteger, nullable=False, server_default="0"),
)

consumers = Table(
    "consumers",
    metadata,
    Column("name", Text, primary_key=True),
    Column("cursor", Text, nullable=False),
    Column("has_acknowledged", Boolean, nullable=False),
)

# See gaps.py.
camera_gaps = Table(
    "camera_gaps",
    metadata,
    Column("camera_id", Text, primary_key=True),
    Column("replica_id", Text, primary_key=True),  # of its owner, if that failed and has not returned; else empty
    Column("time", Double, nullable=False),
)

_FILTER_COLUMNS = ("camera_id", "kind", "preset_id", "zone")
HISTORY_INDEX_KEYS = (*((name,) for name in _FILTER_COLUMNS), ("camera_id", "preset_id"), ("camera_id", "zone"))

event_history = Table(
    "event_history",
    metadata,
    Column("id", BigInteger().with_variant(Integer, "sqlite"), primary_key=True, autoincrement=False),
    Column("time", Double, nullable=False),
    Column("camera_id", Text, nullable=False),
    Column("kind", Integer, nullable=False),
    Column("preset_id", Text, nullable=False),
    Column("zone", Text, nullable=False),
    Column("phase", Integer, nullable=False),
    Column("size_bytes", Integer, nullable=False),
    Column("event", LargeBinary, nullable=False),
    Index("ix_event_history_time", "time", "id", "phase"),
    # Each index covers every filter, so a combination of filters never reads the rows that it rejects.
    *(
        Index(
            f"ix_event_history_{'_'.join(key)}",
            *key,
            "time",
            "id",
            *(n for n in _FILTER_COLUMNS if n not in key),
            "phase",
        )
        for key in HISTORY_INDEX_KEYS
    ),
)

event_images = Table(
    "event_images",
    metadata,
    Column("event_id", Text, primary_key=True),
    Column("camera_id", Text, nullable=False, index=True),
    Column("time", Double, nullable=False, index=True),  # of the event's start
    Column("size_bytes", Integer, nullable=False),
    Column("event", LargeBinary, nullable=False),  # the API's Event, with the frame and the blobs of the image
    Column("jpeg", LargeBinary, nullable=False),
)

replicas = Table(
    "replicas",
    metadata,
    Column("token", Text, primary_key=True),  # new with each process
    Column("replica_id", Text, nullable=False),
    Column("expires_at", Double, nullable=False),  # by the database's clock, for all of its leases
)

relayed_calls = Table(
    "relayed_calls",
    metadata,
    Column("call_id", Text, primary_key=True),
    Column("sender", Text, nullable=False),
    Column("receiver", Text),  # None once the receiver has claimed it
    Column("method", Text, nullable=False),
    Column("request", LargeBinary, nullable=False),
    Column("code", Text),  # the name of the gRPC status, once there is a response
    Column("reply", LargeBinary),  # the response, or the error message
)


_LOCK_EVENT_LOG = select(event_log.c.position).with_for_update()


def lock_event_log(connection: Connection) -> int:
    """Lock the log until the transaction ends, and return its last position. Lock it before any camera's row."""
    position: int = connection.execute(_LOCK_EVENT_LOG).scalar_one()
    return position


def count_rows(connection: Connection, table: Table) -> int:
    return connection.execute(select(func.count()).select_from(table)).scalar_one()
