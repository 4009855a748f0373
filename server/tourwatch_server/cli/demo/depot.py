"""The demo's second camera: tracks, a tripwire, left and removed objects, schedules, disarming and a hold."""

import itertools
from collections.abc import Iterator
from datetime import UTC, datetime

import cv2
import numpy as np

from tourwatch import Client, Event, EventPhase, Period, Schedule, Tripwire, Verdict, Weekday, Zone
from tourwatch_models.types import Image
from tourwatch_server.cli.run.output_directory import OutputDirectory
from tourwatch_server.cli.run.overlay import OverlayRenderer
from tourwatch_server.cli.run.session import CameraSession
from tourwatch_server.cli.run.setup import PresetSetup, Setup
from tourwatch_server.simulator import SimulatedFrame, Street, Tour, VirtualCamera, create_street_presets
from tourwatch_server.video.writer import VideoWriter

DEPOT_CAMERA_ID = "depot"

_PRESET_NAMES = {"gate": "Gate", "yard": "Yard"}
_ENTRANCE = [(0.0, 0.5), (1.0, 0.5), (1.0, 1.0), (0.0, 1.0)]
_DOCK = [(0.7, 0.6), (0.97, 0.6), (0.97, 0.95), (0.7, 0.95)]
_FRAME_SIZE = (480, 360)
_FPS, _DWELL_FRAMES, _GAP_SECONDS = 5, 20, 11.0  # a round takes 30 s
_ROUND_COUNT = 8  # of the script, which then repeats without the removal
_BANNER_FRAMES = 6
_DISARMED_SECONDS = 600
_HOLD_SECONDS = 150  # longer than the three rounds after which a skipped preset is lost
_TEXT_COLOR, _ALARM_COLOR = (255, 255, 255), (0, 0, 220)  # BGR


def create_depot_setup() -> Setup:
    """Schedules follow the server's clock, so they are relative to now: "entrance" is armed, and "dock" is not."""
    hour = datetime.now(UTC).hour
    start, end = (f"{(hour + offset) % 24:02}:00" for offset in (0, 12))
    entrance = Zone("entrance", _ENTRANCE, anchor="foot", schedule=Schedule("UTC", [Period(list(Weekday), start, end)]))
    dock = Zone("dock", _DOCK, schedule=Schedule("UTC", [Period(list(Weekday), end, start)]))
    zones, tripwires = {"gate": [entrance, dock]}, {"gate": [Tripwire("fence", [(0.5, 1.0), (0.5, 0.45)])]}
    return Setup(
        presets=[
            PresetSetup(id=key, name=name, zones=zones.get(key), tripwires=tripwires.get(key))
            for key, name in _PRESET_NAMES.items()
        ]
    )


def render_depot_frames(seed: int) -> Iterator[SimulatedFrame]:
    """Yields the dwell frames of the depot's tour indefinitely. ``seed`` determines the street and the lighting."""
    camera = VirtualCamera(Street(seed + 1), _FRAME_SIZE)
    gate, yard = create_street_presets(2).values()
    tour = Tour(camera, {"gate": gate, "yard": yard}, _DWELL_FRAMES, 0, _FPS, _GAP_SECONDS, seed=seed)
    camera.add_stationary_actor("crate", yard, (0.75, 0.85), end=6 * tour.round_seconds, height=0.13)
    for round_index in itertools.count():
        time, step = round_index * tour.round_seconds, round_index % _ROUND_COUNT
        camera.actors = [actor for actor in camera.actors if actor.path[-1, 0] >= time]
        if step % 2 and step > 1:  # the second person arrives while the event of the first is open
            camera.add_actor("person", gate, [(time, 0.3, 0.75), (time + 5, 0.95, 0.75)])
            camera.add_actor("person", gate, [(time + 0.6, 1.03, 0.9), (time + 5, 0.15, 0.9)])
        if step == 2:
            camera.add_stationary_actor("crate", yard, (0.3, 0.8), time, time + 5 * tour.round_seconds)
            camera.add_stationary_actor("person", gate, (0.12, 0.6), time, time + 4.5 * tour.round_seconds)
        yield from tour.render_visit(2 * round_index)
        yield from tour.render_visit(2 * round_index + 1)


def record_depot_tour(client: Client, output_directory: OutputDirectory, seed: int) -> str:
    """Writes ``demo-depot.mp4``, and each event's stored image to ``alarms/``. Returns one line of text per event.

    The camera is disarmed for the last round, after which the tour is held.
    """
    setup, banner, banner_end = create_depot_setup(), "", 0
    renderer, lines = OverlayRenderer(setup), list[str]()
    round_frame_count = len(_PRESET_NAMES) * _DWELL_FRAMES
    frames, disarmed_index = render_depot_frames(seed), (_ROUND_COUNT - 1) * round_frame_count
    with (
        CameraSession(client, DEPOT_CAMERA_ID) as session,
        VideoWriter(output_directory.register_file("demo-depot.mp4")) as video,
    ):
        setup.configure_camera(client, DEPOT_CAMERA_ID)
        lines += _describe_schedules(client)
        for index, frame in enumerate(itertools.islice(frames, _ROUND_COUNT * round_frame_count)):
            if index == disarmed_index:
                client.set_armed(DEPOT_CAMERA_ID, False, duration_seconds=_DISARMED_SECONDS)
                banner, banner_end = "disarmed: objects are tracked, and raise no events", index + round_frame_count
                lines.append(f"{frame.time:6.1f} s  {banner}")
            verdict = client.submit_frame(
                DEPOT_CAMERA_ID, frame.image, preset=frame.preset, timestamp=frame.time, with_mask=True
            )
            for event in session.read_events():
                if isinstance(event, Event) and event.phase is not EventPhase.ENDED:
                    banner, banner_end = _describe_event(event), index + _BANNER_FRAMES
                    lines.append(f"{frame.time:6.1f} s  {event.preset_name}  {banner}")
            image = renderer.draw_verdict(frame.image, verdict, f"{frame.time:.0f} s  |  ").to_bgr()
            _draw_labels(image, verdict, banner if index < banner_end else "")
            video.write_frame(image, index / _FPS)
        lines.append(_hold_tour(client, list(itertools.islice(frames, _DWELL_FRAMES))))
        _write_alarm_images(client, output_directory)
    return "\n".join(lines)


def _describe_schedules(client: Client) -> list[str]:
    return [
        f"{0:6.1f} s  {preset.name}  {zone.name} is scheduled daily from {period.start} to {period.end} "
        f"{zone.schedule.time_zone}, so it is {'armed' if zone.armed else 'not armed'} now"
        for preset in client.list_presets(DEPOT_CAMERA_ID)
        for zone in preset.zones
        if zone.schedule
        for period in zone.schedule.periods
    ]


def _hold_tour(client: Client, visit: list[SimulatedFrame]) -> str:
    """Announces a hold, repeats the frames of ``visit`` for its duration, and describes the presets' states."""
    start_time = visit[0].time
    client.hold_tour(DEPOT_CAMERA_ID, _HOLD_SECONDS)
    for seconds, frame in zip(range(_HOLD_SECONDS - 1), itertools.cycle(visit), strict=False):
        client.submit_frame(DEPOT_CAMERA_ID, frame.image, preset=frame.preset, timestamp=start_time + seconds)
    presets = client.list_presets(DEPOT_CAMERA_ID)
    states = ", ".join(f"{preset.name} is {preset.health.state}" for preset in presets if preset.health)
    return f"{start_time:6.1f} s  the tour is held for {_HOLD_SECONDS} s: {states}"


def _write_alarm_images(client: Client, output_directory: OutputDirectory) -> None:
    """Writes the best frame of each event in the history, oldest first, with its boxes drawn."""
    events = client.list_events(DEPOT_CAMERA_ID, phases=[EventPhase.STARTED, EventPhase.HAPPENED])
    for number, event in enumerate((event for event in reversed(events) if event.has_image), 1):
        frame = client.get_event_frame(event.id)
        image = cv2.imdecode(np.frombuffer(frame.jpeg, np.uint8), cv2.IMREAD_COLOR)
        assert image is not None
        for blob in frame.blobs:
            cv2.rectangle(image, tuple(blob.box), _ALARM_COLOR, 2)
        jpeg = cv2.imencode(".jpg", image)[1].tobytes()
        output_directory.write_file(f"alarms/{number:02}-{event.kind.value}.jpg", jpeg)


def _describe_event(event: Event) -> str:
    details = [event.tripwire, event.direction.value] if event.tripwire and event.direction else []
    details += [event.zone] if event.zone else []
    details += dict.fromkeys(f"track {blob.track_id}" for blob in event.blobs if blob.track_id)
    return event.kind.value + (f" ({', '.join(details)})" if details else "")


def _draw_labels(image: Image, verdict: Verdict, banner: str) -> None:
    """Draws each blob's track id above it, and ``banner``, unless it is empty, along the bottom edge."""
    font, (height, width) = cv2.FONT_HERSHEY_SIMPLEX, image.shape[:2]
    for blob in verdict.blobs:
        cv2.putText(image, str(blob.track_id), (blob.box.x, blob.box.y - 4), font, 0.55, _TEXT_COLOR, 2, cv2.LINE_AA)
    if banner:
        cv2.rectangle(image, (0, height - 24), (width, height), _ALARM_COLOR, cv2.FILLED)
        cv2.putText(image, banner, (8, height - 7), font, 0.5, _TEXT_COLOR, 1, cv2.LINE_AA)
