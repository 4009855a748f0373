"""Compiles every kernel, or loads it from Numba's cache, so that no real frame is delayed by compilation."""

from collections.abc import Callable, Collection
from functools import partial
from typing import NamedTuple

import numpy as np

from tourwatch_models.geometry import Registration
from tourwatch_models.illumination import match_illumination
from tourwatch_models.image.frame_image import FrameImage, PixelFormat
from tourwatch_models.masks.run_lengths import encode_run_lengths
from tourwatch_models.masks.runs import draw_runs, find_runs, label_runs, sum_components
from tourwatch_models.registration import ImageRegistrar, warp_to_model
from tourwatch_models.settings import Algorithm, ModelSettings
from tourwatch_models.subtractor import Subtractor, create_subtractor
from tourwatch_models.types import Image, Size
lazy from tourwatch_models.algorithms.hybrid.belief_propagation import propagate_beliefs
lazy from tourwatch_models.algorithms.hybrid.classifier.proposals import compute_region_costs
lazy from tourwatch_models.algorithms.hybrid.model import Hybrid
lazy from tourwatch_models.algorithms.hybrid.segmentation import SegmentationResult
lazy from tourwatch_models.algorithms.hybrid.shadow_edges import find_thin_components

_VISIT_INTERVAL_SECONDS = 30.0


class KernelGroup(NamedTuple):
    """Kernels that one process compiles, while other processes compile other groups."""

    run: Callable[[], None]  # calls each kernel; a module-level function, so that another process can import it
    compile_seconds: int  # approximate, without other groups' kernels; for scheduling and progress
    is_dependency: bool = False  # other groups call its kernels, so it should be compiled first


def warm_up() -> None:
    """Run every kernel once, on synthetic frames."""
    for group in list_kernel_groups(tuple(Algorithm)):
        group.run()


def list_kernel_groups(algorithms: Collection[Algorithm]) -> list[KernelGroup]:
    """Return the groups that subtractors with ``algorithms`` need."""
    algorithm_groups = {
        Algorithm.HYBRID: KernelGroup(_run_hybrid, 33),
        Algorithm.KEYPOINT_DENSITY: KernelGroup(_run_keypoint_density, 13),
        Algorithm.MODE_TRACKING: KernelGroup(_run_mode_tracking, 9),
    }
    return [
        KernelGroup(_run_registration, 11, is_dependency=True),
        KernelGroup(_run_illumination, 8, is_dependency=True),
        *(group for algorithm, group in algorithm_groups.items() if algorithm in algorithms),
        KernelGroup(_run_conversions, 4),
    ]


def _create_scene() -> Image:
    return np.random.default_rng(0).integers(60, 200, (24, 32, 3), np.uint8).repeat(8, 0).repeat(8, 1)


def _run_registration() -> None:
    scene = _create_scene()
    registration = ImageRegistrar(scene).register(np.roll(scene, 1, axis=1))
    assert isinstance(registration, Registration)
    warp_to_model(scene, registration)


def _run_illumination() -> None:
    scene = _create_scene()
    match_illumination(scene, scene // 2)


def _run_hybrid() -> None:
    _run_algorithm(Algorithm.HYBRID)
    subtractor = Subtractor(ModelSettings(), model_factory=partial(Hybrid, observer=_run_rare_kernels))
    for _ in range(2):
        subtractor.apply(_create_scene())


def _run_rare_kernels(result: SegmentationResult) -> None:
    """Only some scenes would reach these kernels otherwise."""
    assert result.detection
    result.detection.components.compute_overlap(result.detection.changed)
    find_thin_components(result.detection.changed)
    compute_region_costs(result.detection.log_odds, result.detection.changed, 0.0)
    residuals = result.detection.residuals
    costs = residuals.unary_cost, residuals.right_pairwise_cost, residuals.down_pairwise_cost
    propagate_beliefs(*costs, result.detection.changed)


def _run_keypoint_density() -> None:
    _run_algorithm(Algorithm.KEYPOINT_DENSITY)


def _run_mode_tracking() -> None:
    _run_full_sample_buffers(_create_scene()[:32, :32])
    _run_algorithm(Algorithm.MODE_TRACKING)


def _run_algorithm(algorithm: Algorithm) -> None:
    subtractor = create_subtractor(algorithm)
    for timestamp, frame in _generate_frames(_create_scene(), algorithm):
        subtractor.apply(frame, timestamp)
    subtractor.get_background_image()


def _generate_frames(scene: Image, algorithm: Algorithm) -> list[tuple[float, Image]]:
    """Return timestamped visits with pose errors, an object and a sharp shadow, followed by a dwell."""
    frames = [np.roll(scene, index, axis=1) for index in range(4)]
    frames[2][40:80, 40:80] = 255
    frames[3][:, :96] //= 2
    visits = [(_VISIT_INTERVAL_SECONDS * index, frame) for index, frame in enumerate(frames)]
    dwell = [(120 + index / 25, frames[2]) for index in range(12)]
    if algorithm is not Algorithm.HYBRID:
        return visits + dwell[:2]
    # Only the hybrid has kernels for incremental passes, for a flashing light and for a day/night switch.
    lit = frames[2].copy()
    lit[120:136, 120:136] = 255
    flashes = [(120.5 + index / 25, (lit, frames[2])[index % 2]) for index in range(14)]
    return [*visits, *dwell, *flashes, (150.0, frames[2][..., 1].copy())]


def _run_full_sample_buffers(scene: Image) -> None:
    for colour in (True, False):
        subtractor = create_subtractor(Algorithm.MODE_TRACKING, colour=colour)
        for index in range(subtractor.settings.buffer_samples):
            subtractor.apply(scene, _VISIT_INTERVAL_SECONDS * index)
        subtractor.get_background_image()


def _run_conversions() -> None:
    """Run the pixel format and mask conversions, and the component sums with which masks are scored."""
    scene = _create_scene()
    luma = scene[..., 0].copy()
    chroma = luma[::2, ::2]
    small_size, half_size = Size(32, 24), Size(*chroma.shape[::-1])
    FrameImage(PixelFormat.I420, [luma, chroma, chroma]).to_bgr(small_size)
    nv12 = FrameImage(PixelFormat.NV12, [luma, scene[::2, ::2, :2]])
    nv12.to_bgr(nv12.frame_size)
    nv12.to_bgr(half_size)
    nv12.to_half_size_bgr(half_size)
    runs = find_runs(nv12.to_grey(small_size))
    encode_run_lengths(runs, small_size, small_size)
    sum_components(runs, *label_runs(runs), draw_runs(runs, small_size, small_size), False)
