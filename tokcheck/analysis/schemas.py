"""JSON Schema checks that fetch nothing and never backtrack. jsonschema is imported on first use."""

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


def schema_fault(schema: Any) -> str | None:
    """A tool with no parameters may leave them out."""
    if schema is None:
        return None
    return _compile(json.dumps(schema))[1] if isinstance(schema, dict) else f"they are {json_type(schema)}"


def violation(schema: Any, arguments: dict[str, Any]) -> str | None:
    """None too when the schema itself is at fault, which is another rule's finding."""
    validator = _compile(json.dumps(schema))[0] if isinstance(schema, dict) else None
    if validator is None:
        return None
    from referencing.exceptions import Unresolvable

    try:
        return _describe(next(validator.iter_errors(arguments), None))
    except (Unresolvable, RecursionError):
        return "the schema has a $ref that leads outside it, or in a circle"


@lru_cache(maxsize=4096)
def _compile(written: str) -> tuple[Any, str | None]:
    from referencing import Registry

    schema, kind = _tamed(json.loads(written)), _validator_class()
    error = next(kind(kind.META_SCHEMA).iter_errors(schema), None)
    if error is not None and error.path and error.path[-1] == "type":
        return (
            None,
            f"{format_path(tuple(error.path))} is {json.dumps(error.instance)[:40]}, which is no JSON type",
        )
    return (None, _describe(error)) if error else (kind(schema, registry=Registry()), None)


def _tamed(schema: Any) -> Any:
    if isinstance(schema, list):
        return list(map(_tamed, schema))
    if not isinstance(schema, dict):
        return schema
    for key, value in schema.items():
        if key in _BY_NAME and isinstance(value, dict):
            schema[key] = {name: _tamed(each) for name, each in value.items()}
        elif key not in _DATA:
            schema[key] = _tamed(value)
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


def _describe(error: Any) -> str | None:
    if error is None:
        return None
    message = (
        error.message if len(error.message) <= _MESSAGE_LENGTH else f"...{error.message[-_MESSAGE_LENGTH:]}"
    )
    return f"{format_path(tuple(error.path))}: {message}" if error.path else str(message)
