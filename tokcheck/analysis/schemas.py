"""Check JSON Schemas without fetching or backtracking. jsonschema is slow to import, so that waits."""

import json
from collections.abc import Iterator
from functools import cache, lru_cache
from typing import Any

import re2

from tokcheck.core.paths import format_path
from tokcheck.core.screen import QUIET
from tokcheck.core.wording import json_type

_MESSAGE_LENGTH = 120
# The keywords whose keys are names of the user's, and those whose values are not schemas at all.
_BY_NAME = ("properties", "definitions", "$defs", "dependencies")
_DATA = ("enum", "const", "default", "examples")


def schema_error(schema: Any) -> str | None:
    """Say why a tool's parameters are not a JSON Schema. A tool that has none may leave them out."""
    if schema is None:
        return None
    return _compile(json.dumps(schema))[1] if isinstance(schema, dict) else f"they are {json_type(schema)}"


def argument_error(schema: Any, arguments: Any) -> str | None:
    """Say how an object of arguments breaks a valid schema. Other rules report other mistakes."""
    if not isinstance(schema, dict) or not isinstance(arguments, dict):
        return None
    from referencing.exceptions import Unresolvable

    validator, _ = _compile(json.dumps(schema))
    try:
        error = next(validator.iter_errors(arguments), None) if validator else None
    except (Unresolvable, RecursionError):
        return "the schema has a $ref that leads outside it, or in a circle"
    return _describe(error) if error else None


@lru_cache(maxsize=4096)
def _compile(written: str) -> tuple[Any, str | None]:
    """Give a validator for the schema, or else the reason why it is invalid."""
    from referencing import Registry

    schema, kind = _normalized(json.loads(written)), _validator_class()
    if (error := next(kind(kind.META_SCHEMA).iter_errors(schema), None)) is None:
        return kind(schema, registry=Registry()), None
    if error.path and error.path[-1] == "type":
        found = json.dumps(error.instance)[:40]
        return None, f"{format_path(tuple(error.path))} is {found}, which is no JSON type"
    return None, _describe(error)


def _normalized(schema: Any) -> Any:
    """Rewrite the providers' own spellings as Draft 7, and remove what is unsafe to evaluate."""
    if isinstance(schema, list):
        return list(map(_normalized, schema))
    if not isinstance(schema, dict):
        return schema
    for key, value in schema.items():
        if key in _BY_NAME and isinstance(value, dict):
            schema[key] = {name: _normalized(each) for name, each in value.items()}
        elif key not in _DATA:
            schema[key] = _normalized(value)
    # Gemini writes its types in capitals, and OpenAPI marks what may be null.
    if isinstance(schema.get("type"), str):
        schema["type"] = schema["type"].lower()
        if schema.get("nullable") is True and schema["type"] != "null":
            schema["type"] = [schema["type"], "null"]
    # jsonschema would match these with Python's own engine, which a hostile pattern can stall.
    if schema.pop("patternProperties", None):
        schema.pop("additionalProperties", None)
    # A dialect of its own would swap in another validator.
    schema.pop("$schema", None)
    return schema


@cache
def _validator_class() -> Any:
    from jsonschema import Draft7Validator, ValidationError, validators

    def pattern(validator: Any, regex: str, instance: Any, schema: Any) -> Iterator[Any]:
        try:
            if isinstance(instance, str) and not re2.search(regex, instance, QUIET):
                yield ValidationError(f"{instance!r} does not match {regex!r}")
        except (re2.error, UnicodeEncodeError):
            return  # Look-around is valid in a schema, and RE2 cannot judge it.

    return validators.extend(Draft7Validator, {"pattern": pattern})


def _describe(error: Any) -> str:
    message: str = "..." * (len(error.message) > _MESSAGE_LENGTH) + error.message[-_MESSAGE_LENGTH:]
    return f"{format_path(tuple(error.path))}: {message}" if error.path else message
