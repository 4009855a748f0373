"""Exports, compares and applies a whole site."""

from collections.abc import Iterator, Mapping
from pathlib import Path

import typer

from tourwatch import Client, TourwatchError
from tourwatch_server.cli.site.directory import CameraFile, read_site, write_camera
from tourwatch_server.cli.site.live import LiveCamera, fetch_camera
from tourwatch_server.cli.site.planner import Plan, plan_camera, plan_camera_deletion
from tourwatch_server.cli.site.references import ReferenceMatcher
from tourwatch_server.cli.site.validator import PlanValidator


def export_site(client: Client, directory: Path) -> None:
    """Writes the file of each camera that differs from it, so that other files keep their comments and history."""
    cameras = client.list_cameras()
    directory.mkdir(parents=True, exist_ok=True)
    site, written_count = read_site(directory), 0
    for camera in cameras:
        live, file = fetch_camera(client, camera), site.get(camera.id)
        for preset in live.presets.values():
            if preset.zones_suspended:
                _warn(f"{camera.id}/{preset.id}: its zones are suspended, and do not fit its current background")
        if file and _reuse_references(camera.id, file, live):
            continue
        site[camera.id] = write_camera(directory, file.path if file else None, live.setup, live.backgrounds, site)
        written_count += 1
    for camera_id in sorted(site.keys() - {camera.id for camera in cameras}):
        _warn(f"the server has no camera {camera_id!r}; {site[camera_id].path} was kept")
    typer.echo(f"exported to {directory}: cameras {len(cameras)}, files written {written_count}")


def diff_site(client: Client, directory: Path) -> bool:
    """Prints what ``apply_site`` with ``prune`` would change, and returns whether there is anything."""
    has_changes = False
    for _, _, plan in _plan_site(client, read_site(directory), prune=True):
        _print_plan(plan)
        has_changes |= bool(plan.changes)
    return has_changes


def apply_site(client: Client, directory: Path, *, prune: bool) -> None:
    """Validates every change, and then makes them. ``prune`` also deletes whatever the files omit."""
    site = read_site(directory)
    if prune and not site:
        raise ValueError(f"{directory} has no .toml or .json file, so --prune would delete every camera")
    plans = _create_valid_plans(client, site, prune)
    for plan in plans.values():
        _execute_plan(client, plan)
        _print_plan(plan)
    # A change of algorithm or pose discards a model, which then needs its reference.
    changed_files = {camera_id: file for camera_id, file in site.items() if plans[camera_id].calls}
    for camera_id, _, plan in _plan_site(client, changed_files, prune=False):
        if camera_id in changed_files:
            _execute_plan(client, plan)
    change_count = sum(len(plan.changes) for plan in plans.values())
    typer.echo(f"applied {directory}: changes {change_count}" if change_count else "no changes")
    if retained := [line.removeprefix("- ") for plan in plans.values() for line in plan.retained]:
        typer.echo("\n  ".join(["kept, because only --prune deletes what the files omit:", *retained]))


def _plan_site(
    client: Client, site: Mapping[str, CameraFile], *, prune: bool
) -> Iterator[tuple[str, LiveCamera | None, Plan]]:
    """Yields one camera at a time, since the backgrounds of a whole site are large. Deletions come first."""
    cameras = {camera.id: camera for camera in client.list_cameras()}
    for camera_id in sorted(cameras.keys() - site.keys()):
        yield camera_id, None, plan_camera_deletion(camera_id, prune=prune)
    for camera_id, file in site.items():
        live = fetch_camera(client, cameras[camera_id]) if camera_id in cameras else None
        yield camera_id, live, plan_camera(camera_id, file.setup, live, prune=prune)


def _create_valid_plans(client: Client, site: Mapping[str, CameraFile], prune: bool) -> dict[str, Plan]:
    limits, plans, new_camera_count = client.get_limits(), {}, 0
    with PlanValidator(limits) as validator:
        for camera_id, live, plan in _plan_site(client, site, prune=prune):
            plans[camera_id] = plan
            if camera_id in site:
                new_camera_count += live is None
                try:
                    validator.validate_plan(camera_id, live, plan)
                except TourwatchError as error:
                    raise ValueError(f"{site[camera_id].path}: {error}; nothing was changed") from None
    if new_camera_count and (camera_count := len(site if prune else plans)) > limits.max_cameras:
        raise ValueError(
            f"{camera_count} cameras would exceed the server's max_cameras ({limits.max_cameras}); nothing was changed"
        )
    return plans


def _reuse_references(camera_id: str, file: CameraFile, live: LiveCamera) -> bool:
    """Returns whether ``file`` is up to date. If not, gives ``live`` those of its references that are still valid."""
    setup = file.setup.model_copy(deep=True)
    for preset in setup.presets:
        if preset.reference and not preset.reference.exists():
            preset.reference = None
    references = {preset.id: preset.reference for preset in setup.presets if preset.reference}
    if live.backgrounds.keys() <= references.keys() and not plan_camera(camera_id, setup, live, prune=True).changes:
        return True
    matcher = ReferenceMatcher(setup, live.backgrounds)
    for preset in live.setup.presets:
        if not matcher.is_other_view(preset.id) and matcher.transfer_geometry(preset, preset.id) is preset:
            preset.reference = references.get(preset.id)
    return False


def _execute_plan(client: Client, plan: Plan) -> None:
    for call in plan.calls:
        call(client)


def _print_plan(plan: Plan) -> None:
    for line in plan.changes:
        typer.echo(line)
    for warning in plan.warnings:
        _warn(warning)


def _warn(message: str) -> None:
    typer.echo(f"warning: {message}", err=True)
