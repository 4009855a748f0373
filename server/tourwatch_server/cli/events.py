"""``tourwatch events``: prints and exports a server's stored events."""

import csv
import json
import re
import sys
from collections.abc import Iterable, Iterator
from datetime import UTC, datetime, timedelta
from enum import StrEnum, auto
from itertools import islice
from pathlib import Path
from typing import Annotated, Any
from urllib.parse import quote

import typer

from tourwatch_server.cli.connection import (
    DEFAULT_SERVER,
    ServerOption,
    TlsCaOption,
    TlsCertOption,
    TlsKeyOption,
    TlsOption,
    TlsServerNameOption,
    TokenFileOption,
    create_client,
)
lazy from tourwatch import Client, Event, NotFoundError

_MAX_PAGE_SIZE = 1000  # the server's limit
_DEFAULT_TABLE_ROWS = 100
_DURATION_UNITS = {"s": "seconds", "m": "minutes", "h": "hours", "d": "days"}
_TABLE_ROW = "{:19}  {:17}  {:8}  {:32}  {}"
_CSV_COLUMNS = (
    "time id kind phase camera preset preset_name zone tripwire direction timestamp end_reason detail has_image"
)
_FORMULA_PREFIXES = ("=", "+", "-", "@")


class OutputFormat(StrEnum):
    TABLE = auto()
    JSONL = auto()
    CSV = auto()


def list_events(
    server: ServerOption = DEFAULT_SERVER,
    camera: Annotated[str | None, typer.Option(help="Only this camera's events.")] = None,
    preset: Annotated[str | None, typer.Option(help="Only the events of the preset with this id.")] = None,
    zone: Annotated[str | None, typer.Option(help="Only this zone's events.")] = None,
    kinds: Annotated[
        list[str] | None, typer.Option("--kind", help="Only this kind, such as motion. Repeatable.")
    ] = None,
    phases: Annotated[
        list[str] | None, typer.Option("--phase", help="Only started, ended or happened. Repeatable.")
    ] = None,
    since: Annotated[str | None, typer.Option(help="From this ISO 8601 time, or this long ago, such as 12h.")] = None,
    until: Annotated[str | None, typer.Option(help="Before this time, given as for --since.")] = None,
    limit: Annotated[
        int | None, typer.Option(min=1, help="At most this many. By default 100 in a table, else all.")
    ] = None,
    output_format: Annotated[OutputFormat, typer.Option("--format", help="How to print them.")] = OutputFormat.TABLE,
    image_directory: Annotated[
        Path | None, typer.Option("--images", help="Save their images in this directory.")
    ] = None,
    token_file: TokenFileOption = None,
    tls: TlsOption = False,
    tls_ca: TlsCaOption = None,
    tls_cert: TlsCertOption = None,
    tls_key: TlsKeyOption = None,
    tls_server_name: TlsServerNameOption = None,
) -> None:
    """Print or export a server's stored events, newest first."""
    filters = {"camera": camera, "preset": preset, "zone": zone, "kinds": kinds or (), "phases": phases or ()}
    times = {"since": _parse_time("--since", since), "until": _parse_time("--until", until)}
    is_default_limit = limit is None and output_format is OutputFormat.TABLE
    limit = _DEFAULT_TABLE_ROWS if is_default_limit else limit
    with create_client(server, token_file, tls, tls_ca, tls_cert, tls_key, tls_server_name) as client:
        all_events = _fetch_events(client, min(limit or _MAX_PAGE_SIZE, _MAX_PAGE_SIZE), filters | times)
        events: Iterable[Event] = islice(all_events, limit)
        if image_directory:
            events = _save_images(client, events, image_directory)
        _PRINTERS[output_format](events)
        if is_default_limit and next(all_events, None):
            typer.echo(f"only the newest {limit} are shown; raise --limit, or use --format csv", err=True)


def _parse_time(option: str, text: str | None) -> datetime | None:
    """A time without a UTC offset is local."""
    if text is None:
        return None
    try:
        if duration := re.fullmatch(r"(\d+(?:\.\d+)?) ?([smhd])", text):
            return datetime.now(UTC) - timedelta(**{_DURATION_UNITS[duration[2]]: float(duration[1])})
        return datetime.fromisoformat(text).astimezone(UTC)
    except ValueError, OverflowError:
        raise ValueError(f"{option} is {text!r}; use a time such as 2027-01-31T22:00, or an age such as 12h") from None


def _fetch_events(client: Client, page_size: int, filters: dict[str, Any]) -> Iterator[Event]:
    page = client.list_events(limit=page_size, **filters)
    yield from page
    while page.next_page_token:
        page = client.list_events(limit=page_size, page_token=page.next_page_token, **filters)
        yield from page


def _save_images(client: Client, events: Iterable[Event], directory: Path) -> Iterator[Event]:
    """Yields each of ``events`` after saving its image, once for its start and its end."""
    directory.mkdir(parents=True, exist_ok=True)
    saved_ids = set()
    for event in events:
        if event.has_image and event.id not in saved_ids:
            saved_ids.add(event.id)
            try:
                (directory / f"{quote(event.id, safe='')}.jpg").write_bytes(client.get_event_image(event.id))
            except NotFoundError:
                typer.echo(f"the image of event {event.id} is no longer stored", err=True)
        yield event


def _print_table(events: Iterable[Event]) -> None:
    row_count = 0
    for row_count, event in enumerate(events, start=1):
        if row_count == 1:
            print(_TABLE_ROW.format("LOCAL TIME", "KIND", "PHASE", "ID", "SOURCE"))
        source = " / ".join(
            filter(None, (event.camera, event.preset_name or event.preset, event.tripwire or event.zone))
        )
        detail = ", ".join(filter(None, (event.direction, event.end_reason, event.detail)))
        time = f"{event.time.astimezone():%Y-%m-%d %H:%M:%S}"
        print(_TABLE_ROW.format(time, event.kind, event.phase, event.id, f"{source} ({detail})" if detail else source))
    if not row_count:
        typer.echo("no stored event matches", err=True)


def _print_json_lines(events: Iterable[Event]) -> None:
    for event in events:
        print(json.dumps(event.to_dict()))


def _print_csv(events: Iterable[Event]) -> None:
    writer = csv.DictWriter(sys.stdout, _CSV_COLUMNS.split(), extrasaction="ignore", lineterminator="\n")
    writer.writeheader()
    for event in events:
        writer.writerow({name: _escape_formula(value) for name, value in event.to_dict().items()})


def _escape_formula(value: object) -> object:
    """A spreadsheet would evaluate a name that starts like a formula."""
    return f"'{value}" if isinstance(value, str) and value.startswith(_FORMULA_PREFIXES) else value


_PRINTERS = {OutputFormat.TABLE: _print_table, OutputFormat.JSONL: _print_json_lines, OutputFormat.CSV: _print_csv}
