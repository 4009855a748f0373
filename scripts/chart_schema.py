"""Update the chart's values.schema.json from the declarations of the server's options and of `watch`'s config.

Run `python scripts/chart_schema.py`. It replaces the capitalized definitions; edit the rest of the file directly.
"""

import json
from pathlib import Path
from typing import Any

from pydantic import ByteSize
from pydantic.json_schema import GenerateJsonSchema, models_json_schema

from tourwatch_server.config import ServerConfig
from tourwatch_server.connectors.config import WatchConfig
from tourwatch_server.connectors.triggers.profiles import PROFILES

type Schema = dict[str, Any]

SCHEMA_PATH = Path(__file__).parents[1] / "helm" / "tourwatch" / "values.schema.json"
MAX_LINE_LENGTH = 120
# The chart derives these from its other values.
RESERVED_OPTIONS = {"listen", "http", "probes", "replica_id", "require_camera_header", "allow_unauthenticated"} | {
    name for name in ServerConfig.model_fields if name.startswith(("state", "tls_")) or "token" in name
}
SECRET_SCHEMA = {
    "type": ["string", "object"],
    "additionalProperties": False,
    "properties": {"env": {"type": "string"}, "file": {"type": "string"}},
    "minProperties": 1,
    "maxProperties": 1,
}
# Pydantic's pattern accepts any unit, and its schema omits the lower bound.
BYTE_SIZE_SCHEMA = {"type": ["string", "integer"], "pattern": "^[0-9.]*[1-9][0-9.]* ?([kKMGT]i?)?B$", "minimum": 1}


class ValuesSchemaGenerator(GenerateJsonSchema):
    """Generates draft 7 without annotations, and without null, which TOML lacks."""

    def nullable_schema(self, schema: Any) -> Schema:
        return self.generate_inner(schema["schema"])

    def default_schema(self, schema: Any) -> Schema:
        return self.generate_inner(schema["schema"])

    def tuple_schema(self, schema: Any) -> Schema:
        json_schema = super().tuple_schema(schema)
        if "prefixItems" in json_schema:
            json_schema["items"] = json_schema.pop("prefixItems")
        return json_schema


def simplify_schema(node: Any) -> Any:
    """Remove annotations from ``node``, and replace each secret with a reference to ``SECRET_SCHEMA``."""
    if isinstance(node, list):
        return [simplify_schema(item) for item in node]
    if not isinstance(node, dict):
        return node
    if node.get("format") == "password":
        return {"$ref": "#/definitions/Secret"}
    # A field may have the name of an annotation, but its value is then a schema and not a string.
    return {
        key: simplify_schema(value)
        for key, value in node.items()
        if not (key in ("title", "description", "format") and isinstance(value, str))
    }


def generate_definitions() -> Schema:
    _, schema = models_json_schema(
        [(ServerConfig, "validation"), (WatchConfig, "validation")],
        ref_template="#/definitions/{model}",
        schema_generator=ValuesSchemaGenerator,
    )
    definitions: Schema = simplify_schema(schema["$defs"]) | {"Secret": SECRET_SCHEMA}
    options = definitions["ServerConfig"]["properties"]
    for name, field in ServerConfig.model_fields.items():
        if name in RESERVED_OPTIONS:
            del options[name]
        elif field.annotation in (ByteSize, ByteSize | None):
            options[name] = BYTE_SIZE_SCHEMA
    add_converted_inputs(definitions)
    # templates/checks.yaml requires cameras only if `watch` is enabled, and explains why `server` is rejected.
    del definitions["WatchConfig"]["required"], definitions["WatchConfig"]["properties"]["cameras"]["minProperties"]
    return definitions


def add_converted_inputs(definitions: Schema) -> None:
    """Accept the inputs that the models' validators convert, which pydantic's schema omits."""
    settings = definitions["Settings"]["properties"]
    settings["analysis_pixels"] = {"anyOf": [settings["analysis_pixels"], {"const": 0}]}
    definitions["TourStopConfig"]["properties"]["preset"]["type"] = ["string", "integer"]
    trigger = definitions["TriggerConfig"]
    trigger["properties"]["cameras"]["additionalProperties"] = SECRET_SCHEMA | {"type": ["string", "integer", "object"]}
    trigger["properties"]["profile"] = {"enum": list(PROFILES)}
    trigger["required"].remove("start")
    trigger["anyOf"] = [{"required": ["start"]}, {"required": ["profile"]}]


def format_json(node: Any, indent: str = "", prefix: str = "") -> str:
    """Format ``node`` after ``prefix``, on one line wherever it fits."""
    line = indent + prefix + json.dumps(node)
    if len(line) < MAX_LINE_LENGTH or not isinstance(node, dict | list):
        return line
    if isinstance(node, dict):
        brackets, items = "{}", [(f"{json.dumps(key)}: ", value) for key, value in node.items()]
    else:
        brackets, items = "[]", [("", value) for value in node]
    body = ",\n".join(format_json(value, indent + "  ", key) for key, value in items)
    return f"{indent}{prefix}{brackets[0]}\n{body}\n{indent}{brackets[1]}"


def render_schema() -> str:
    schema = json.loads(SCHEMA_PATH.read_text())
    handwritten = {name: value for name, value in schema["definitions"].items() if name[0].islower()}
    return format_json(schema | {"definitions": handwritten | generate_definitions()}) + "\n"


if __name__ == "__main__":
    SCHEMA_PATH.write_text(render_schema())
