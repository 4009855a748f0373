"""View recognition, camera motion detection and frame quality checks, all computed on a thumbnail of each frame."""

import numpy as np

from tourwatch_models.views.blocks import TextureComparison
from tourwatch_models.views.camera_motion import CameraMotionDetector
from tourwatch_models.views.frame_quality import detect_corruption
from tourwatch_models.views.obstruction import find_smooth_blocks
from tourwatch_models.views.template import ViewTemplate
from tourwatch_models.views.thumbnail import Thumbnail, compute_mean_difference


def warm_up() -> None:
    """Compile this package's kernels, or load them from the cache."""
    detector = CameraMotionDetector()
    for timestamp, image in enumerate(np.random.default_rng(0).integers(0, 255, (2, 96, 128, 3), np.uint8)):
        thumbnail = Thumbnail(image)
        detector.update_state(thumbnail, timestamp)
        detect_corruption(thumbnail, ViewTemplate(thumbnail))
        thumbnail.is_identical(thumbnail)
        compute_mean_difference(thumbnail.grey, thumbnail.grey)
        comparison = TextureComparison(thumbnail.texture, thumbnail.texture)
        comparison.find_uncorrelated_blocks(find_smooth_blocks(thumbnail, None))
