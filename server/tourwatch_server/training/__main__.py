"""Retrains the hybrid's networks on a CPU, from generated sequences and from labelled scenes in CDnet layout.

Samples are collected with networks that were fitted on generated sequences alone. So the proposals on footage are those
of an unseen scene, and a fit that omits a scene's samples depends on that scene in no way.
"""

import argparse
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

from rich.progress import track

from tourwatch_models.algorithms.hybrid.classifier.weights import WEIGHTS_PATH, Weights
from tourwatch_server.evaluation import find_scenes
from tourwatch_server.training.fitting import SequenceSamples, create_initial_weights, fit_weights
from tourwatch_server.training.sequences import (
    SequenceSpec,
    collect_sequence,
    plan_crowded_sequences,
    plan_footage_sequences,
    plan_generated_sequences,
)


def collect_sequences(specs: list[SequenceSpec], weights: Weights, description: str) -> list[SequenceSamples]:
    collect = partial(collect_sequence, weights=weights)
    first = collect(specs[0])  # compiles the kernels once, instead of in every worker
    with ProcessPoolExecutor() as workers:
        return [first, *track(workers.map(collect, specs[1:]), description, len(specs) - 1)]


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m tourwatch_server.training", description=__doc__)
    parser.add_argument("data", type=Path, nargs="*", help="directories with scenes; those of one name are one scene")
    parser.add_argument("--out", type=Path, default=WEIGHTS_PATH, help="by default, the installed package's weights")
    parser.add_argument("--held-out", type=Path, metavar="DIRECTORY", help="also write SCENE.npz, fitted without SCENE")
    parser.add_argument("--folds", type=int, default=5, help="groups of scenes that are held out together")
    parser.add_argument("--sequences", type=int, default=700, help="generated sequences over each kind of background")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    if options.sequences < 6 or options.folds < 1 or options.seed < 0:
        parser.error("--sequences must be at least 6, --folds at least 1 and --seed at least 0")
    scenes = [scene for directory in options.data for scene in find_scenes(directory)]
    if options.data and not scenes:
        parser.error(f"there is no scene with a groundtruth directory in {', '.join(map(str, options.data))}")
    count, first_seed = options.sequences, options.seed << 20

    specs = plan_generated_sequences(count // 3, first_seed) + plan_crowded_sequences(
        [], count // 14, first_seed + 4 * count
    )
    weights = fit_weights(
        collect_sequences(specs, create_initial_weights(), "Round 1"), options.seed, has_patch_network=False
    )
    specs = [
        *plan_footage_sequences(scenes, count, first_seed + count),
        *plan_generated_sequences(count, first_seed),
        *plan_crowded_sequences(scenes, count * 3 // 5, first_seed + 3 * count),
    ]
    sequences = collect_sequences(specs, weights, "Round 2")
    fit_weights(sequences, options.seed).save_npz(options.out)
    if options.held_out:
        options.held_out.mkdir(parents=True, exist_ok=True)
        names = sorted({scene.directory.name for scene in scenes})
        for fold in track(range(min(options.folds, len(names))), "Held-out fits"):
            omitted = names[fold :: options.folds]
            weights = fit_weights([sequence for sequence in sequences if sequence.scene not in omitted], options.seed)
            for name in omitted:
                weights.save_npz(options.held_out / f"{name}.npz")


if __name__ == "__main__":
    main()
