"""The training sequences: generated ones, footage with added conditions, and footage as it is."""

from collections.abc import Iterator, Sequence
from itertools import islice
from typing import NamedTuple

import cv2
import numpy as np

from tourwatch_models.algorithms.hybrid.classifier.weights import KernelWeights, Weights
from tourwatch_models.algorithms.hybrid.parameters import HybridParameters, ProposalParameters
from tourwatch_models.types import Image
from tourwatch_server.evaluation import LabeledScene
from tourwatch_server.simulator.conditions.sequences import LabeledFrame, augment_footage, generate_sequence
from tourwatch_server.training.fitting import SequenceSamples, Source
from tourwatch_server.training.samples import collect_samples

_FRAME_COUNT = 18  # of a generated or augmented sequence
_MAX_CROP_SHAPE = (288, 384)
_FRAMES_PER_AUGMENTATION = 30  # of a scene's labelled frames, counting those of a stream as its sampled ones
_MAX_AUGMENTATIONS = 20
_MIN_SAMPLE_INTERVAL_SECONDS = 0.15  # closer frames of footage add little
_TOUR_INTERVAL_SECONDS, _STREAM_INTERVAL_SECONDS = 30.0, 0.04
_PROPOSALS = ProposalParameters(log_odds_bias=1.8)  # above the default, for more examples of what is not an object


class SequenceSpec(NamedTuple):
    source: Source
    scene: LabeledScene | None
    seed: int
    is_crowded: bool = False


def plan_generated_sequences(count: int, first_seed: int) -> list[SequenceSpec]:
    return [SequenceSpec(Source.GENERATED, None, first_seed + index) for index in range(count)]


def plan_crowded_sequences(scenes: Sequence[LabeledScene], count: int, first_seed: int) -> list[SequenceSpec]:
    """Generated sequences with many distant people. Every second one is over a single frame of a scene."""
    backgrounds = [scenes[index // 2 % len(scenes)] if index % 2 and scenes else None for index in range(count)]
    return [SequenceSpec(Source.GENERATED, scene, first_seed + index, True) for index, scene in enumerate(backgrounds)]


def plan_footage_sequences(scenes: Sequence[LabeledScene], still_count: int, first_seed: int) -> list[SequenceSpec]:
    """Each scene as it is and augmented, and ``still_count`` generated sequences over single frames of the scenes."""
    pairs = [(Source.FOOTAGE, scene) for scene in scenes]
    for scene in scenes:
        if (sampled_count := len(_select_sampled_frames(scene))) >= _FRAME_COUNT:
            pairs += [(Source.AUGMENTED, scene)] * min(
                3 + sampled_count // _FRAMES_PER_AUGMENTATION, _MAX_AUGMENTATIONS
            )
    pairs += [(Source.GENERATED, scenes[index % len(scenes)]) for index in range(still_count if scenes else 0)]
    return [SequenceSpec(source, scene, first_seed + index) for index, (source, scene) in enumerate(pairs)]


def collect_sequence(spec: SequenceSpec, weights: Weights) -> SequenceSamples:
    """Render a sequence, and collect the samples of a hybrid that runs with ``weights``."""
    cv2.setNumThreads(1)
    samples = collect_samples(
        _render_sequence(spec),
        HybridParameters(proposals=_PROPOSALS, weights=KernelWeights.from_weights(weights)),
        spec.seed,
    )
    return SequenceSamples(spec.source, spec.scene.directory.name if spec.scene else "", samples)


def _render_sequence(spec: SequenceSpec) -> Iterator[LabeledFrame]:
    random, scene = np.random.default_rng(spec.seed), spec.scene
    if scene is None or spec.source is Source.GENERATED:
        still = _read_image(scene, int(random.choice(list(scene.input_paths)))) if scene else None
        return generate_sequence(random, _FRAME_COUNT, still, is_crowded=spec.is_crowded)
    times, sampled = _read_times(scene), _select_sampled_frames(scene)
    if spec.source is Source.FOOTAGE:
        return (
            LabeledFrame(_read_image(scene, number), time, scene.read_labels(number) if number in sampled else None)
            for number, time in times.items()
        )
    start = int(random.integers(len(sampled) - _FRAME_COUNT + 1))
    height, width = _read_image(scene, sampled[0]).shape[:2]
    top, left = random.integers(np.maximum(np.subtract((height, width), _MAX_CROP_SHAPE), 0) + 1)
    crop = np.s_[top : top + _MAX_CROP_SHAPE[0], left : left + _MAX_CROP_SHAPE[1]]
    frames = [
        LabeledFrame(_read_image(scene, number)[crop], times[number], np.asarray(scene.read_labels(number))[crop])
        for number in islice(sampled, start, start + _FRAME_COUNT)
    ]
    return augment_footage(random, frames)


def _select_sampled_frames(scene: LabeledScene) -> list[int]:
    numbers, next_time = [], -np.inf
    for number, time in _read_times(scene).items():
        if number in scene.label_paths and time >= next_time:
            numbers.append(number)
            next_time = time + _MIN_SAMPLE_INTERVAL_SECONDS
    return numbers


def _read_times(scene: LabeledScene) -> dict[int, float]:
    is_tour = (scene.directory / "poses.csv").exists()
    return scene.read_times(_TOUR_INTERVAL_SECONDS if is_tour else _STREAM_INTERVAL_SECONDS)


def _read_image(scene: LabeledScene, number: int) -> Image:
    if (image := cv2.imread(str(scene.input_paths[number]))) is None:
        raise ValueError(f"{scene.input_paths[number]} is not a readable image")
    return image
