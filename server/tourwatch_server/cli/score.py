"""``tourwatch score``: pixel-level and object-level metrics of masks against labels."""

from pathlib import Path
from typing import Annotated
lazy import json
lazy from statistics import fmean

import typer

lazy from tourwatch_server.evaluation import (
    Counts,
    LabeledScene,
    check_foreground_value,
    count_frame,
    find_scenes,
    list_numbered_images,
    read_grayscale_image,
)
lazy from tourwatch_server.video.image_directory import TIMES_FILE

type Scores = dict[str, float]
"""A value for each key of ``_METRIC_HEADINGS``."""

_METRIC_HEADINGS = {
    "recall": "Recall",
    "precision": "Precision",
    "f_measure": "F",
    "object_recall": "Object recall",
    "false_alarm_rate": "False alarms",
}
_TIME_TOLERANCE_SECONDS = 0.001


def score_masks(
    results: Annotated[Path, typer.Argument(help="The --out directory of a run, or a directory of masks.")],
    labels: Annotated[Path, typer.Argument(help="A scene in CDnet layout, with groundtruth/ in it.")],
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON instead of a table.")] = False,
) -> None:
    """Score masks against labels in CDnet layout.

    Masks and labels are paired by the last number in their names. If LABELS holds many scenes, RESULTS has a directory
    for each, at the same relative path. A frame that was not segmented counts as an empty mask.
    """
    root = labels.parent if labels.name == "groundtruth" else labels
    scenes = find_scenes(root)
    if not scenes:
        raise ValueError(
            f"there is no groundtruth directory in or below {labels}; give the results first, then the labels"
        )
    scores = {}
    for scene in scenes:
        relative_path = scene.directory.relative_to(root)
        name = relative_path.as_posix() if relative_path.name else root.resolve().name
        _check_run_times(results / relative_path, scene)
        scores[name] = compute_scores(_count_scene(results / relative_path, scene))
    mean = {metric: fmean(row[metric] for row in scores.values()) for metric in _METRIC_HEADINGS}
    if as_json:
        typer.echo(json.dumps({"scenes": scores, "mean": mean}, indent=2))
    else:
        typer.echo(format_score_table([*scores.items(), ("mean", mean)] if len(scores) > 1 else [*scores.items()]))


def compute_scores(counts: Counts) -> Scores:
    """Returns the metrics of ``counts``, under their keys in the JSON output."""
    return {metric: getattr(counts, metric) for metric in _METRIC_HEADINGS}


def format_score_table(rows: list[tuple[str, Scores]]) -> str:
    """Returns a heading line, and a line for each (name, scores) in ``rows``."""
    width = max(len(name) for name, _ in rows)
    lines = [" " * width + "".join(f"{heading:>14}" for heading in _METRIC_HEADINGS.values())]
    lines += [name.ljust(width) + "".join(f"{row[metric]:14.3f}" for metric in _METRIC_HEADINGS) for name, row in rows]
    return "\n".join(lines)


def _check_run_times(results: Path, scene: LabeledScene) -> None:
    """Warns if a run used other times than the scene's ``times.txt``, since the models depend on them."""
    results_path, times_path = results / "results.jsonl", scene.directory / TIMES_FILE
    if not (results_path.exists() and times_path.exists() and scene.input_paths):
        return
    times = scene.read_times(default_interval=0)
    run_results = list(map(json.loads, results_path.read_text().splitlines()))
    for result in run_results:
        number, run_time = result["frame"], result["timestamp"] - run_results[0]["timestamp"]
        if abs(run_time - times.get(number, run_time)) > _TIME_TOLERANCE_SECONDS:
            typer.echo(
                f"Warning: frame {number} was run at {run_time:g} s, but {times_path} gives {times[number]:g} s; "
                "run the scene without --fps and --interval",
                err=True,
            )
            return


def _count_scene(results: Path, scene: LabeledScene) -> Counts:
    mask_directory = results / "masks" if (results / "masks").is_dir() else results
    mask_paths = list_numbered_images(mask_directory)
    if missing := [number for number in scene.label_paths if number not in mask_paths]:
        raise ValueError(
            f"{mask_directory} has no mask for {len(missing)} of the {len(scene.label_paths)} scored frames of "
            f"{scene.directory}; the first is number {missing[0]}"
        )
    counts, max_mask_value, max_label_value = Counts(), 0, 0
    for number, label_path in scene.label_paths.items():
        mask, labels = read_grayscale_image(mask_paths[number]), read_grayscale_image(label_path)
        if mask.shape != labels.shape:
            raise ValueError(f"{mask_paths[number]} and {label_path} differ in size; are they of the same scene?")
        counts += count_frame(mask, labels)
        max_mask_value, max_label_value = max(max_mask_value, mask.max()), max(max_label_value, labels.max())
    check_foreground_value(mask_directory, max_mask_value)
    check_foreground_value(scene.directory / "groundtruth", max_label_value)
    return counts
