"""The upload formats share these ways to say what a service would refuse."""

from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from tokcheck.core.example import Record
from tokcheck.core.paths import FieldPath
from tokcheck.core.targets import Upload
from tokcheck.core.wording import JSON_TYPES, listed, quoted


class Refusal(NamedTuple):
    """A refusal is one thing in a row that a service would not take."""

    # It follows the service's name, as in "takes no tools".
    message: str
    path: FieldPath = ()
    # False where the service's docs leave it open.
    is_sure: bool = True


class UnsupportedError(Exception):
    """No way of writing the example would suit the service."""

    def __init__(self, message: str, path: FieldPath = ()) -> None:
        self.refusal = Refusal(message, path)


def objects_in(holder: Any, key: str, path: FieldPath = ()) -> Iterator[tuple[FieldPath, Record]]:
    """Yield each object in a list, with its path. Anything else there already has a finding."""
    items = holder.get(key) if isinstance(holder, dict) else None
    for at, item in enumerate(items if isinstance(items, list) else ()):
        if isinstance(item, dict):
            yield (*path, key, at), item


def lacking(record: Record, keys: Iterable[str], kind: type) -> Iterator[Refusal]:
    """Refuse each of `keys` under which the record has no value of this `kind`."""
    for key in keys:
        if not isinstance(record.get(key), kind):
            has = listed(map(quoted, record))
            yield Refusal(f"wants {JSON_TYPES[kind]} under {quoted(key)}, and the row has {has}")


def role_refusals(turn: Record, path: FieldPath, upload: Upload) -> Iterator[Refusal]:
    role = turn.get("role")
    if role in upload.unconfirmed_roles:
        yield Refusal(f"is not known to take the role {quoted(role)}", (*path, "role"), is_sure=False)
    elif role not in upload.roles:
        written = f"the role {quoted(role)}" if isinstance(role, str) else 'a turn with no "role"'
        yield Refusal(f"refuses {written}: its roles are {listed(upload.roles)}", path)
