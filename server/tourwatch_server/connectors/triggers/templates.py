"""Request templates. Each ``${name}`` is replaced by a value that is escaped for its context."""

import json
import re
import string
import uuid
from collections.abc import Callable, Mapping
from string import Template
from typing import Annotated, Literal, NamedTuple, Self
from urllib.parse import quote
from xml.sax.saxutils import escape

from pydantic import AfterValidator, BaseModel, ConfigDict, StringConstraints, model_validator

from tourwatch import Event

EVENT_VARIABLES = frozenset(
    ("camera", "target", "kind", "event_id", "preset", "preset_name", "zone", "summary", "time", "time_ms", "uuid")
)
CREDENTIAL_VARIABLES = frozenset(("username", "password"))

_CONTROL_CHARACTERS = re.compile("[\x00-\x1f\x7f\ufffe\uffff]")


def _escape_url(value: str) -> str:
    # A path segment of dots would select the parent path.
    return quote(value, safe="") if value.strip(".") else value.replace(".", "%2E")


def _escape_line(value: str) -> str:
    return _CONTROL_CHARACTERS.sub(" ", value)


def _escape_json(value: str) -> str:
    return json.dumps(value)[1:-1]


def _escape_xml(value: str) -> str:
    return escape(_escape_line(value), {'"': "&quot;", "'": "&apos;"})


_BODY_FORMATS: dict[str, tuple[str, Callable[[str], str]]] = {
    "json": ("application/json", _escape_json),
    "xml": ("text/xml; charset=utf-8", _escape_xml),
    "form": ("application/x-www-form-urlencoded", _escape_url),
    "text": ("text/plain; charset=utf-8", _escape_line),
}


def _check_template(text: str) -> str:
    if not Template(text).is_valid():
        raise ValueError("write a variable as ${name}, and a dollar sign as $$")
    return text


def _substitute_variables(text: str, variables: Mapping[str, str], escape_value: Callable[[str], str]) -> str:
    template = Template(text)
    return template.substitute({name: escape_value(variables.get(name, "")) for name in template.get_identifiers()})


_TemplateText = Annotated[str, AfterValidator(_check_template)]


class Request(NamedTuple):
    path: str
    query: str
    headers: dict[str, str]
    body: bytes | None


class RequestTemplate(BaseModel):
    """One request of a trigger. Field names are keys of the config file."""

    model_config = ConfigDict(extra="forbid", frozen=True, hide_input_in_errors=True)

    method: Literal["GET", "POST", "PUT", "PATCH", "DELETE"] = "POST"
    path: _TemplateText = ""
    query: dict[str, _TemplateText] = {}
    headers: dict[Annotated[str, StringConstraints(pattern=r"^[A-Za-z0-9_-]+$")], _TemplateText] = {}
    body: _TemplateText | None = None
    format: Literal["json", "xml", "form", "text"] = "json"
    keep: dict[str, str] = {}
    """Maps a variable's name to the dotted path of its value in the JSON response."""
    failure_pattern: re.Pattern[str] | None = None
    """A response body that matches is a failure, even under a 2xx status."""

    @model_validator(mode="after")
    def _check_request(self) -> Self:
        if self.path and (not self.path.startswith("/") or {"?", "#"} & set(self.path)):
            raise ValueError("path must start with / and contain no ? or #; put parameters in query")
        if any(_CONTROL_CHARACTERS.search(value) for value in self.headers.values()):
            raise ValueError("each value of headers must be one line")
        if self.body is not None and self.format == "json":
            # "0" is valid both inside a string and as a number.
            try:
                json.loads(_substitute_variables(self.body, dict.fromkeys(self.variable_names, "0"), str))
            except ValueError as error:
                raise ValueError(f"body is not JSON ({error}); correct it, or set format") from None
        return self

    @property
    def variable_names(self) -> set[str]:
        texts = (self.path, self.body or "", *self.query.values(), *self.headers.values())
        return {name for text in texts for name in Template(text).get_identifiers()}

    def render_request(self, variables: Mapping[str, str]) -> Request:
        """Substitute ``variables``. A query parameter whose variables leave it empty is omitted."""
        path = quote(_substitute_variables(self.path, variables, _escape_url), safe=string.punctuation)
        parameters = []
        for name, text in self.query.items():
            if not text:
                parameters.append(_escape_url(name))
            elif value := _substitute_variables(text, variables, str):
                parameters.append(f"{_escape_url(name)}={_escape_url(value)}")
        content_type, escape_value = _BODY_FORMATS[self.format]
        headers = {} if self.body is None else {"Content-Type": content_type}
        for name, text in self.headers.items():
            headers[name.title()] = _substitute_variables(text, variables, _escape_line)
        body = None if self.body is None else _substitute_variables(self.body, variables, escape_value).encode()
        return Request(path, "&".join(parameters), headers, body)


def get_event_variables(event: Event, target: str) -> dict[str, str]:
    """Return the value of each of ``EVENT_VARIABLES``. ``target`` is the camera's id in the VMS."""
    preset_name = event.preset_name or event.preset or ""
    location = ", ".join(filter(None, (event.camera, preset_name, event.zone or event.tripwire)))
    return {
        "camera": event.camera,
        "target": target,
        "kind": event.kind.value,
        "event_id": event.id,
        "preset": event.preset or "",
        "preset_name": preset_name,
        "zone": event.zone or "",
        "summary": f"{event.kind.value} at {location}",
        "time": event.time.isoformat(timespec="milliseconds"),
        "time_ms": str(round(event.time.timestamp() * 1000)),
        "uuid": str(uuid.uuid5(uuid.NAMESPACE_OID, event.id)),
    }
