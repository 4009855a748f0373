"""Converts models and views to and from snapshots, and quarantines the snapshots that cannot be used."""

import logging
from collections.abc import Callable

from tourwatch_models import ModelSettings, Subtractor
from tourwatch_models.views.template import ViewTemplate
from tourwatch_server.errors import quote_value
from tourwatch_server.presets.model_handle import ModelHandle
from tourwatch_server.storage.snapshots import Snapshot, decode_snapshot
from tourwatch_server.storage.write_buffer import RowKey, RowKind, RowWrites, SnapshotRow

_STORED_SETTINGS = {"algorithm", "buffer_samples", "colour"}  # those that decide whether a model is compatible

_log = logging.getLogger(__name__)

type ModelReader = Callable[[str, str], bytes | None]
"""Returns the latest snapshot of a (camera id, preset id), committed or not. Raises ``StoreError``."""


def create_model_row(model: ModelHandle, *, is_deferrable: bool) -> SnapshotRow:
    metadata = {"settings": model.settings.model_dump(mode="json", include=_STORED_SETTINGS)}
    return SnapshotRow(Snapshot(model.get_state(), metadata), model.frames_learnt, is_deferrable=is_deferrable)


def create_view_row(view: ViewTemplate | None) -> SnapshotRow | None:
    return SnapshotRow(Snapshot(view.get_state(), {})) if view else None


class SnapshotLoader:
    """Loads the snapshots of one camera."""

    def __init__(self, camera_id: str, read_model: ModelReader) -> None:
        self.quarantined_rows: RowWrites = {}  # until the change tracker takes them
        self._camera_id, self._read_model = camera_id, read_model

    def fetch_model(self, preset_id: str) -> bytes | None:
        return self._read_model(self._camera_id, preset_id)

    def load_view(self, preset_id: str, data: bytes) -> ViewTemplate | None:
        """Returns None if the snapshot is unusable."""
        try:
            return ViewTemplate.from_state(decode_snapshot(data).arrays)
        except Exception as error:  # a view of another version may fail in any way
            self.quarantine(RowKey(RowKind.QUARANTINED_VIEW, preset_id), data, error)
            return None

    def quarantine(self, key: RowKey, data: bytes, error: Exception) -> None:
        location = f"camera {quote_value(self._camera_id)}, preset {quote_value(key.preset_id)}"
        _log.error("%s will relearn; its snapshot was kept as a %s: %s", location, key.kind, quote_value(error))
        self.quarantined_rows[key] = SnapshotRow(data, is_deferrable=True)


class StoredModel:
    """The ``SnapshotSource`` of an evicted model."""

    def __init__(self, loader: SnapshotLoader, preset_id: str) -> None:
        self._loader, self._preset_id = loader, preset_id
        self._data = b""

    def load_into(self, subtractor: Subtractor) -> bool:
        data = self._loader.fetch_model(self._preset_id)
        if data is None:
            return False
        self._data = data
        try:
            arrays, metadata = decode_snapshot(data)
            if not subtractor.settings.is_model_compatible(ModelSettings.model_validate(metadata["settings"])):
                raise ValueError(f"it was learnt with other settings: {metadata['settings']}")
            subtractor.load_state(arrays)
        except Exception as error:  # a model of another version may fail in any way
            self.quarantine(error)
            return False
        return True

    def quarantine(self, error: Exception) -> None:
        self._loader.quarantine(RowKey(RowKind.QUARANTINED_MODEL, self._preset_id), self._data, error)
