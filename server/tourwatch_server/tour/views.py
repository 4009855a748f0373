"""Pure functions that create and merge the view templates of presets."""

from tourwatch_models import FrameImage
from tourwatch_models.geometry import compute_analysis_size
from tourwatch_models.views.template import ViewTemplate
from tourwatch_models.views.thumbnail import Thumbnail
from tourwatch_models.views.thumbnail_kernels import HEIGHT, WIDTH
from tourwatch_server.presets.config import Polygon, PresetConfig
from tourwatch_server.presets.versions import increment_version
from tourwatch_server.tour.zone_transfer import transfer_zones


def create_thumbnail(image: FrameImage, analysis_pixels: int | None, screen_masks: tuple[Polygon, ...]) -> Thumbnail:
    """Downscale ``image`` for view matching. ``analysis_pixels`` is the camera's; None is full resolution."""
    size = compute_analysis_size(image.frame_size, analysis_pixels)
    # The half-size image is cached, and the hybrid model needs it too.
    can_halve = size.width >= 2 * WIDTH and size.height >= 2 * HEIGHT
    return Thumbnail(image.to_half_size_bgr(size) if can_halve else image.to_bgr(size), screen_masks, size)


def create_view(
    config: PresetConfig, old_view: ViewTemplate | None, thumbnail: Thumbnail
) -> tuple[PresetConfig, ViewTemplate]:
    """Return a preset's new view, and its config with the zones transferred from ``old_view``.

    ``thumbnail`` must be of the model's first frame, so that the view and the model have the same coordinates.
    """
    if old_view is None:
        return config, ViewTemplate(thumbnail)
    return increment_version(config, transfer_zones(config, old_view, thumbnail)), old_view.create_replacement(
        thumbnail
    )


def merge_views(target_view: ViewTemplate | None, duplicate_view: ViewTemplate | None) -> ViewTemplate | None:
    """Return a view that matches both, in the coordinates of ``target_view``."""
    if target_view and duplicate_view:
        return target_view.with_alias(duplicate_view)
    return target_view or duplicate_view


def invalidate_zones(config: PresetConfig, view: ViewTemplate | None) -> PresetConfig:
    """Return ``config`` after a pose change: zones on a textureless view cannot be transferred, and are suspended."""
    return config.suspend_zones() if view and view.is_textureless and view.anchors_zones else config
