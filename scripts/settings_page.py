"""Print docs/settings.md from the declarations of the settings and the server's options."""

from collections.abc import Iterable

from pydantic.fields import FieldInfo

from tourwatch_server.config import DEFAULT_STATE, STATE_HELP, ServerConfig
from tourwatch_server.settings import CAMERA_ONLY_SETTINGS, Settings

PAGE_TEMPLATE = """\
# Settings and options

<!-- Written by `python scripts/settings_page.py > docs/settings.md`. Change the declarations, not this page. -->

## Settings

A setting can be given to the server (`--defaults.sensitivity 0.6`), to a camera (`ConfigureCamera`) or to a preset
(`RegisterPose`). The most specific wins; clearing one lets the next level apply again. A change keeps the model unless
the table says that it relearns. A [zone](zones-and-events.md) can override `sensitivity`, `min_object_area`,
`max_object_area` and `min_duration_seconds`.

{settings}

These belong to a camera as a whole:

{camera_settings}

## Options of `tourwatch serve`

Each option has three spellings. The command line wins over the environment, and that over the TOML file named by
`--config` or `TOURWATCH_CONFIG`. Unknown keys are refused. Other users of the machine can read a command line, so give
tokens and passwords in files or variables.

| Command line | Environment | File |
| --- | --- | --- |
| `--max-cameras 500` | `TOURWATCH_MAX_CAMERAS=500` | `max_cameras = 500` |
| `--defaults.sensitivity 0.6` | `TOURWATCH_DEFAULTS__SENSITIVITY=0.6` | `sensitivity = 0.6` under `[defaults]` |

{options}
"""

BOUND_SYMBOLS = {"ge": "≥", "gt": ">", "le": "≤", "lt": "<"}
COMPUTED_DEFAULTS = {"workers": "the cores, 2 to 32"}


def format_table(fields: Iterable[tuple[str, FieldInfo]]) -> str:
    rows = ["| Name | Default | Bounds | Meaning |", "| --- | --- | --- | --- |"]
    for name, field in fields:
        default = str(field.default).lower() if isinstance(field.default, bool) else field.default
        default_cell = "" if default is None or field.default_factory else f"`{default}`"
        bounds = [
            f"{symbol} {getattr(constraint, key)}"
            for constraint in field.metadata
            for key, symbol in BOUND_SYMBOLS.items()
            if hasattr(constraint, key)
        ]
        rows.append(
            f"| `{name}` | {COMPUTED_DEFAULTS.get(name, default_cell)} | {', '.join(bounds)} | {field.description} |"
        )
    return "\n".join(rows)


def render_page() -> str:
    settings = Settings.model_fields.items()
    general_first = sorted(settings, key=lambda item: (item[1].description or "").startswith("`"))
    # Only an embedded server has no store by default.
    options = ServerConfig.model_fields | {"state": FieldInfo(default=DEFAULT_STATE, description=STATE_HELP)}
    return PAGE_TEMPLATE.format(
        settings=format_table(item for item in general_first if item[0] not in CAMERA_ONLY_SETTINGS),
        camera_settings=format_table(item for item in settings if item[0] in CAMERA_ONLY_SETTINGS),
        options=format_table(item for item in options.items() if item[0] != "defaults"),
    )


if __name__ == "__main__":
    print(render_page(), end="")
