"""What the upload formats share."""

from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from tokcheck.core.example import Record
from tokcheck.core.paths import FieldPath
from tokcheck.core.targets import Upload
from tokcheck.core.wording import JSON_TYPES, listed, quoted


class Refusal(NamedTuple):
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
    """The shape has been read, so whatever else is there already has a finding."""
    items = holder.get(key) if isinstance(holder, dict) else None
    listed = items if isinstance(items, list) else ()
    return (((*path, key, at), item) for at, item in enumerate(listed) if isinstance(item, dict))


def lacking(record: Record, keys: Iterable[str], kind: type) -> Iterator[Refusal]:
    for key in keys:
        if not isinstance(record.get(key), kind):
            yield Refusal(
                f"wants {JSON_TYPES[kind]} under {quoted(key)}, and the row has {listed(map(quoted, record))}"
            )


def role_refusals(turn: Record, path: FieldPath, upload: Upload) -> Iterator[Refusal]:
    role = turn.get("role")
    if role in upload.unconfirmed_roles:
        yield Refusal(f"is not known to take the role {quoted(role)}", (*path, "role"), is_sure=False)
    elif role not in upload.roles:
        written = f"the role {quoted(role)}" if isinstance(role, str) else 'a turn with no "role"'
        yield Refusal(f"refuses {written}: its roles are {listed(upload.roles)}", path)


def turn_refusals(record: Record, upload: Upload, content: type, described: str) -> Iterator[Refusal]:
    yield from lacking(record, ["messages"], list)
    yield from lacking(record, record.keys() & {"system"}, content)
    for path, turn in objects_in(record, "messages"):
        yield from role_refusals(turn, path, upload)
        if not isinstance(turn.get("content"), content):
            yield Refusal(f"wants the content of a turn as {described}", (*path, "content"))
