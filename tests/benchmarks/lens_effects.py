"""Random lens faults, and healthy conditions that resemble them.

Each factory takes a random generator and returns a description and an effect. The effect maps a float32 BGR image of
``SIZE`` and a progress from 0 to 1 to a new image.
"""

import cv2
import numpy as np

SIZE = WIDTH, HEIGHT = 320, 240
_X, _Y = np.meshgrid(np.linspace(-1, 1, WIDTH, dtype=np.float32), np.linspace(-1, 1, HEIGHT, dtype=np.float32))
_COVER_LEVELS = {"dark": (5, 40), "bright": (200, 250), "grey": (70, 170), "textured": (60, 190)}


def blend_images(image, layer, alpha):
    return cv2.blendLinear(image, layer, 1 - alpha, alpha)


def generate_texture(rng, sigma_pixels):
    """Return smoothed noise with a standard deviation of 1."""
    texture = cv2.GaussianBlur(rng.standard_normal((HEIGHT, WIDTH), np.float32), (0, 0), sigma_pixels)
    return (texture - texture.mean()) / texture.std()


def create_cover(rng, surface):
    """A cover grows from a side, a corner or a point. It is next to the lens, so its own texture is out of focus."""
    fraction, edge_pixels = rng.uniform(0.25, 0.85), rng.choice([1, 8, 25, 50])
    position, angle = rng.choice(["side", "corner", "disc"]), rng.integers(4) * np.pi / 2
    if position == "disc":
        distance = np.hypot(_X - rng.uniform(-0.6, 0.6), (_Y - rng.uniform(-0.6, 0.6)) * HEIGHT / WIDTH)
    else:
        angle += rng.uniform(-0.15, 0.15) + (np.pi / 4 if position == "corner" else 0)
        distance = np.cos(angle) * _X + np.sin(angle) * _Y
    distance = (distance * WIDTH / 2).astype(np.float32)
    start, end = float(distance.min() - edge_pixels), float(np.quantile(distance, fraction))
    shading = rng.uniform(0, 10) * _X + rng.uniform(-10, 10) * _Y
    if surface == "textured":
        shading += rng.uniform(8, 25) * generate_texture(rng, rng.uniform(0.015, 0.04) * WIDTH)
    level = rng.uniform(*_COVER_LEVELS[surface])
    layer = ((level + shading)[..., None] * rng.uniform(0.9, 1.1, 3)).astype(np.float32)
    exposure_change = 0.3 * fraction * (128 - level) / 128  # the response of automatic exposure

    def apply_cover(image, progress):  # fraction of the image is opaque, and the soft edge lies beyond it
        alpha = (1 + (start + (end - start) * progress - distance) / float(edge_pixels)).clip(0, 1)
        return blend_images(image, layer, alpha) * (1 + exposure_change * progress)

    return f"{fraction:.0%} {position}, edge of {edge_pixels} px", apply_cover


def create_defocus(rng):
    fraction = np.exp(rng.uniform(np.log(0.01), np.log(0.04)))
    return f"sigma {fraction:.1%}", lambda image, progress: cv2.GaussianBlur(
        image, (0, 0), max(fraction * WIDTH * progress, 0.01)
    )


def create_fade(rng, levels):
    level = rng.uniform(*levels)
    return f"to {level:.0f}", lambda image, progress: image * (1 - progress) + level * progress


def create_dusk(rng):
    """The light falls, except near a lamp in half of the cases."""
    gain, has_lamp = rng.uniform(0.1, 0.3), rng.random() < 0.5
    lamp = has_lamp * np.exp(-4 * ((_X - rng.uniform(-1, 1)) ** 2 + (_Y - rng.uniform(-1, 1)) ** 2))
    loss = cv2.cvtColor(((1 - gain) * (1 - lamp)).astype(np.float32), cv2.COLOR_GRAY2BGR)
    return f"gain {gain:.2f}{', lamp' * has_lamp}", lambda image, progress: image * (1 - progress * loss)


def create_fog(rng):
    """Fog is denser towards the top of the image, which is further away."""
    transmission, airlight = rng.uniform(0.15, 0.4), np.full((HEIGHT, WIDTH, 3), rng.uniform(120, 210), np.float32)
    alpha = (1 - transmission ** (1 - rng.uniform(0, 0.4) * _Y)).astype(np.float32)
    return f"transmission {transmission:.2f}", lambda image, progress: blend_images(image, airlight, progress * alpha)


def create_night(rng):
    """A dim monochrome image with the noise of a high gain."""
    gain, noise_levels = rng.uniform(0.2, 0.5), rng.uniform(5, 12)

    def apply_night(image, progress):
        grey = gain * cv2.cvtColor(image, cv2.COLOR_BGR2GRAY) + 12
        grey += noise_levels * rng.standard_normal(grey.shape, np.float32)
        return image * (1 - progress) + progress * cv2.cvtColor(grey, cv2.COLOR_GRAY2BGR)

    return f"gain {gain:.2f}, noise {noise_levels:.0f}", apply_night


def create_snow(rng):
    flake_count, haze = rng.integers(100, 600), rng.uniform(0.1, 0.6)
    white = np.full((HEIGHT, WIDTH, 3), 235, np.float32)

    def apply_snow(image, progress):
        alpha = np.full((HEIGHT, WIDTH), haze * progress, np.float32)
        for x, y, radius in rng.integers((0, 0, 1), (WIDTH, HEIGHT, 4), (int(flake_count * progress), 3)).tolist():
            cv2.circle(alpha, (x, y), radius, 0.9, cv2.FILLED)
        return blend_images(image, white, cv2.blur(alpha, (3, 3)))

    return f"{flake_count} flakes, haze {haze:.2f}", apply_snow


def create_plain_lorry(rng):
    """A box lorry without lettering enters from the left and parks. Its side is as smooth as a cover."""
    width, height = int(rng.uniform(0.5, 0.7) * WIDTH), int(rng.uniform(0.3, 0.5) * HEIGHT)
    bottom, radius, level = int(rng.uniform(0.65, 0.8) * HEIGHT), height // 5, rng.choice([40, 130, 230])

    def draw_lorry(image, progress):
        right = int(progress * (width + 0.05 * WIDTH + height) - height)
        cab_left, cab_top, cab_right = right + 4, bottom - height * 3 // 4, right + height * 2 // 3
        image = cv2.rectangle(image.copy(), (right - width, bottom - height), (right, bottom), [float(level)] * 3, -1)
        cv2.rectangle(image, (right - width, bottom), (cab_right, bottom + radius // 2), (30, 30, 30), -1)
        cv2.rectangle(image, (cab_left, cab_top), (cab_right, bottom), (50, 50, 190), -1)
        cv2.rectangle(image, (cab_left + 8, cab_top + 6), (cab_right - 6, cab_top + height // 3), (70, 55, 40), -1)
        for x in (right - width + 2 * radius, right - width + 9 * radius // 2, cab_right - 2 * radius):
            cv2.circle(image, (x, bottom + radius), radius, (20, 20, 20), -1)
            cv2.circle(image, (x, bottom + radius), radius // 2, (170, 170, 170), -1)
        return image

    return f"side of {width * height / (WIDTH * HEIGHT):.0%}", draw_lorry
