"""Checks a request's route, parameters and body against Google's discovery documents."""

import functools
import importlib.util
import json
import re
from pathlib import Path

_TYPES = {"string": str, "boolean": bool, "integer": int, "number": (int, float)}


@functools.cache
def document(api):
    package = Path(importlib.util.find_spec("googleapiclient").origin).parent
    return json.loads((package / "discovery_cache" / "documents" / f"{api}.json").read_text())


@functools.cache
def _routes(api):
    def methods(resource):
        yield from resource.get("methods", {}).values()
        for inner in resource.get("resources", {}).values():
            yield from methods(inner)

    found = []
    for method in methods(document(api)):
        path = document(api)["servicePath"] + method.get("flatPath", method["path"])
        found.append((re.sub(r"\{[^}]*\}", "([^/]+)", f"/{path}"), method))
    return found


def check_request(api, verb, path, query, body):
    """The method's id and its path's variables. Raises ValueError for what Google would refuse."""
    for pattern, method in _routes(api):
        if method["httpMethod"] == verb and (match := re.fullmatch(pattern, path)):
            if unknown := set(query) - {*method["parameters"], "$alt"}:
                raise ValueError(f"{method['id']} has no parameter {unknown}")
            if "request" in method:
                check_value(api, method["request"], body, "body")
            return method["id"], match.groups()
    raise ValueError(f"{api} has no {verb} {path}")


def check_value(api, schema, value, where):
    schema = document(api)["schemas"][schema["$ref"]] if "$ref" in schema else schema
    kind = schema["type"]
    if "enum" in schema:
        valid = value in schema["enum"] or type(value) is int  # the TPU client sends numbers
    else:
        valid = isinstance(value, {"object": dict, "array": list, **_TYPES}[kind])
    if not valid or ("pattern" in schema and not re.fullmatch(schema["pattern"], value)):
        raise ValueError(f"{where}={value!r} is no valid {kind}")
    if schema.get("format") == "int64" and not value.isdigit():
        raise ValueError(f"{where}={value!r} is no number")
    for item in value if kind == "array" else []:
        check_value(api, schema["items"], item, where)
    for name, item in value.items() if kind == "object" else []:
        inner = schema.get("properties", {}).get(name) or schema.get("additionalProperties")
        if inner is None:
            raise ValueError(f"{where} has no field {name}")
        check_value(api, inner, item, f"{where}.{name}")
