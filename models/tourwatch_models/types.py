"""Array aliases and the image size type.

There are two coordinate systems, both with x to the right and y down: the *frame* as it was submitted, and the
*model*, in which the background is stored. A transform's name gives its direction, as in ``frame_to_model``.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

type BoolArray = NDArray[np.bool_]
type UInt8Array = NDArray[np.uint8]
type UInt16Array = NDArray[np.uint16]
type UInt32Array = NDArray[np.uint32]
type UInt64Array = NDArray[np.uint64]
type Int32Array = NDArray[np.int32]
type Int64Array = NDArray[np.int64]
type Float32Array = NDArray[np.float32]
type Float64Array = NDArray[np.float64]

type Image = NDArray[Any]
"""uint8: height x width x 3 in BGR order, or height x width for grey."""

type Mask = NDArray[Any]
"""uint8, height x width: 255 for true, 0 for false."""

type Plane = NDArray[Any]
"""One value per pixel, of any dtype."""

type Homography = Float64Array
"""3 x 3, acting on the column vector (x, y, 1)."""

type State = dict[str, NDArray[Any]]
"""A model's learnt state, as named numeric arrays."""


class Size(NamedTuple):
    """An image size in pixels, in OpenCV's argument order."""

    width: int
    height: int

    @property
    def pixel_count(self) -> int:
        return self.width * self.height


def allocate_like(image: Image, size: tuple[int, int] | None = None) -> Image:
    """Allocate an output array for OpenCV, which would otherwise reacquire the GIL to allocate it.

    Args:
        image: Gives the dtype and the channel count.
        size: Width and height in pixels; by default those of ``image``.
    """
    return np.empty((*size[::-1], *image.shape[2:]) if size else image.shape, image.dtype)
