"""Metrics that are computed at scrape time. They add no cost per frame, and are removed with their camera."""

from collections.abc import Iterator, Sequence

from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from tourwatch_models import Status
from tourwatch_server.cameras.camera import Camera
from tourwatch_server.service import Service


class ServiceCollector(Collector):
    """Runs outside the cameras' queues, so it copies each collection before iterating over it."""

    def __init__(self, service: Service) -> None:
        self._service = service

    def collect(self) -> Iterator[Metric]:
        scheduler = self._service.scheduler
        now = self._service.context.clock.wall()
        yield GaugeMetricFamily("tourwatch_queued_frames", "Frames queued or in progress.", scheduler.queued_frames)
        yield GaugeMetricFamily("tourwatch_queued_bytes", "The size of those frames.", scheduler.queued_bytes)
        for families in zip(*self._service.registry.map_cameras(_collect_process_metrics, now), strict=True):
            yield _merge_families(families)


def _collect_process_metrics(cameras: Sequence[Camera], now: float) -> list[Metric]:
    return [
        *_collect_camera_metrics(cameras, now),
        *_collect_preset_metrics(cameras, now),
        *_collect_health_metrics(cameras),
    ]


def _merge_families(families: Sequence[Metric]) -> Metric:
    """Combine one metric of all processes. A sample without labels is a total, and any other belongs to one camera."""
    merged, samples = families[0], [sample for family in families for sample in family.samples]
    is_total = bool(samples) and not samples[0].labels
    merged.samples = [samples[0]._replace(value=sum(sample.value for sample in samples))] if is_total else samples
    return merged


def _collect_camera_metrics(cameras: Sequence[Camera], now: float) -> Iterator[Metric]:
    frames = CounterMetricFamily("tourwatch_frames", "Accepted frames.", labels=["camera", "status"])
    open_events = GaugeMetricFamily("tourwatch_open_events", "Events that are open.", labels=["camera", "kind"])
    foreground, quality, frame_age = (
        GaugeMetricFamily(name, description, labels=["camera"])
        for name, description in (
            ("tourwatch_foreground_share", "The foreground fraction of the latest frame, if its status is OK: 0 to 1."),
            ("tourwatch_registration_quality", "The quality of the latest frame's registration, if any: 0 to 1."),
            ("tourwatch_camera_frame_age_seconds", "Time since the camera's last frame."),
        )
    )
    for camera in cameras:
        for status, count in camera.frame_counts.copy().items():
            frames.add_metric([camera.id, status], count)
        for kind, count in camera.events.count_open_events().items():
            open_events.add_metric([camera.id, kind.name.lower()], count)
        latest_frame = camera.latest_frame
        if latest_frame.status is Status.OK:
            foreground.add_metric([camera.id], latest_frame.foreground_share)
        if latest_frame.registration_quality is not None:
            quality.add_metric([camera.id], latest_frame.registration_quality)
        if camera.last_frame_time is not None:
            frame_age.add_metric([camera.id], now - camera.last_frame_time)
    yield GaugeMetricFamily("tourwatch_cameras", "Cameras on this server.", len(cameras))
    yield from (frames, foreground, quality, frame_age, open_events)


def _collect_preset_metrics(cameras: Sequence[Camera], now: float) -> Iterator[Metric]:
    frame_age = GaugeMetricFamily(
        "tourwatch_preset_frame_age_seconds", "Time since the preset's last frame.", labels=["camera", "preset"]
    )
    model_bytes = []
    for camera in cameras:
        for preset in list(camera.presets.values()):
            model_bytes.append(preset.model.memory_bytes)
            if preset.last_frame_time is not None:
                frame_age.add_metric([camera.id, preset.id], now - preset.last_frame_time)
    yield GaugeMetricFamily("tourwatch_presets", "Presets on this server.", len(model_bytes))
    yield GaugeMetricFamily("tourwatch_models", "Models in memory.", sum(map(bool, model_bytes)))
    yield GaugeMetricFamily("tourwatch_model_bytes", "The memory of those models.", sum(model_bytes))
    yield frame_age


def _collect_health_metrics(cameras: Sequence[Camera]) -> Iterator[Metric]:
    camera_health = GaugeMetricFamily(
        "tourwatch_camera_health", "1 for the camera's current health state.", labels=["camera", "state"]
    )
    preset_health = GaugeMetricFamily(
        "tourwatch_preset_health", "1 for the preset's current health state.", labels=["camera", "preset", "state"]
    )
    armed = GaugeMetricFamily("tourwatch_camera_armed", "1 while the camera is armed, else 0.", labels=["camera"])
    for camera in cameras:
        camera_health.add_metric([camera.id, camera.health.camera_health.state], 1)
        armed.add_metric([camera.id], camera.arming.is_camera_armed())
        for preset_id in list(camera.presets):
            preset_health.add_metric([camera.id, preset_id, camera.health.get_preset_health(preset_id).state], 1)
    yield from (camera_health, preset_health, armed)
