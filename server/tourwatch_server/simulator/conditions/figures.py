"""People, vehicles and boxes of random size, color and contrast, with their cast shadows."""

from dataclasses import dataclass

import cv2
import numpy as np
from numpy.random import Generator

from tourwatch_models.types import Plane, Size
from tourwatch_server.simulator.conditions.backgrounds import generate_surface
from tourwatch_server.simulator.conditions.canvas import (
    OBJECT_LABEL,
    Canvas,
    Cause,
    Effect,
    blur_plane,
    compute_squared_distance,
    sample_color,
    sample_log_uniform,
)
from tourwatch_server.simulator.conditions.lighting import add_light
from tourwatch_server.simulator.conditions.silhouettes import (
    PART_COUNT,
    Silhouette,
    draw_box,
    draw_person,
    draw_vehicle_front,
    draw_vehicle_side,
)

_MIN_VISIBLE_CONTRAST = 0.12  # log ratio to the ground; a figure without such a part would be mislabelled
_VEHICLES = (draw_vehicle_side, draw_vehicle_front)
_SILHOUETTES = (draw_person, *_VEHICLES, draw_box)
_DAY_PROBABILITIES = (0.56, 0.11, 0.11, 0.22)  # of each silhouette
_LAMP_PROBABILITIES = (0.2, 0.2, 0.6, 0)
_CROWD_PROBABILITIES = (0.85, 0.05, 0.1, 0)


@dataclass
class _Figure:
    seed: int
    draw_silhouette: Silhouette
    side: int  # of its square, in pixels
    position: Plane  # of its feet at ``start_time``, in pixels
    velocity: Plane  # pixels a second
    start_time: float
    end_time: float
    lamp_levels: float  # the glow of a vehicle's lamps; 0 if they are off
    surfaces: Plane | None = None  # parts x side x side x 3, chosen against the ground at first sight

    def draw_on_canvas(self, canvas: Canvas, time: float, shadow: Plane) -> None:
        """``shadow`` holds the shear, the length, the depth and the blur of cast shadows."""
        x, y = (self.position + self.velocity * (time - self.start_time)).astype(int)
        side, (shear, length, depth, softness) = self.side, shadow.tolist()
        margin = int(side * max(0.6 + abs(shear) * bool(depth), 2 * bool(self.lamp_levels)))
        left, top = max(x - margin, 0), max(y - (2 if self.lamp_levels else 1) * side, 0)
        window = np.s_[top : max(y + side, 0), left : max(x + margin, 0)]
        view = Canvas(canvas.image[window], canvas.labels[window], canvas.causes[window])
        if not view.labels.size:
            return
        random = np.random.default_rng(self.seed)
        template = self.draw_silhouette(random, self.seed + 7 * time * bool(self.velocity.any()))
        if self.surfaces is None:
            ground = canvas.image[min(max(y - side // 2, 0), canvas.size.height - 1)]
            self.surfaces = _generate_surfaces(random, side, ground[max(min(x, len(ground) - 1) - 8, 0) :][:17])
        weights = [
            cv2.resize((template == part + 1).astype(np.float32), (side, side), interpolation=cv2.INTER_AREA)
            for part in range(PART_COUNT)
        ]
        layer = np.dstack([np.einsum("pyx,pyxc->yxc", weights, self.surfaces), np.sum(weights, axis=0)])
        offset_x, offset_y = x - left - side / 2, y - top
        if depth:
            cast = cv2.warpAffine(
                layer[..., 3],
                np.array([[1, -shear, offset_x + shear * side], [0, -length, offset_y + length * side - 1]]),
                view.size,
            )
            view.apply_gain(
                1 - np.float32(depth) * np.array([0.9, 1, 1.04], np.float32),
                blur_plane(cast, softness) * (view.labels != OBJECT_LABEL),
            )
        placed = cv2.warpAffine(layer, np.array([[1, 0, offset_x], [0, 1, offset_y - side]]), view.size)
        view.image *= 1 - placed[..., 3:]
        view.image += placed[..., :3]
        view.labels[placed[..., 3] > 0.5] = OBJECT_LABEL
        if self.lamp_levels:
            _add_lamps(view, random, (x - left, y - top), side, self.lamp_levels)
        view.causes[placed[..., 3] > 0.5] = Cause.NONE


def _add_lamps(view: Canvas, random: Generator, position: tuple[int, int], side: int, levels: float) -> None:
    """Two lamps with their halos, their glare, and the pool of light on the road."""
    (x, y), color, spacing = position, sample_color(random, 1, 0.2), random.uniform(0.1, 0.35) * side
    lamps = (compute_squared_distance(view.size, x + sign * spacing, y - 0.25 * side) for sign in (-1, 1))
    glow = sum(np.float32(levels) / (1 + squared / np.float32((0.07 * side) ** 2)) ** 1.3 for squared in lamps)
    pool = compute_squared_distance(view.size, x + random.normal(0, 0.5 * side), y + 0.3 * side, 2)
    reflection = np.exp(-pool / np.float32((0.3 * side) ** 2)) * np.float32(random.uniform(0, 1.2))
    spread = compute_squared_distance(view.size, x, y - 0.25 * side) / np.float32(
        (random.uniform(0.3, 0.7) * side) ** 2
    )
    glare = np.exp(-np.sqrt(spread + 0.3) * 2) * np.float32(levels * random.uniform(0, 0.6) * random.integers(2))
    add_light(view, color, reflection, np.asarray(glow) + glare)


def _generate_surfaces(random: Generator, side: int, ground: Plane) -> Plane:
    """``ground`` has samples of the BGR behind the figure. Figures are camouflaged against it, vivid, or ordinary."""
    mean, is_coarse = ground.mean(axis=0) + 2, ground.std(axis=0).mean() > 0.22 * ground.mean() + 5
    if is_coarse and random.random() < 0.2:  # visible only because it hides the texture
        return np.tile(mean, (PART_COUNT, side, side, 1))
    style, colors = random.choice(["camouflaged", "vivid", "ordinary"], p=(0.42, 0.13, 0.45)), []
    direction, saturation = random.choice([-1, -1, 1]), float(random.choice([0.01, 0.05, 0.15, 0.4]))
    for _ in range(PART_COUNT):
        if style == "camouflaged":
            ratio = np.exp(direction * random.uniform(2 * _MIN_VISIBLE_CONTRAST, 0.8))
            colors.append(mean * sample_color(random, ratio, min(saturation, 0.05)))
        elif style == "vivid":
            colors.append((255 * random.beta(0.35, 0.35, 3)).astype(np.float32))
        else:
            level = min(sample_log_uniform(random, 0.12, 2.2) * (float(mean.mean()) + 25), 250.0)
            is_hidden = abs(np.log(level / mean.mean())) < _MIN_VISIBLE_CONTRAST
            colors.append(sample_color(random, level / 2 if is_hidden else level, saturation))
    if random.random() < 0.3:
        colors = [colors[0]] * PART_COUNT
    if random.random() < 0.3:
        return np.tile(np.array(colors, np.float32)[:, None, None], (1, side, side, 1))
    return np.stack([generate_surface(random, Size(side, side), color) for color in colors])


def create_figures(
    random: Generator, size: Size, duration: float, frame_interval: float, *, is_crowded: bool
) -> Effect:
    """Figures that cross, stop or leave during ``duration`` seconds. Some are there from the start, to leave ghosts.

    ``is_crowded`` gives many distant people, who are the hardest to tell from weather.
    """
    figures, typical_side = [], sample_log_uniform(random, *((20, 42) if is_crowded else (13, 0.4 * size.height)))
    frame_count, lamp_levels = (
        duration / frame_interval,
        sample_log_uniform(random, 80, 1500) * (random.random() < 0.25),
    )
    shear = random.uniform(-1.7, 1.7) * random.choice([1, 1, 1, 2])
    density = (12 if is_crowded else np.clip(70 / typical_side, 1, 3)) * random.uniform(0.4, 1)  # figures each visit
    for index in range(int(density * (9 if frame_interval < 1 else frame_count)) + 1):
        scale = np.exp(random.normal(0, 0.45)) * (4 if random.random() < 0.07 and not is_crowded else 1)
        side = int(np.clip(typical_side * scale, 8, 1.4 * size.height))
        start_time = -frame_interval / 2 if index < 4 and random.random() < 0.55 else random.uniform(0, duration)
        is_moving = frame_interval < 1 and random.random() < 0.7
        velocity = random.normal(0, (1, 0.25)) * side * is_moving
        if frame_interval < 1:
            lifetime = duration if is_moving else random.uniform(0.1, 0.7) * duration
        else:
            lifetime = frame_interval * (1 if is_crowded else random.choice([1, 1, 1, 2, 4]))
        position = random.uniform((0, 0.25 * side), (size.width, size.height + 0.6 * side))
        if random.random() < 0.12:  # out of view, but for its shadow
            position[0] = -0.55 * side if shear > 0 else size.width + 0.55 * side
        probabilities = (
            _CROWD_PROBABILITIES if is_crowded else _LAMP_PROBABILITIES if lamp_levels else _DAY_PROBABILITIES
        )
        draw_silhouette = _SILHOUETTES[random.choice(len(_SILHOUETTES), p=probabilities)]
        figures.append(
            _Figure(
                int(random.integers(2**31)),
                draw_silhouette,
                side,
                position,
                velocity,
                start_time,
                start_time + lifetime,
                lamp_levels * (draw_silhouette in _VEHICLES),
            )
        )
    depth = random.uniform(0.1, 0.72) * (random.random() < 0.6)
    shadow = np.array(
        [
            shear,
            random.choice([-1, 1]) * random.uniform(0.08, 0.5),
            depth,
            sample_log_uniform(random, 0.5, 4),
        ],
        np.float32,
    )

    def apply(canvas: Canvas, time: float) -> None:
        for figure in figures:
            if figure.start_time <= time < figure.end_time:
                figure.draw_on_canvas(canvas, time, shadow)

    return apply
