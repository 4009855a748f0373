"""Labelled sequences with a random combination of conditions, over a generated background or over footage."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import cv2
import numpy as np
from numpy.random import Generator

from tourwatch_models.types import Image, Mask, Size
from tourwatch_server.simulator.conditions import backgrounds, lighting, sensor, weather, windows
from tourwatch_server.simulator.conditions.canvas import Canvas, Effect, EffectFactory
from tourwatch_server.simulator.conditions.figures import create_figures

_SIZE = Size(320, 240)
_VISIT_SECONDS = 30.0

# Each effect with its probability, in the order in which they are applied: behind the figures, then in front.
_SCENERY: dict[EffectFactory, float] = {
    backgrounds.create_clouds: 0.25,
    backgrounds.create_water: 0.15,
    windows.create_windows: 0.15,
    backgrounds.create_branches: 0.22,
    backgrounds.create_swaying_region: 0.15,
}
_ATMOSPHERE: dict[EffectFactory, float] = {
    lighting.create_cloud_shadows: 0.3,
    lighting.create_sun_patches: 0.27,
    lighting.create_sun_shading: 0.2,
    lighting.create_floodlights: 0.08,
    weather.create_fog: 0.25,
}
_NEAR_CAMERA: dict[EffectFactory, float] = {
    lighting.create_headlights: 0.15,
    lighting.create_beacon: 0.13,
    weather.create_rain: 0.15,
    weather.create_snow: 0.06,
    weather.create_droplets: 0.12,
}
# Crowded sequences also have the weather that is most easily mistaken for a person.
_CROWDED_SCENERY = _SCENERY | {backgrounds.create_cumulus: 0.5}
_CROWDED_NEAR_CAMERA = _NEAR_CAMERA | {weather.create_near_drops: 0.35, weather.create_droplets: 0.25}
_NIGHT_PROBABILITY = 0.3
_FOOTAGE_FACTOR = 0.6  # on those probabilities, since footage has disturbances of its own


class LabeledFrame(NamedTuple):
    image: Image
    time: float  # seconds
    labels: Mask | None  # CDnet labels
    causes: Mask | None = None  # ``Cause`` values


def generate_sequence(
    random: Generator, frame_count: int, still: Image | None = None, *, is_crowded: bool = False
) -> Iterator[LabeledFrame]:
    """A tour or a stream at 320x240, over a random part of ``still`` (BGR) or over a generated background."""
    background = backgrounds.generate_background(random, _SIZE) if still is None else _crop_still(random, still)
    interval = _VISIT_SECONDS if is_crowded else float(random.choice([0.1, 0.3, _VISIT_SECONDS, _VISIT_SECONDS]))
    effects = _choose_effects(random, _SIZE, interval, frame_count, 1, is_crowded=is_crowded)
    if interval == _VISIT_SECONDS or random.random() < 0.2:
        effects.insert(-1, sensor.create_pose_error(random, _SIZE, 2.5 if interval == _VISIT_SECONDS else 0.7))
    for index in range(frame_count):
        yield _render_frame(Canvas.from_image(background), effects, index * interval, index * interval)


def augment_footage(random: Generator, frames: Sequence[LabeledFrame]) -> Iterator[LabeledFrame]:
    """Labelled ``frames`` with more figures and conditions. Their times are kept."""
    interval = min(frames[1].time - frames[0].time, _VISIT_SECONDS)
    effects = _choose_effects(
        random, Size(*frames[0].image.shape[1::-1]), interval, len(frames), _FOOTAGE_FACTOR, is_crowded=False
    )
    for index, frame in enumerate(frames):
        yield _render_frame(Canvas.from_image(frame.image, frame.labels), effects, index * interval, frame.time)


def _crop_still(random: Generator, still: Image) -> Image:
    height, width = (np.array(still.shape[:2]) * random.uniform(0.6, 1)).astype(int)
    top, left = random.integers(0, (still.shape[0] - height + 1, still.shape[1] - width + 1))
    return cv2.resize(still[top : top + height, left : left + width], _SIZE, interpolation=cv2.INTER_AREA)


def _choose_effects(
    random: Generator, size: Size, interval: float, frame_count: int, factor: float, *, is_crowded: bool
) -> list[Effect]:
    def choose_effects(table: dict[EffectFactory, float], factor: float) -> list[Effect]:
        return [create(random, size) for create, probability in table.items() if random.random() < probability * factor]

    scenery, near_camera = (_CROWDED_SCENERY, _CROWDED_NEAR_CAMERA) if is_crowded else (_SCENERY, _NEAR_CAMERA)
    night = choose_effects({sensor.create_night: _NIGHT_PROBABILITY}, factor)
    return [
        *choose_effects(scenery, factor == 1),  # it would not follow the pose error that footage already has
        create_figures(random, size, frame_count * interval, interval, is_crowded=is_crowded),
        *choose_effects(_ATMOSPHERE, factor),
        *night,
        *choose_effects(near_camera, factor),
        *choose_effects({lighting.create_hunting_exposure: 0.8 if interval >= 1 else 0.25}, factor),
        sensor.create_sensor(random, size, (7 if night else 3) * factor),
    ]


def _render_frame(canvas: Canvas, effects: list[Effect], effect_time: float, time: float) -> LabeledFrame:
    for apply_effect in effects:
        apply_effect(canvas, effect_time)
    return LabeledFrame(canvas.to_image(), time, canvas.labels, canvas.causes)
