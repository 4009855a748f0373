"""Background subtraction for one camera view. Start with ``create_subtractor``."""

from tourwatch_models.geometry import Registration
from tourwatch_models.image.frame_image import FrameImage, PixelFormat
from tourwatch_models.masks.blobs import Blob, Box
from tourwatch_models.regions import Regions
from tourwatch_models.result import Result, Status
from tourwatch_models.settings import Algorithm, ModelSettings
from tourwatch_models.subtractor import Subtractor, create_subtractor
from tourwatch_models.warmup import warm_up

__all__ = [
    "Algorithm",
    "Blob",
    "Box",
    "FrameImage",
    "ModelSettings",
    "PixelFormat",
    "Regions",
    "Registration",
    "Result",
    "Status",
    "Subtractor",
    "create_subtractor",
    "warm_up",
]
