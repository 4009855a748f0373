import cv2
import numpy as np
import pytest

from tourwatch_models import FrameImage, PixelFormat
from tourwatch_models.types import Size

FROM_BGR = {
    PixelFormat.RGB: cv2.COLOR_BGR2RGB,
    PixelFormat.BGRX: cv2.COLOR_BGR2BGRA,
    PixelFormat.RGBA: cv2.COLOR_BGR2RGBA,
    PixelFormat.GREY: cv2.COLOR_BGR2GRAY,
}
parametrize_formats = pytest.mark.parametrize("pixel_format", PixelFormat)


def make_noise(*shape):
    return np.random.default_rng(0).integers(0, 256, shape, np.uint8)


def make_smooth_scene(size):
    return cv2.resize(make_noise(3, 4, 3), size, interpolation=cv2.INTER_LINEAR)


def pad_rows(plane):
    """Return a read-only view with random bytes after each row, like a plane of a request."""
    view = np.concatenate([plane, make_noise(len(plane), 5, *plane.shape[2:])], axis=1)[:, : plane.shape[1]]
    view.flags.writeable = False
    return view


def make_frame_image(bgr, pixel_format):
    height, width = bgr.shape[:2]
    if pixel_format in (PixelFormat.NV12, PixelFormat.I420):
        even = np.pad(bgr, ((0, height % 2), (0, width % 2), (0, 0)), mode="edge")
        luma = cv2.cvtColor(even, cv2.COLOR_BGR2YUV_I420)[:height, :width]
        means = cv2.blur(even, (2, 2), anchor=(0, 0))  # OpenCV samples chroma from the first pixel of a 2 x 2 block
        chroma = cv2.cvtColor(means, cv2.COLOR_BGR2YUV_I420)[len(even) :].reshape(2, len(even) // 2, -1)
        planes = [luma, *([np.dstack(chroma)] if pixel_format is PixelFormat.NV12 else chroma)]
    else:
        planes = [cv2.cvtColor(bgr, FROM_BGR[pixel_format]) if pixel_format in FROM_BGR else bgr]
    return FrameImage(pixel_format, [pad_rows(plane) for plane in planes])


@parametrize_formats
@pytest.mark.parametrize("frame_size", [Size(384, 216), Size(391, 223)])
@pytest.mark.parametrize("factor", [1, 1.5, 2, 3, 4, 7, 12])
def test_conversions_match_opencv_for_every_format_and_size(pixel_format, frame_size, factor):
    scene, size = make_smooth_scene(frame_size), Size(*(int(side / factor) for side in frame_size))
    frame = make_frame_image(scene, pixel_format)
    expected = cv2.resize(scene, size, interpolation=cv2.INTER_AREA)
    grey = cv2.cvtColor(expected, cv2.COLOR_BGR2GRAY)
    if pixel_format is PixelFormat.GREY:
        expected = np.dstack([grey] * 3)
    for actual, reference in [(frame.to_bgr(size), expected), (frame.to_grey(size), grey)]:
        assert actual.flags.c_contiguous
        assert cv2.absdiff(actual, reference).max() <= 6
        assert cv2.absdiff(actual, reference).mean() < 1.2


@pytest.mark.parametrize("channels", [(), (3,), (4,)])
@pytest.mark.parametrize("factor", [2, 3, 4])
def test_small_factors_average_every_pixel(channels, factor):
    image = make_noise(20 * factor, 37 * factor, *channels)
    means = image.reshape(20, factor, 37, factor, -1).mean((1, 3))[..., :3]
    assert np.abs(FrameImage.from_array(image).to_bgr(Size(37, 20)) - means).max() <= 1


def test_nv12_conversion_matches_opencv_on_random_colours():
    luma, chroma = make_noise(200, 300), make_noise(100, 150, 2)[::-1].copy()
    actual = FrameImage(PixelFormat.NV12, [luma, chroma]).to_bgr(Size(300, 200))
    assert cv2.absdiff(actual, cv2.cvtColorTwoPlane(luma, chroma, cv2.COLOR_YUV2BGR_NV12)).max() <= 1


@parametrize_formats
def test_minimum_frame_size_converts(pixel_format):
    frame = make_frame_image(np.full((17, 16, 3), 90, np.uint8), pixel_format)
    assert np.abs(frame.to_bgr(Size(16, 17)) - 90.0).max() <= 1


@pytest.mark.parametrize("view", [np.s_[::-1], np.s_[:, ::-1], np.s_[..., ::-1], np.s_[::2, ::2]])
@pytest.mark.parametrize("size", [Size(40, 20), Size(60, 30), Size(120, 60)])
def test_strided_view_converts_like_contiguous_copy(view, size):
    image = make_noise(60, 120, 3)[view]
    assert np.array_equal(FrameImage.from_array(image).to_bgr(size), FrameImage.from_array(image.copy()).to_bgr(size))


@parametrize_formats
def test_results_do_not_depend_on_the_order_of_calls(pixel_format):
    calls = [
        (method, size) for method in (FrameImage.to_bgr, FrameImage.to_grey) for size in (Size(160, 90), Size(32, 18))
    ]
    first, second = (make_frame_image(make_noise(180, 320, 3), pixel_format) for _ in range(2))
    reversed_results = [method(second, size) for method, size in reversed(calls)]
    for method, size in calls:
        assert np.array_equal(method(first, size), reversed_results.pop())


@pytest.mark.parametrize(
    "image", [np.zeros((20, 20), np.float32), make_noise(20, 20, 2), make_noise(8, 100), make_noise(400)]
)
def test_invalid_array_error_names_its_shape(image):
    with pytest.raises(ValueError, match=rf"shape \({image.shape[0]},"):
        FrameImage.from_array(image)


def test_undersized_chroma_planes_are_rejected():
    with pytest.raises(ValueError, match="chroma planes are too small"):
        FrameImage(PixelFormat.NV12, [make_noise(40, 40), make_noise(10, 20, 2)]).to_bgr(Size(40, 40))


@pytest.mark.parametrize("size", [Size(32, 16), Size(74, 22), Size(320, 180)])
@pytest.mark.parametrize("factor", [1, 2, 4])
def test_fused_yuv_downscaling_matches_resize_then_convert(size, factor):
    luma = make_noise(factor * size.height, factor * size.width + 3)[:, 1:-2] // 2 + 64
    chroma = make_noise(factor * size.height // 2, factor * size.width // 2, 2) // 4 + 96
    means = [cv2.resize(plane.astype(float), size, interpolation=cv2.INTER_AREA) for plane in (luma, chroma)]
    planes = [(mean + 0.5).astype(np.uint8) for mean in means]
    double_size = cv2.cvtColorTwoPlane(planes[0].repeat(2, 0).repeat(2, 1), planes[1], cv2.COLOR_YUV2BGR_NV12)
    actual = FrameImage(PixelFormat.NV12, [luma, chroma]).to_bgr(size)
    assert cv2.absdiff(actual, double_size[::2, ::2]).max() <= 2
    assert np.array_equal(FrameImage(PixelFormat.I420, [luma, chroma[..., 0], chroma[..., 1]]).to_bgr(size), actual)


@parametrize_formats
@pytest.mark.parametrize("frame_size", [Size(384, 216), Size(391, 223), Size(34, 32)])
@pytest.mark.parametrize("factor", [1, 2])
def test_half_size_bgr_is_mean_of_2x2_blocks(pixel_format, frame_size, factor):
    frame, size = (
        make_frame_image(make_smooth_scene(frame_size), pixel_format),
        Size(*(side // factor for side in frame_size)),
    )
    even = np.pad(frame.to_bgr(size), ((0, size.height % 2), (0, size.width % 2), (0, 0)), mode="edge")
    expected = cv2.resize(even, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)
    tolerance = 3 if pixel_format in (PixelFormat.NV12, PixelFormat.I420) else 1
    assert cv2.absdiff(frame.to_half_size_bgr(size), expected).max() <= tolerance
