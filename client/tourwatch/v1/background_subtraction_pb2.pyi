from google.protobuf import timestamp_pb2 as _timestamp_pb2
from google.protobuf.internal import containers as _containers
from google.protobuf.internal import enum_type_wrapper as _enum_type_wrapper
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from typing import ClassVar as _ClassVar, Iterable as _Iterable, Mapping as _Mapping, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class Algorithm(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
    __slots__ = ()
    ALGORITHM_UNSPECIFIED: _ClassVar[Algorithm]
    ALGORITHM_KEYPOINT_DENSITY: _ClassVar[Algorithm]
    ALGORITHM_MODE_TRACKING: _ClassVar[Algorithm]
    ALGORITHM_HYBRID: _ClassVar[Algorithm]

class ZoneKind(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
    __slots__ = ()
    ZONE_KIND_UNSPECIFIED: _ClassVar[ZoneKind]
    ZONE_KIND_INCLUDE: _ClassVar[ZoneKind]
    ZONE_KIND_EXCLUDE: _ClassVar[ZoneKind]

class ZoneAnchor(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
    __slots__ = ()
    ZONE_ANCHOR_UNSPECIFIED: _ClassVar[ZoneAnchor]
    ZONE_ANCHOR_OVERLAP: _ClassVar[ZoneAnchor]
    ZONE_ANCHOR_FOOT: _ClassVar[ZoneAnchor]

class Weekday(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
    __slots__ = ()
    WEEKDAY_UNSPECIFIED: _ClassVar[Weekday]
    WEEKDAY_MONDAY: _ClassVar[Weekday]
    WEEKDAY_TUESDAY: _ClassVar[Weekday]
    WEEKDAY_WEDNESDAY: _ClassVar[Weekday]
    WEEKDAY_THURSDAY: _ClassVar[Weekday]
    WEEKDAY_FRIDAY: _ClassVar[Weekday]
    WEEKDAY_SATURDAY: _ClassVar[Weekday]
    WEEKDAY_SUNDAY: _ClassVar[Weekday]

class CrossingDirection(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
    __slots__ = ()
    CROSSING_DIRECTION_UNSPECIFIED: _ClassVar[CrossingDirection]
    CROSSING_DIRECTION_BOTH: _ClassVar[CrossingDirection]
    CROSSING_DIRECTION_LEFT_TO_RIGHT: _ClassVar[CrossingDirection]
    CROSSING_DIRECTION_RIGHT_TO_LEFT: _ClassVar[CrossingDirection]

class PixelFormat(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
    __slots__ = ()
    PIXEL_FORMAT_UNSPECIFIED: _ClassVar[PixelFormat]
    PIXEL_FORMAT_BGR: _ClassVar[PixelFormat]
    PIXEL_FORMAT_RGB: _ClassVar[PixelFormat]
    PIXEL_FORMAT_BGRX: _ClassVar[PixelFormat]
    PIXEL_FORMAT_RGBA: _ClassVar[PixelFormat]
    PIXEL_FORMAT_GREY: _ClassVar[PixelFormat]
    PIXEL_FORMAT_NV12: _ClassVar[PixelFormat]
    PIXEL_FORMAT_I420: _ClassVar[PixelFormat]

class MaskEncoding(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
    __slots__ = ()
    MASK_ENCODING_UNSPECIFIED: _ClassVar[MaskEncoding]
    MASK_ENCODING_RUN_LENGTHS: _ClassVar[MaskEncoding]
    MASK_ENCODING_PNG: _ClassVar[MaskEncoding]
    MASK_ENCODING_RAW: _ClassVar[MaskEncoding]

class Status(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
    __slots__ = ()
    STATUS_UNSPECIFIED: _ClassVar[Status]
    STATUS_OK: _ClassVar[Status]
    STATUS_LEARNING: _ClassVar[Status]
    STATUS_MOVING: _ClassVar[Status]
    STATUS_UNKNOWN_VIEW: _ClassVar[Status]
    STATUS_BAD_FRAME: _ClassVar[Status]
    STATUS_OBSCURED: _ClassVar[Status]

class HealthState(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
    __slots__ = ()
    HEALTH_STATE_UNSPECIFIED: _ClassVar[HealthState]
    HEALTH_STATE_WATCHING: _ClassVar[HealthState]
    HEALTH_STATE_LEARNING: _ClassVar[HealthState]
    HEALTH_STATE_STALLED: _ClassVar[HealthState]
    HEALTH_STATE_SILENT: _ClassVar[HealthState]
    HEALTH_STATE_OBSCURED: _ClassVar[HealthState]
    HEALTH_STATE_FROZEN: _ClassVar[HealthState]
    HEALTH_STATE_VIEW_LOST: _ClassVar[HealthState]
    HEALTH_STATE_ZONES_SUSPENDED: _ClassVar[HealthState]
    HEALTH_STATE_HELD: _ClassVar[HealthState]

class EventKind(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
    __slots__ = ()
    EVENT_KIND_UNSPECIFIED: _ClassVar[EventKind]
    EVENT_KIND_MOTION: _ClassVar[EventKind]
    EVENT_KIND_STATIONARY: _ClassVar[EventKind]
    EVENT_KIND_SCENE_CHANGED: _ClassVar[EventKind]
    EVENT_KIND_OBSCURED: _ClassVar[EventKind]
    EVENT_KIND_VIEW_LOST: _ClassVar[EventKind]
    EVENT_KIND_STREAM_FROZEN: _ClassVar[EventKind]
    EVENT_KIND_STREAM_SILENT: _ClassVar[EventKind]
    EVENT_KIND_ZONES_SUSPENDED: _ClassVar[EventKind]
    EVENT_KIND_DETECTION_STALLED: _ClassVar[EventKind]
    EVENT_KIND_LINE_CROSSED: _ClassVar[EventKind]
    EVENT_KIND_OBJECT_LEFT: _ClassVar[EventKind]
    EVENT_KIND_OBJECT_REMOVED: _ClassVar[EventKind]

class EventPhase(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
    __slots__ = ()
    EVENT_PHASE_UNSPECIFIED: _ClassVar[EventPhase]
    EVENT_PHASE_STARTED: _ClassVar[EventPhase]
    EVENT_PHASE_ENDED: _ClassVar[EventPhase]
    EVENT_PHASE_HAPPENED: _ClassVar[EventPhase]

class EndReason(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
    __slots__ = ()
    END_REASON_UNSPECIFIED: _ClassVar[EndReason]
    END_REASON_CLEARED: _ClassVar[EndReason]
    END_REASON_NO_LONGER_OBSERVED: _ClassVar[EndReason]
    END_REASON_DELETED: _ClassVar[EndReason]
    END_REASON_RESTART: _ClassVar[EndReason]
ALGORITHM_UNSPECIFIED: Algorithm
ALGORITHM_KEYPOINT_DENSITY: Algorithm
ALGORITHM_MODE_TRACKING: Algorithm
ALGORITHM_HYBRID: Algorithm
ZONE_KIND_UNSPECIFIED: ZoneKind
ZONE_KIND_INCLUDE: ZoneKind
ZONE_KIND_EXCLUDE: ZoneKind
ZONE_ANCHOR_UNSPECIFIED: ZoneAnchor
ZONE_ANCHOR_OVERLAP: ZoneAnchor
ZONE_ANCHOR_FOOT: ZoneAnchor
WEEKDAY_UNSPECIFIED: Weekday
WEEKDAY_MONDAY: Weekday
WEEKDAY_TUESDAY: Weekday
WEEKDAY_WEDNESDAY: Weekday
WEEKDAY_THURSDAY: Weekday
WEEKDAY_FRIDAY: Weekday
WEEKDAY_SATURDAY: Weekday
WEEKDAY_SUNDAY: Weekday
CROSSING_DIRECTION_UNSPECIFIED: CrossingDirection
CROSSING_DIRECTION_BOTH: CrossingDirection
CROSSING_DIRECTION_LEFT_TO_RIGHT: CrossingDirection
CROSSING_DIRECTION_RIGHT_TO_LEFT: CrossingDirection
PIXEL_FORMAT_UNSPECIFIED: PixelFormat
PIXEL_FORMAT_BGR: PixelFormat
PIXEL_FORMAT_RGB: PixelFormat
PIXEL_FORMAT_BGRX: PixelFormat
PIXEL_FORMAT_RGBA: PixelFormat
PIXEL_FORMAT_GREY: PixelFormat
PIXEL_FORMAT_NV12: PixelFormat
PIXEL_FORMAT_I420: PixelFormat
MASK_ENCODING_UNSPECIFIED: MaskEncoding
MASK_ENCODING_RUN_LENGTHS: MaskEncoding
MASK_ENCODING_PNG: MaskEncoding
MASK_ENCODING_RAW: MaskEncoding
STATUS_UNSPECIFIED: Status
STATUS_OK: Status
STATUS_LEARNING: Status
STATUS_MOVING: Status
STATUS_UNKNOWN_VIEW: Status
STATUS_BAD_FRAME: Status
STATUS_OBSCURED: Status
HEALTH_STATE_UNSPECIFIED: HealthState
HEALTH_STATE_WATCHING: HealthState
HEALTH_STATE_LEARNING: HealthState
HEALTH_STATE_STALLED: HealthState
HEALTH_STATE_SILENT: HealthState
HEALTH_STATE_OBSCURED: HealthState
HEALTH_STATE_FROZEN: HealthState
HEALTH_STATE_VIEW_LOST: HealthState
HEALTH_STATE_ZONES_SUSPENDED: HealthState
HEALTH_STATE_HELD: HealthState
EVENT_KIND_UNSPECIFIED: EventKind
EVENT_KIND_MOTION: EventKind
EVENT_KIND_STATIONARY: EventKind
EVENT_KIND_SCENE_CHANGED: EventKind
EVENT_KIND_OBSCURED: EventKind
EVENT_KIND_VIEW_LOST: EventKind
EVENT_KIND_STREAM_FROZEN: EventKind
EVENT_KIND_STREAM_SILENT: EventKind
EVENT_KIND_ZONES_SUSPENDED: EventKind
EVENT_KIND_DETECTION_STALLED: EventKind
EVENT_KIND_LINE_CROSSED: EventKind
EVENT_KIND_OBJECT_LEFT: EventKind
EVENT_KIND_OBJECT_REMOVED: EventKind
EVENT_PHASE_UNSPECIFIED: EventPhase
EVENT_PHASE_STARTED: EventPhase
EVENT_PHASE_ENDED: EventPhase
EVENT_PHASE_HAPPENED: EventPhase
END_REASON_UNSPECIFIED: EndReason
END_REASON_CLEARED: EndReason
END_REASON_NO_LONGER_OBSERVED: EndReason
END_REASON_DELETED: EndReason
END_REASON_RESTART: EndReason

class Pose(_message.Message):
    __slots__ = ("pan", "tilt", "zoom")
    PAN_FIELD_NUMBER: _ClassVar[int]
    TILT_FIELD_NUMBER: _ClassVar[int]
    ZOOM_FIELD_NUMBER: _ClassVar[int]
    pan: float
    tilt: float
    zoom: float
    def __init__(self, pan: _Optional[float] = ..., tilt: _Optional[float] = ..., zoom: _Optional[float] = ...) -> None: ...

class Settings(_message.Message):
    __slots__ = ("algorithm", "analysis_pixels", "sensitivity", "learn", "stationary_seconds", "absorb_seconds", "min_object_area", "max_object_area", "min_duration_seconds", "clear_seconds", "relearn_seconds", "pose_tolerance", "discover_presets", "max_discovered_presets", "discovery_expiry_seconds", "silence_seconds", "density_bandwidth_pixels", "density_threshold", "search_radius_pixels", "paper_update", "buffer_samples", "buffer_seconds", "colour", "register_frames", "left_object_seconds", "check_time_unit")
    ALGORITHM_FIELD_NUMBER: _ClassVar[int]
    ANALYSIS_PIXELS_FIELD_NUMBER: _ClassVar[int]
    SENSITIVITY_FIELD_NUMBER: _ClassVar[int]
    LEARN_FIELD_NUMBER: _ClassVar[int]
    STATIONARY_SECONDS_FIELD_NUMBER: _ClassVar[int]
    ABSORB_SECONDS_FIELD_NUMBER: _ClassVar[int]
    MIN_OBJECT_AREA_FIELD_NUMBER: _ClassVar[int]
    MAX_OBJECT_AREA_FIELD_NUMBER: _ClassVar[int]
    MIN_DURATION_SECONDS_FIELD_NUMBER: _ClassVar[int]
    CLEAR_SECONDS_FIELD_NUMBER: _ClassVar[int]
    RELEARN_SECONDS_FIELD_NUMBER: _ClassVar[int]
    POSE_TOLERANCE_FIELD_NUMBER: _ClassVar[int]
    DISCOVER_PRESETS_FIELD_NUMBER: _ClassVar[int]
    MAX_DISCOVERED_PRESETS_FIELD_NUMBER: _ClassVar[int]
    DISCOVERY_EXPIRY_SECONDS_FIELD_NUMBER: _ClassVar[int]
    SILENCE_SECONDS_FIELD_NUMBER: _ClassVar[int]
    DENSITY_BANDWIDTH_PIXELS_FIELD_NUMBER: _ClassVar[int]
    DENSITY_THRESHOLD_FIELD_NUMBER: _ClassVar[int]
    SEARCH_RADIUS_PIXELS_FIELD_NUMBER: _ClassVar[int]
    PAPER_UPDATE_FIELD_NUMBER: _ClassVar[int]
    BUFFER_SAMPLES_FIELD_NUMBER: _ClassVar[int]
    BUFFER_SECONDS_FIELD_NUMBER: _ClassVar[int]
    COLOUR_FIELD_NUMBER: _ClassVar[int]
    REGISTER_FRAMES_FIELD_NUMBER: _ClassVar[int]
    LEFT_OBJECT_SECONDS_FIELD_NUMBER: _ClassVar[int]
    CHECK_TIME_UNIT_FIELD_NUMBER: _ClassVar[int]
    algorithm: Algorithm
    analysis_pixels: int
    sensitivity: float
    learn: bool
    stationary_seconds: float
    absorb_seconds: float
    min_object_area: float
    max_object_area: float
    min_duration_seconds: float
    clear_seconds: float
    relearn_seconds: float
    pose_tolerance: float
    discover_presets: bool
    max_discovered_presets: int
    discovery_expiry_seconds: float
    silence_seconds: float
    density_bandwidth_pixels: float
    density_threshold: float
    search_radius_pixels: int
    paper_update: bool
    buffer_samples: int
    buffer_seconds: float
    colour: bool
    register_frames: bool
    left_object_seconds: float
    check_time_unit: bool
    def __init__(self, algorithm: _Optional[_Union[Algorithm, str]] = ..., analysis_pixels: _Optional[int] = ..., sensitivity: _Optional[float] = ..., learn: bool = ..., stationary_seconds: _Optional[float] = ..., absorb_seconds: _Optional[float] = ..., min_object_area: _Optional[float] = ..., max_object_area: _Optional[float] = ..., min_duration_seconds: _Optional[float] = ..., clear_seconds: _Optional[float] = ..., relearn_seconds: _Optional[float] = ..., pose_tolerance: _Optional[float] = ..., discover_presets: bool = ..., max_discovered_presets: _Optional[int] = ..., discovery_expiry_seconds: _Optional[float] = ..., silence_seconds: _Optional[float] = ..., density_bandwidth_pixels: _Optional[float] = ..., density_threshold: _Optional[float] = ..., search_radius_pixels: _Optional[int] = ..., paper_update: bool = ..., buffer_samples: _Optional[int] = ..., buffer_seconds: _Optional[float] = ..., colour: bool = ..., register_frames: bool = ..., left_object_seconds: _Optional[float] = ..., check_time_unit: bool = ...) -> None: ...

class Point(_message.Message):
    __slots__ = ("x", "y")
    X_FIELD_NUMBER: _ClassVar[int]
    Y_FIELD_NUMBER: _ClassVar[int]
    x: float
    y: float
    def __init__(self, x: _Optional[float] = ..., y: _Optional[float] = ...) -> None: ...

class Polygon(_message.Message):
    __slots__ = ("points",)
    POINTS_FIELD_NUMBER: _ClassVar[int]
    points: _containers.RepeatedCompositeFieldContainer[Point]
    def __init__(self, points: _Optional[_Iterable[_Union[Point, _Mapping]]] = ...) -> None: ...

class Period(_message.Message):
    __slots__ = ("days", "start", "end")
    DAYS_FIELD_NUMBER: _ClassVar[int]
    START_FIELD_NUMBER: _ClassVar[int]
    END_FIELD_NUMBER: _ClassVar[int]
    days: _containers.RepeatedScalarFieldContainer[Weekday]
    start: str
    end: str
    def __init__(self, days: _Optional[_Iterable[_Union[Weekday, str]]] = ..., start: _Optional[str] = ..., end: _Optional[str] = ...) -> None: ...

class Schedule(_message.Message):
    __slots__ = ("time_zone", "periods")
    TIME_ZONE_FIELD_NUMBER: _ClassVar[int]
    PERIODS_FIELD_NUMBER: _ClassVar[int]
    time_zone: str
    periods: _containers.RepeatedCompositeFieldContainer[Period]
    def __init__(self, time_zone: _Optional[str] = ..., periods: _Optional[_Iterable[_Union[Period, _Mapping]]] = ...) -> None: ...

class Zone(_message.Message):
    __slots__ = ("name", "kind", "polygon", "sensitivity", "min_object_area", "max_object_area", "min_duration_seconds", "anchor", "schedule", "armed")
    NAME_FIELD_NUMBER: _ClassVar[int]
    KIND_FIELD_NUMBER: _ClassVar[int]
    POLYGON_FIELD_NUMBER: _ClassVar[int]
    SENSITIVITY_FIELD_NUMBER: _ClassVar[int]
    MIN_OBJECT_AREA_FIELD_NUMBER: _ClassVar[int]
    MAX_OBJECT_AREA_FIELD_NUMBER: _ClassVar[int]
    MIN_DURATION_SECONDS_FIELD_NUMBER: _ClassVar[int]
    ANCHOR_FIELD_NUMBER: _ClassVar[int]
    SCHEDULE_FIELD_NUMBER: _ClassVar[int]
    ARMED_FIELD_NUMBER: _ClassVar[int]
    name: str
    kind: ZoneKind
    polygon: Polygon
    sensitivity: float
    min_object_area: float
    max_object_area: float
    min_duration_seconds: float
    anchor: ZoneAnchor
    schedule: Schedule
    armed: bool
    def __init__(self, name: _Optional[str] = ..., kind: _Optional[_Union[ZoneKind, str]] = ..., polygon: _Optional[_Union[Polygon, _Mapping]] = ..., sensitivity: _Optional[float] = ..., min_object_area: _Optional[float] = ..., max_object_area: _Optional[float] = ..., min_duration_seconds: _Optional[float] = ..., anchor: _Optional[_Union[ZoneAnchor, str]] = ..., schedule: _Optional[_Union[Schedule, _Mapping]] = ..., armed: bool = ...) -> None: ...

class Tripwire(_message.Message):
    __slots__ = ("name", "points", "direction")
    NAME_FIELD_NUMBER: _ClassVar[int]
    POINTS_FIELD_NUMBER: _ClassVar[int]
    DIRECTION_FIELD_NUMBER: _ClassVar[int]
    name: str
    points: _containers.RepeatedCompositeFieldContainer[Point]
    direction: CrossingDirection
    def __init__(self, name: _Optional[str] = ..., points: _Optional[_Iterable[_Union[Point, _Mapping]]] = ..., direction: _Optional[_Union[CrossingDirection, str]] = ...) -> None: ...

class TripwireList(_message.Message):
    __slots__ = ("tripwires",)
    TRIPWIRES_FIELD_NUMBER: _ClassVar[int]
    tripwires: _containers.RepeatedCompositeFieldContainer[Tripwire]
    def __init__(self, tripwires: _Optional[_Iterable[_Union[Tripwire, _Mapping]]] = ...) -> None: ...

class ZoneList(_message.Message):
    __slots__ = ("zones",)
    ZONES_FIELD_NUMBER: _ClassVar[int]
    zones: _containers.RepeatedCompositeFieldContainer[Zone]
    def __init__(self, zones: _Optional[_Iterable[_Union[Zone, _Mapping]]] = ...) -> None: ...

class PolygonList(_message.Message):
    __slots__ = ("polygons",)
    POLYGONS_FIELD_NUMBER: _ClassVar[int]
    polygons: _containers.RepeatedCompositeFieldContainer[Polygon]
    def __init__(self, polygons: _Optional[_Iterable[_Union[Polygon, _Mapping]]] = ...) -> None: ...

class RawImage(_message.Message):
    __slots__ = ("format", "width", "height", "data", "strides", "offsets")
    FORMAT_FIELD_NUMBER: _ClassVar[int]
    WIDTH_FIELD_NUMBER: _ClassVar[int]
    HEIGHT_FIELD_NUMBER: _ClassVar[int]
    DATA_FIELD_NUMBER: _ClassVar[int]
    STRIDES_FIELD_NUMBER: _ClassVar[int]
    OFFSETS_FIELD_NUMBER: _ClassVar[int]
    format: PixelFormat
    width: int
    height: int
    data: bytes
    strides: _containers.RepeatedScalarFieldContainer[int]
    offsets: _containers.RepeatedScalarFieldContainer[int]
    def __init__(self, format: _Optional[_Union[PixelFormat, str]] = ..., width: _Optional[int] = ..., height: _Optional[int] = ..., data: _Optional[bytes] = ..., strides: _Optional[_Iterable[int]] = ..., offsets: _Optional[_Iterable[int]] = ...) -> None: ...

class Image(_message.Message):
    __slots__ = ("encoded", "raw")
    ENCODED_FIELD_NUMBER: _ClassVar[int]
    RAW_FIELD_NUMBER: _ClassVar[int]
    encoded: bytes
    raw: RawImage
    def __init__(self, encoded: _Optional[bytes] = ..., raw: _Optional[_Union[RawImage, _Mapping]] = ...) -> None: ...

class Mask(_message.Message):
    __slots__ = ("width", "height", "encoding", "run_lengths", "data")
    WIDTH_FIELD_NUMBER: _ClassVar[int]
    HEIGHT_FIELD_NUMBER: _ClassVar[int]
    ENCODING_FIELD_NUMBER: _ClassVar[int]
    RUN_LENGTHS_FIELD_NUMBER: _ClassVar[int]
    DATA_FIELD_NUMBER: _ClassVar[int]
    width: int
    height: int
    encoding: MaskEncoding
    run_lengths: _containers.RepeatedScalarFieldContainer[int]
    data: bytes
    def __init__(self, width: _Optional[int] = ..., height: _Optional[int] = ..., encoding: _Optional[_Union[MaskEncoding, str]] = ..., run_lengths: _Optional[_Iterable[int]] = ..., data: _Optional[bytes] = ...) -> None: ...

class Box(_message.Message):
    __slots__ = ("x", "y", "width", "height")
    X_FIELD_NUMBER: _ClassVar[int]
    Y_FIELD_NUMBER: _ClassVar[int]
    WIDTH_FIELD_NUMBER: _ClassVar[int]
    HEIGHT_FIELD_NUMBER: _ClassVar[int]
    x: int
    y: int
    width: int
    height: int
    def __init__(self, x: _Optional[int] = ..., y: _Optional[int] = ..., width: _Optional[int] = ..., height: _Optional[int] = ...) -> None: ...

class Blob(_message.Message):
    __slots__ = ("box", "area_pixels", "centre", "outline_xy", "score", "stationary", "zones", "track_id")
    BOX_FIELD_NUMBER: _ClassVar[int]
    AREA_PIXELS_FIELD_NUMBER: _ClassVar[int]
    CENTRE_FIELD_NUMBER: _ClassVar[int]
    OUTLINE_XY_FIELD_NUMBER: _ClassVar[int]
    SCORE_FIELD_NUMBER: _ClassVar[int]
    STATIONARY_FIELD_NUMBER: _ClassVar[int]
    ZONES_FIELD_NUMBER: _ClassVar[int]
    TRACK_ID_FIELD_NUMBER: _ClassVar[int]
    box: Box
    area_pixels: int
    centre: Point
    outline_xy: _containers.RepeatedScalarFieldContainer[int]
    score: float
    stationary: bool
    zones: _containers.RepeatedScalarFieldContainer[str]
    track_id: int
    def __init__(self, box: _Optional[_Union[Box, _Mapping]] = ..., area_pixels: _Optional[int] = ..., centre: _Optional[_Union[Point, _Mapping]] = ..., outline_xy: _Optional[_Iterable[int]] = ..., score: _Optional[float] = ..., stationary: bool = ..., zones: _Optional[_Iterable[str]] = ..., track_id: _Optional[int] = ...) -> None: ...

class Registration(_message.Message):
    __slots__ = ("frame_to_model", "quality")
    FRAME_TO_MODEL_FIELD_NUMBER: _ClassVar[int]
    QUALITY_FIELD_NUMBER: _ClassVar[int]
    frame_to_model: _containers.RepeatedScalarFieldContainer[float]
    quality: float
    def __init__(self, frame_to_model: _Optional[_Iterable[float]] = ..., quality: _Optional[float] = ...) -> None: ...

class Health(_message.Message):
    __slots__ = ("state", "reason", "since")
    STATE_FIELD_NUMBER: _ClassVar[int]
    REASON_FIELD_NUMBER: _ClassVar[int]
    SINCE_FIELD_NUMBER: _ClassVar[int]
    state: HealthState
    reason: str
    since: _timestamp_pb2.Timestamp
    def __init__(self, state: _Optional[_Union[HealthState, str]] = ..., reason: _Optional[str] = ..., since: _Optional[_Union[_timestamp_pb2.Timestamp, _Mapping]] = ...) -> None: ...

class ArmingOverride(_message.Message):
    __slots__ = ("armed", "expires")
    ARMED_FIELD_NUMBER: _ClassVar[int]
    EXPIRES_FIELD_NUMBER: _ClassVar[int]
    armed: bool
    expires: _timestamp_pb2.Timestamp
    def __init__(self, armed: bool = ..., expires: _Optional[_Union[_timestamp_pb2.Timestamp, _Mapping]] = ...) -> None: ...

class Camera(_message.Message):
    __slots__ = ("camera_id", "settings", "screen_masks", "preset_count", "preset_in_view", "status", "reason", "last_frame_time", "frames_per_second", "effective_settings", "health", "armed", "arming_override", "schedule", "hold_expires", "version")
    CAMERA_ID_FIELD_NUMBER: _ClassVar[int]
    SETTINGS_FIELD_NUMBER: _ClassVar[int]
    SCREEN_MASKS_FIELD_NUMBER: _ClassVar[int]
    PRESET_COUNT_FIELD_NUMBER: _ClassVar[int]
    PRESET_IN_VIEW_FIELD_NUMBER: _ClassVar[int]
    STATUS_FIELD_NUMBER: _ClassVar[int]
    REASON_FIELD_NUMBER: _ClassVar[int]
    LAST_FRAME_TIME_FIELD_NUMBER: _ClassVar[int]
    FRAMES_PER_SECOND_FIELD_NUMBER: _ClassVar[int]
    EFFECTIVE_SETTINGS_FIELD_NUMBER: _ClassVar[int]
    HEALTH_FIELD_NUMBER: _ClassVar[int]
    ARMED_FIELD_NUMBER: _ClassVar[int]
    ARMING_OVERRIDE_FIELD_NUMBER: _ClassVar[int]
    SCHEDULE_FIELD_NUMBER: _ClassVar[int]
    HOLD_EXPIRES_FIELD_NUMBER: _ClassVar[int]
    VERSION_FIELD_NUMBER: _ClassVar[int]
    camera_id: str
    settings: Settings
    screen_masks: _containers.RepeatedCompositeFieldContainer[Polygon]
    preset_count: int
    preset_in_view: str
    status: Status
    reason: str
    last_frame_time: _timestamp_pb2.Timestamp
    frames_per_second: float
    effective_settings: Settings
    health: Health
    armed: bool
    arming_override: ArmingOverride
    schedule: Schedule
    hold_expires: _timestamp_pb2.Timestamp
    version: int
    def __init__(self, camera_id: _Optional[str] = ..., settings: _Optional[_Union[Settings, _Mapping]] = ..., screen_masks: _Optional[_Iterable[_Union[Polygon, _Mapping]]] = ..., preset_count: _Optional[int] = ..., preset_in_view: _Optional[str] = ..., status: _Optional[_Union[Status, str]] = ..., reason: _Optional[str] = ..., last_frame_time: _Optional[_Union[_timestamp_pb2.Timestamp, _Mapping]] = ..., frames_per_second: _Optional[float] = ..., effective_settings: _Optional[_Union[Settings, _Mapping]] = ..., health: _Optional[_Union[Health, _Mapping]] = ..., armed: bool = ..., arming_override: _Optional[_Union[ArmingOverride, _Mapping]] = ..., schedule: _Optional[_Union[Schedule, _Mapping]] = ..., hold_expires: _Optional[_Union[_timestamp_pb2.Timestamp, _Mapping]] = ..., version: _Optional[int] = ...) -> None: ...

class Preset(_message.Message):
    __slots__ = ("camera_id", "preset_id", "name", "pose", "settings", "effective_settings", "zones", "zones_suspended", "discovered", "status", "reason", "last_frame_time", "frames_learnt", "revisit_seconds", "health", "tripwires", "version")
    CAMERA_ID_FIELD_NUMBER: _ClassVar[int]
    PRESET_ID_FIELD_NUMBER: _ClassVar[int]
    NAME_FIELD_NUMBER: _ClassVar[int]
    POSE_FIELD_NUMBER: _ClassVar[int]
    SETTINGS_FIELD_NUMBER: _ClassVar[int]
    EFFECTIVE_SETTINGS_FIELD_NUMBER: _ClassVar[int]
    ZONES_FIELD_NUMBER: _ClassVar[int]
    ZONES_SUSPENDED_FIELD_NUMBER: _ClassVar[int]
    DISCOVERED_FIELD_NUMBER: _ClassVar[int]
    STATUS_FIELD_NUMBER: _ClassVar[int]
    REASON_FIELD_NUMBER: _ClassVar[int]
    LAST_FRAME_TIME_FIELD_NUMBER: _ClassVar[int]
    FRAMES_LEARNT_FIELD_NUMBER: _ClassVar[int]
    REVISIT_SECONDS_FIELD_NUMBER: _ClassVar[int]
    HEALTH_FIELD_NUMBER: _ClassVar[int]
    TRIPWIRES_FIELD_NUMBER: _ClassVar[int]
    VERSION_FIELD_NUMBER: _ClassVar[int]
    camera_id: str
    preset_id: str
    name: str
    pose: Pose
    settings: Settings
    effective_settings: Settings
    zones: _containers.RepeatedCompositeFieldContainer[Zone]
    zones_suspended: bool
    discovered: bool
    status: Status
    reason: str
    last_frame_time: _timestamp_pb2.Timestamp
    frames_learnt: int
    revisit_seconds: float
    health: Health
    tripwires: _containers.RepeatedCompositeFieldContainer[Tripwire]
    version: int
    def __init__(self, camera_id: _Optional[str] = ..., preset_id: _Optional[str] = ..., name: _Optional[str] = ..., pose: _Optional[_Union[Pose, _Mapping]] = ..., settings: _Optional[_Union[Settings, _Mapping]] = ..., effective_settings: _Optional[_Union[Settings, _Mapping]] = ..., zones: _Optional[_Iterable[_Union[Zone, _Mapping]]] = ..., zones_suspended: bool = ..., discovered: bool = ..., status: _Optional[_Union[Status, str]] = ..., reason: _Optional[str] = ..., last_frame_time: _Optional[_Union[_timestamp_pb2.Timestamp, _Mapping]] = ..., frames_learnt: _Optional[int] = ..., revisit_seconds: _Optional[float] = ..., health: _Optional[_Union[Health, _Mapping]] = ..., tripwires: _Optional[_Iterable[_Union[Tripwire, _Mapping]]] = ..., version: _Optional[int] = ...) -> None: ...

class RegisterPoseRequest(_message.Message):
    __slots__ = ("camera_id", "preset_id", "pose", "settings", "clear_settings", "reference", "name", "zones", "tripwires", "expected_version")
    CAMERA_ID_FIELD_NUMBER: _ClassVar[int]
    PRESET_ID_FIELD_NUMBER: _ClassVar[int]
    POSE_FIELD_NUMBER: _ClassVar[int]
    SETTINGS_FIELD_NUMBER: _ClassVar[int]
    CLEAR_SETTINGS_FIELD_NUMBER: _ClassVar[int]
    REFERENCE_FIELD_NUMBER: _ClassVar[int]
    NAME_FIELD_NUMBER: _ClassVar[int]
    ZONES_FIELD_NUMBER: _ClassVar[int]
    TRIPWIRES_FIELD_NUMBER: _ClassVar[int]
    EXPECTED_VERSION_FIELD_NUMBER: _ClassVar[int]
    camera_id: str
    preset_id: str
    pose: Pose
    settings: Settings
    clear_settings: _containers.RepeatedScalarFieldContainer[str]
    reference: Image
    name: str
    zones: ZoneList
    tripwires: TripwireList
    expected_version: int
    def __init__(self, camera_id: _Optional[str] = ..., preset_id: _Optional[str] = ..., pose: _Optional[_Union[Pose, _Mapping]] = ..., settings: _Optional[_Union[Settings, _Mapping]] = ..., clear_settings: _Optional[_Iterable[str]] = ..., reference: _Optional[_Union[Image, _Mapping]] = ..., name: _Optional[str] = ..., zones: _Optional[_Union[ZoneList, _Mapping]] = ..., tripwires: _Optional[_Union[TripwireList, _Mapping]] = ..., expected_version: _Optional[int] = ...) -> None: ...

class RegisterPoseResponse(_message.Message):
    __slots__ = ("preset",)
    PRESET_FIELD_NUMBER: _ClassVar[int]
    preset: Preset
    def __init__(self, preset: _Optional[_Union[Preset, _Mapping]] = ...) -> None: ...

class SubmitFrameRequest(_message.Message):
    __slots__ = ("camera_id", "image", "preset_id", "pose", "capture_time_seconds", "frame_id", "learn", "mask_encoding")
    CAMERA_ID_FIELD_NUMBER: _ClassVar[int]
    IMAGE_FIELD_NUMBER: _ClassVar[int]
    PRESET_ID_FIELD_NUMBER: _ClassVar[int]
    POSE_FIELD_NUMBER: _ClassVar[int]
    CAPTURE_TIME_SECONDS_FIELD_NUMBER: _ClassVar[int]
    FRAME_ID_FIELD_NUMBER: _ClassVar[int]
    LEARN_FIELD_NUMBER: _ClassVar[int]
    MASK_ENCODING_FIELD_NUMBER: _ClassVar[int]
    camera_id: str
    image: Image
    preset_id: str
    pose: Pose
    capture_time_seconds: float
    frame_id: str
    learn: bool
    mask_encoding: MaskEncoding
    def __init__(self, camera_id: _Optional[str] = ..., image: _Optional[_Union[Image, _Mapping]] = ..., preset_id: _Optional[str] = ..., pose: _Optional[_Union[Pose, _Mapping]] = ..., capture_time_seconds: _Optional[float] = ..., frame_id: _Optional[str] = ..., learn: bool = ..., mask_encoding: _Optional[_Union[MaskEncoding, str]] = ...) -> None: ...

class SubmitFrameResponse(_message.Message):
    __slots__ = ("frame_id", "status", "reason", "preset_id", "capture_time_seconds", "width", "height", "blobs", "registration", "mask", "foreground_share")
    FRAME_ID_FIELD_NUMBER: _ClassVar[int]
    STATUS_FIELD_NUMBER: _ClassVar[int]
    REASON_FIELD_NUMBER: _ClassVar[int]
    PRESET_ID_FIELD_NUMBER: _ClassVar[int]
    CAPTURE_TIME_SECONDS_FIELD_NUMBER: _ClassVar[int]
    WIDTH_FIELD_NUMBER: _ClassVar[int]
    HEIGHT_FIELD_NUMBER: _ClassVar[int]
    BLOBS_FIELD_NUMBER: _ClassVar[int]
    REGISTRATION_FIELD_NUMBER: _ClassVar[int]
    MASK_FIELD_NUMBER: _ClassVar[int]
    FOREGROUND_SHARE_FIELD_NUMBER: _ClassVar[int]
    frame_id: str
    status: Status
    reason: str
    preset_id: str
    capture_time_seconds: float
    width: int
    height: int
    blobs: _containers.RepeatedCompositeFieldContainer[Blob]
    registration: Registration
    mask: Mask
    foreground_share: float
    def __init__(self, frame_id: _Optional[str] = ..., status: _Optional[_Union[Status, str]] = ..., reason: _Optional[str] = ..., preset_id: _Optional[str] = ..., capture_time_seconds: _Optional[float] = ..., width: _Optional[int] = ..., height: _Optional[int] = ..., blobs: _Optional[_Iterable[_Union[Blob, _Mapping]]] = ..., registration: _Optional[_Union[Registration, _Mapping]] = ..., mask: _Optional[_Union[Mask, _Mapping]] = ..., foreground_share: _Optional[float] = ...) -> None: ...

class FrameError(_message.Message):
    __slots__ = ("frame_id", "code", "message", "retry_after_seconds")
    FRAME_ID_FIELD_NUMBER: _ClassVar[int]
    CODE_FIELD_NUMBER: _ClassVar[int]
    MESSAGE_FIELD_NUMBER: _ClassVar[int]
    RETRY_AFTER_SECONDS_FIELD_NUMBER: _ClassVar[int]
    frame_id: str
    code: int
    message: str
    retry_after_seconds: float
    def __init__(self, frame_id: _Optional[str] = ..., code: _Optional[int] = ..., message: _Optional[str] = ..., retry_after_seconds: _Optional[float] = ...) -> None: ...

class StreamFramesResponse(_message.Message):
    __slots__ = ("verdict", "error")
    VERDICT_FIELD_NUMBER: _ClassVar[int]
    ERROR_FIELD_NUMBER: _ClassVar[int]
    verdict: SubmitFrameResponse
    error: FrameError
    def __init__(self, verdict: _Optional[_Union[SubmitFrameResponse, _Mapping]] = ..., error: _Optional[_Union[FrameError, _Mapping]] = ...) -> None: ...

class GetMaskRequest(_message.Message):
    __slots__ = ("camera_id", "preset_id", "frame_id", "encoding")
    CAMERA_ID_FIELD_NUMBER: _ClassVar[int]
    PRESET_ID_FIELD_NUMBER: _ClassVar[int]
    FRAME_ID_FIELD_NUMBER: _ClassVar[int]
    ENCODING_FIELD_NUMBER: _ClassVar[int]
    camera_id: str
    preset_id: str
    frame_id: str
    encoding: MaskEncoding
    def __init__(self, camera_id: _Optional[str] = ..., preset_id: _Optional[str] = ..., frame_id: _Optional[str] = ..., encoding: _Optional[_Union[MaskEncoding, str]] = ...) -> None: ...

class GetMaskResponse(_message.Message):
    __slots__ = ("verdict",)
    VERDICT_FIELD_NUMBER: _ClassVar[int]
    verdict: SubmitFrameResponse
    def __init__(self, verdict: _Optional[_Union[SubmitFrameResponse, _Mapping]] = ...) -> None: ...

class GetBackgroundRequest(_message.Message):
    __slots__ = ("camera_id", "preset_id")
    CAMERA_ID_FIELD_NUMBER: _ClassVar[int]
    PRESET_ID_FIELD_NUMBER: _ClassVar[int]
    camera_id: str
    preset_id: str
    def __init__(self, camera_id: _Optional[str] = ..., preset_id: _Optional[str] = ...) -> None: ...

class GetBackgroundResponse(_message.Message):
    __slots__ = ("png", "width", "height")
    PNG_FIELD_NUMBER: _ClassVar[int]
    WIDTH_FIELD_NUMBER: _ClassVar[int]
    HEIGHT_FIELD_NUMBER: _ClassVar[int]
    png: bytes
    width: int
    height: int
    def __init__(self, png: _Optional[bytes] = ..., width: _Optional[int] = ..., height: _Optional[int] = ...) -> None: ...

class ListCamerasRequest(_message.Message):
    __slots__ = ()
    def __init__(self) -> None: ...

class ListCamerasResponse(_message.Message):
    __slots__ = ("cameras",)
    CAMERAS_FIELD_NUMBER: _ClassVar[int]
    cameras: _containers.RepeatedCompositeFieldContainer[Camera]
    def __init__(self, cameras: _Optional[_Iterable[_Union[Camera, _Mapping]]] = ...) -> None: ...

class ListPresetsRequest(_message.Message):
    __slots__ = ("camera_id",)
    CAMERA_ID_FIELD_NUMBER: _ClassVar[int]
    camera_id: str
    def __init__(self, camera_id: _Optional[str] = ...) -> None: ...

class ListPresetsResponse(_message.Message):
    __slots__ = ("presets", "camera")
    PRESETS_FIELD_NUMBER: _ClassVar[int]
    CAMERA_FIELD_NUMBER: _ClassVar[int]
    presets: _containers.RepeatedCompositeFieldContainer[Preset]
    camera: Camera
    def __init__(self, presets: _Optional[_Iterable[_Union[Preset, _Mapping]]] = ..., camera: _Optional[_Union[Camera, _Mapping]] = ...) -> None: ...

class ResetPresetRequest(_message.Message):
    __slots__ = ("camera_id", "preset_id")
    CAMERA_ID_FIELD_NUMBER: _ClassVar[int]
    PRESET_ID_FIELD_NUMBER: _ClassVar[int]
    camera_id: str
    preset_id: str
    def __init__(self, camera_id: _Optional[str] = ..., preset_id: _Optional[str] = ...) -> None: ...

class ResetPresetResponse(_message.Message):
    __slots__ = ()
    def __init__(self) -> None: ...

class DeletePresetRequest(_message.Message):
    __slots__ = ("camera_id", "preset_id")
    CAMERA_ID_FIELD_NUMBER: _ClassVar[int]
    PRESET_ID_FIELD_NUMBER: _ClassVar[int]
    camera_id: str
    preset_id: str
    def __init__(self, camera_id: _Optional[str] = ..., preset_id: _Optional[str] = ...) -> None: ...

class DeletePresetResponse(_message.Message):
    __slots__ = ()
    def __init__(self) -> None: ...

class MergePresetsRequest(_message.Message):
    __slots__ = ("camera_id", "preset_id", "duplicate_id")
    CAMERA_ID_FIELD_NUMBER: _ClassVar[int]
    PRESET_ID_FIELD_NUMBER: _ClassVar[int]
    DUPLICATE_ID_FIELD_NUMBER: _ClassVar[int]
    camera_id: str
    preset_id: str
    duplicate_id: str
    def __init__(self, camera_id: _Optional[str] = ..., preset_id: _Optional[str] = ..., duplicate_id: _Optional[str] = ...) -> None: ...

class MergePresetsResponse(_message.Message):
    __slots__ = ("preset",)
    PRESET_FIELD_NUMBER: _ClassVar[int]
    preset: Preset
    def __init__(self, preset: _Optional[_Union[Preset, _Mapping]] = ...) -> None: ...

class ConfigureCameraRequest(_message.Message):
    __slots__ = ("camera_id", "settings", "clear_settings", "screen_masks", "schedule", "expected_version")
    CAMERA_ID_FIELD_NUMBER: _ClassVar[int]
    SETTINGS_FIELD_NUMBER: _ClassVar[int]
    CLEAR_SETTINGS_FIELD_NUMBER: _ClassVar[int]
    SCREEN_MASKS_FIELD_NUMBER: _ClassVar[int]
    SCHEDULE_FIELD_NUMBER: _ClassVar[int]
    EXPECTED_VERSION_FIELD_NUMBER: _ClassVar[int]
    camera_id: str
    settings: Settings
    clear_settings: _containers.RepeatedScalarFieldContainer[str]
    screen_masks: PolygonList
    schedule: Schedule
    expected_version: int
    def __init__(self, camera_id: _Optional[str] = ..., settings: _Optional[_Union[Settings, _Mapping]] = ..., clear_settings: _Optional[_Iterable[str]] = ..., screen_masks: _Optional[_Union[PolygonList, _Mapping]] = ..., schedule: _Optional[_Union[Schedule, _Mapping]] = ..., expected_version: _Optional[int] = ...) -> None: ...

class ConfigureCameraResponse(_message.Message):
    __slots__ = ("camera",)
    CAMERA_FIELD_NUMBER: _ClassVar[int]
    camera: Camera
    def __init__(self, camera: _Optional[_Union[Camera, _Mapping]] = ...) -> None: ...

class DeleteCameraRequest(_message.Message):
    __slots__ = ("camera_id",)
    CAMERA_ID_FIELD_NUMBER: _ClassVar[int]
    camera_id: str
    def __init__(self, camera_id: _Optional[str] = ...) -> None: ...

class DeleteCameraResponse(_message.Message):
    __slots__ = ()
    def __init__(self) -> None: ...

class SetArmedRequest(_message.Message):
    __slots__ = ("camera_id", "armed", "clear", "duration_seconds")
    CAMERA_ID_FIELD_NUMBER: _ClassVar[int]
    ARMED_FIELD_NUMBER: _ClassVar[int]
    CLEAR_FIELD_NUMBER: _ClassVar[int]
    DURATION_SECONDS_FIELD_NUMBER: _ClassVar[int]
    camera_id: str
    armed: bool
    clear: bool
    duration_seconds: float
    def __init__(self, camera_id: _Optional[str] = ..., armed: bool = ..., clear: bool = ..., duration_seconds: _Optional[float] = ...) -> None: ...

class SetArmedResponse(_message.Message):
    __slots__ = ("camera",)
    CAMERA_FIELD_NUMBER: _ClassVar[int]
    camera: Camera
    def __init__(self, camera: _Optional[_Union[Camera, _Mapping]] = ...) -> None: ...

class HoldTourRequest(_message.Message):
    __slots__ = ("camera_id", "duration_seconds")
    CAMERA_ID_FIELD_NUMBER: _ClassVar[int]
    DURATION_SECONDS_FIELD_NUMBER: _ClassVar[int]
    camera_id: str
    duration_seconds: float
    def __init__(self, camera_id: _Optional[str] = ..., duration_seconds: _Optional[float] = ...) -> None: ...

class HoldTourResponse(_message.Message):
    __slots__ = ("camera",)
    CAMERA_FIELD_NUMBER: _ClassVar[int]
    camera: Camera
    def __init__(self, camera: _Optional[_Union[Camera, _Mapping]] = ...) -> None: ...

class Event(_message.Message):
    __slots__ = ("event_id", "kind", "phase", "camera_id", "preset_id", "zone", "time", "frame_id", "capture_time_seconds", "width", "height", "blobs", "end_reason", "detail", "preset_name", "tripwire", "direction", "has_image")
    EVENT_ID_FIELD_NUMBER: _ClassVar[int]
    KIND_FIELD_NUMBER: _ClassVar[int]
    PHASE_FIELD_NUMBER: _ClassVar[int]
    CAMERA_ID_FIELD_NUMBER: _ClassVar[int]
    PRESET_ID_FIELD_NUMBER: _ClassVar[int]
    ZONE_FIELD_NUMBER: _ClassVar[int]
    TIME_FIELD_NUMBER: _ClassVar[int]
    FRAME_ID_FIELD_NUMBER: _ClassVar[int]
    CAPTURE_TIME_SECONDS_FIELD_NUMBER: _ClassVar[int]
    WIDTH_FIELD_NUMBER: _ClassVar[int]
    HEIGHT_FIELD_NUMBER: _ClassVar[int]
    BLOBS_FIELD_NUMBER: _ClassVar[int]
    END_REASON_FIELD_NUMBER: _ClassVar[int]
    DETAIL_FIELD_NUMBER: _ClassVar[int]
    PRESET_NAME_FIELD_NUMBER: _ClassVar[int]
    TRIPWIRE_FIELD_NUMBER: _ClassVar[int]
    DIRECTION_FIELD_NUMBER: _ClassVar[int]
    HAS_IMAGE_FIELD_NUMBER: _ClassVar[int]
    event_id: str
    kind: EventKind
    phase: EventPhase
    camera_id: str
    preset_id: str
    zone: str
    time: _timestamp_pb2.Timestamp
    frame_id: str
    capture_time_seconds: float
    width: int
    height: int
    blobs: _containers.RepeatedCompositeFieldContainer[Blob]
    end_reason: EndReason
    detail: str
    preset_name: str
    tripwire: str
    direction: CrossingDirection
    has_image: bool
    def __init__(self, event_id: _Optional[str] = ..., kind: _Optional[_Union[EventKind, str]] = ..., phase: _Optional[_Union[EventPhase, str]] = ..., camera_id: _Optional[str] = ..., preset_id: _Optional[str] = ..., zone: _Optional[str] = ..., time: _Optional[_Union[_timestamp_pb2.Timestamp, _Mapping]] = ..., frame_id: _Optional[str] = ..., capture_time_seconds: _Optional[float] = ..., width: _Optional[int] = ..., height: _Optional[int] = ..., blobs: _Optional[_Iterable[_Union[Blob, _Mapping]]] = ..., end_reason: _Optional[_Union[EndReason, str]] = ..., detail: _Optional[str] = ..., preset_name: _Optional[str] = ..., tripwire: _Optional[str] = ..., direction: _Optional[_Union[CrossingDirection, str]] = ..., has_image: bool = ...) -> None: ...

class WatchEventsRequest(_message.Message):
    __slots__ = ("camera_id", "cursor", "accepted_kinds", "consumer")
    CAMERA_ID_FIELD_NUMBER: _ClassVar[int]
    CURSOR_FIELD_NUMBER: _ClassVar[int]
    ACCEPTED_KINDS_FIELD_NUMBER: _ClassVar[int]
    CONSUMER_FIELD_NUMBER: _ClassVar[int]
    camera_id: str
    cursor: str
    accepted_kinds: _containers.RepeatedScalarFieldContainer[EventKind]
    consumer: str
    def __init__(self, camera_id: _Optional[str] = ..., cursor: _Optional[str] = ..., accepted_kinds: _Optional[_Iterable[_Union[EventKind, str]]] = ..., consumer: _Optional[str] = ...) -> None: ...

class Heartbeat(_message.Message):
    __slots__ = ()
    def __init__(self) -> None: ...

class EventsMissed(_message.Message):
    __slots__ = ()
    def __init__(self) -> None: ...

class WatchEventsResponse(_message.Message):
    __slots__ = ("cursor", "event", "heartbeat", "missed")
    CURSOR_FIELD_NUMBER: _ClassVar[int]
    EVENT_FIELD_NUMBER: _ClassVar[int]
    HEARTBEAT_FIELD_NUMBER: _ClassVar[int]
    MISSED_FIELD_NUMBER: _ClassVar[int]
    cursor: str
    event: Event
    heartbeat: Heartbeat
    missed: EventsMissed
    def __init__(self, cursor: _Optional[str] = ..., event: _Optional[_Union[Event, _Mapping]] = ..., heartbeat: _Optional[_Union[Heartbeat, _Mapping]] = ..., missed: _Optional[_Union[EventsMissed, _Mapping]] = ...) -> None: ...

class AcknowledgeEventsRequest(_message.Message):
    __slots__ = ("consumer", "cursor")
    CONSUMER_FIELD_NUMBER: _ClassVar[int]
    CURSOR_FIELD_NUMBER: _ClassVar[int]
    consumer: str
    cursor: str
    def __init__(self, consumer: _Optional[str] = ..., cursor: _Optional[str] = ...) -> None: ...

class AcknowledgeEventsResponse(_message.Message):
    __slots__ = ()
    def __init__(self) -> None: ...

class ListEventsRequest(_message.Message):
    __slots__ = ("camera_id", "preset_id", "zone", "kinds", "phases", "since", "until", "page_size", "page_token")
    CAMERA_ID_FIELD_NUMBER: _ClassVar[int]
    PRESET_ID_FIELD_NUMBER: _ClassVar[int]
    ZONE_FIELD_NUMBER: _ClassVar[int]
    KINDS_FIELD_NUMBER: _ClassVar[int]
    PHASES_FIELD_NUMBER: _ClassVar[int]
    SINCE_FIELD_NUMBER: _ClassVar[int]
    UNTIL_FIELD_NUMBER: _ClassVar[int]
    PAGE_SIZE_FIELD_NUMBER: _ClassVar[int]
    PAGE_TOKEN_FIELD_NUMBER: _ClassVar[int]
    camera_id: str
    preset_id: str
    zone: str
    kinds: _containers.RepeatedScalarFieldContainer[EventKind]
    phases: _containers.RepeatedScalarFieldContainer[EventPhase]
    since: _timestamp_pb2.Timestamp
    until: _timestamp_pb2.Timestamp
    page_size: int
    page_token: str
    def __init__(self, camera_id: _Optional[str] = ..., preset_id: _Optional[str] = ..., zone: _Optional[str] = ..., kinds: _Optional[_Iterable[_Union[EventKind, str]]] = ..., phases: _Optional[_Iterable[_Union[EventPhase, str]]] = ..., since: _Optional[_Union[_timestamp_pb2.Timestamp, _Mapping]] = ..., until: _Optional[_Union[_timestamp_pb2.Timestamp, _Mapping]] = ..., page_size: _Optional[int] = ..., page_token: _Optional[str] = ...) -> None: ...

class ListEventsResponse(_message.Message):
    __slots__ = ("events", "next_page_token")
    EVENTS_FIELD_NUMBER: _ClassVar[int]
    NEXT_PAGE_TOKEN_FIELD_NUMBER: _ClassVar[int]
    events: _containers.RepeatedCompositeFieldContainer[Event]
    next_page_token: str
    def __init__(self, events: _Optional[_Iterable[_Union[Event, _Mapping]]] = ..., next_page_token: _Optional[str] = ...) -> None: ...

class GetEventImageRequest(_message.Message):
    __slots__ = ("event_id",)
    EVENT_ID_FIELD_NUMBER: _ClassVar[int]
    event_id: str
    def __init__(self, event_id: _Optional[str] = ...) -> None: ...

class GetEventImageResponse(_message.Message):
    __slots__ = ("jpeg", "width", "height", "blobs", "frame_id", "capture_time_seconds")
    JPEG_FIELD_NUMBER: _ClassVar[int]
    WIDTH_FIELD_NUMBER: _ClassVar[int]
    HEIGHT_FIELD_NUMBER: _ClassVar[int]
    BLOBS_FIELD_NUMBER: _ClassVar[int]
    FRAME_ID_FIELD_NUMBER: _ClassVar[int]
    CAPTURE_TIME_SECONDS_FIELD_NUMBER: _ClassVar[int]
    jpeg: bytes
    width: int
    height: int
    blobs: _containers.RepeatedCompositeFieldContainer[Blob]
    frame_id: str
    capture_time_seconds: float
    def __init__(self, jpeg: _Optional[bytes] = ..., width: _Optional[int] = ..., height: _Optional[int] = ..., blobs: _Optional[_Iterable[_Union[Blob, _Mapping]]] = ..., frame_id: _Optional[str] = ..., capture_time_seconds: _Optional[float] = ...) -> None: ...

class GetLimitsRequest(_message.Message):
    __slots__ = ()
    def __init__(self) -> None: ...

class GetLimitsResponse(_message.Message):
    __slots__ = ("max_cameras", "max_presets", "max_pixels", "max_message_bytes", "default_settings", "memory_budget")
    MAX_CAMERAS_FIELD_NUMBER: _ClassVar[int]
    MAX_PRESETS_FIELD_NUMBER: _ClassVar[int]
    MAX_PIXELS_FIELD_NUMBER: _ClassVar[int]
    MAX_MESSAGE_BYTES_FIELD_NUMBER: _ClassVar[int]
    DEFAULT_SETTINGS_FIELD_NUMBER: _ClassVar[int]
    MEMORY_BUDGET_FIELD_NUMBER: _ClassVar[int]
    max_cameras: int
    max_presets: int
    max_pixels: int
    max_message_bytes: int
    default_settings: Settings
    memory_budget: int
    def __init__(self, max_cameras: _Optional[int] = ..., max_presets: _Optional[int] = ..., max_pixels: _Optional[int] = ..., max_message_bytes: _Optional[int] = ..., default_settings: _Optional[_Union[Settings, _Mapping]] = ..., memory_budget: _Optional[int] = ...) -> None: ...
