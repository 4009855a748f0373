"""Registration of a frame with a background, for a camera that returns to a view with a small offset.

registrar = ImageRegistrar(background)
result = registrar.register(frame)  # or registrar.register_incremental(frame, previous) during a dwell
if isinstance(result, Registration):
    aligned, visible_mask = warp_to_model(frame, result), compute_visible_mask(result, size)
"""

from tourwatch_models.registration.registrar import ImageRegistrar, RegistrationFailure
from tourwatch_models.registration.warping import compute_visible_mask, warp_to_frame, warp_to_model

__all__ = ["ImageRegistrar", "RegistrationFailure", "compute_visible_mask", "warp_to_frame", "warp_to_model"]
