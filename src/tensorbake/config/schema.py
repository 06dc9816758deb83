"""The JSON schema of a user's config file, derived from the models that validate it."""

from typing import Any

import msgspec

from tensorbake.config.model import Config
from tensorbake.formats import find_format, format_class
from tensorbake.support.plugins import entry_points, load_plugins, plugin_names
from tensorbake.user_code import Call


def config_schema() -> dict[str, Any]:
    steps = {name: _inline(one.STEP) for name, one in load_plugins("tensorbake.steps").items()}
    kinds = {
        name: _inline(one.DATASET) for name, one in load_plugins("tensorbake.datasets").items()
    }
    schema = _inline(Config)
    sections = schema["properties"]
    recipe = {
        "type": "array",
        "items": {
            "type": "object",
            "properties": steps,
            "additionalProperties": False,
            "minProperties": 1,
            "maxProperties": 1,
        },
    }
    target = sections["targets"]["additionalProperties"]
    for internal in ("routes", "format_keys", "list_functions"):
        del target["properties"][internal]
    formats = [*plugin_names("tensorbake.formats"), *entry_points("tensorbake.formats")]
    for name in formats:
        target["properties"] |= _inline(format_class(find_format(name, "")).Keys)["properties"]
    target["properties"]["lists"]["items"]["anyOf"].append(_inline(Call))
    target["properties"]["format"] = {"enum": formats}
    steps |= {name: {"type": ["object", "null"]} for name in entry_points("tensorbake.steps")}
    target["properties"]["recipe"] = {"anyOf": [{"type": ["string", "null"]}, recipe]}
    for name, kind in kinds.items():
        kind["properties"]["kind"] = {"const": name}
    # A user's file is merged over the defaults, which supply what it leaves out.
    for merged in (schema, target, *kinds.values()):
        merged["required"] = []
    sections["recipes"]["additionalProperties"] = recipe
    sections["datasets"]["additionalProperties"] = {"anyOf": list(kinds.values())}
    sections["targets"]["additionalProperties"] = {"anyOf": [target, {"type": "null"}]}
    evaluation = sections["evaluations"]["additionalProperties"] | {"required": []}
    sections["evaluations"]["additionalProperties"] = {"anyOf": [evaluation, {"type": "null"}]}
    schema["additionalProperties"] = {"type": "string", "description": "A dataset's path."}
    return {"$schema": "https://json-schema.org/draft/2020-12/schema", **schema}


def _inline(model: type) -> dict[str, Any]:
    """A model's schema, with each reference replaced by what it refers to."""
    root = msgspec.json.schema(model)

    def expand(node: Any) -> Any:
        if isinstance(node, list):
            return [expand(item) for item in node]
        if not isinstance(node, dict):
            return node
        referred = root["$defs"][node["$ref"].rpartition("/")[2]] if "$ref" in node else {}
        return {k: expand(v) for k, v in (referred | node).items() if k not in ("$ref", "$defs")}

    expanded: dict[str, Any] = expand(root)
    return expanded
