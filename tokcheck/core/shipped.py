"""Read the data in the top-level rules/ folder."""

import datetime
import tomllib
from functools import cache
from pathlib import Path
from typing import Any, TypeVar

import msgspec

from tokcheck.core.errors import TokcheckError

Table = dict[str, Any]
Kind = TypeVar("Kind")

_USERS_OWN = "your config"
# Prices age and services end, so the tests put a fixed day here.
clock = datetime.date.today


class Cited(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """These figures come from one place. A shipped file names an entry of its [sources] with `from`."""

    source: str = _USERS_OWN
    as_of: datetime.date | None = None
    # The source shows no date, so `as_of` is when it was read.
    undated: bool = False
    # It was read in someone else's copy or report, and not at the owner's.
    second_hand: bool = False


def today() -> datetime.date:
    return clock()


def shipped_folder() -> Path:
    # importlib.resources cannot find force-included files in an editable install. The pyproject.toml
    # test keeps an installed tokcheck away from the unrelated site-packages/rules.
    package = Path(__file__).resolve().parent.parent
    checkout = package.parent
    if (checkout / "pyproject.toml").is_file() and (checkout / "rules").is_dir():
        return checkout / "rules"
    return package / "_rules"


@cache
def shipped_targets() -> tuple[str, ...]:
    return tuple(sorted(file.stem for file in (shipped_folder() / "targets").glob("*.toml")))


@cache
def read_shipped(name: str) -> Table:
    """Read a shipped file, with each `from` replaced by the source that it names."""
    document = tomllib.loads((shipped_folder() / name).read_text(encoding="utf-8"))
    sources = document.pop("sources", {})

    def cited(table: Table) -> Table:
        inner = {key: cited(value) if isinstance(value, dict) else value for key, value in table.items()}
        return inner | sources[inner.pop("from")] if "from" in inner else inner

    return cited(document)


def closed_models() -> list[str]:
    """List the names that --model takes besides Hub ids and folders."""
    services = (read_shipped(f"targets/{name}.toml").get("service", {}) for name in shipped_targets())
    return [model for each in services if not each.get("open_models") for model in each.get("models", ())]


def overridden(shipped: Table, own: Table, kind: type[Kind], where: str) -> Kind:
    """Convert a shipped table, once the user's `own` figures have replaced or added to it."""
    try:
        return msgspec.convert(_merged(shipped, own), kind)
    except msgspec.ValidationError as error:
        cause = str(error).replace("`", "").replace("$", where).replace("[...]", ".NAME")
        raise TokcheckError(f"The config's [{where}] cannot be used: {cause}.") from None


def _merged(shipped: Table, own: Table) -> Table:
    # A figure of the user's must not pass for the shipped source's, nor end when that did.
    dropped = (
        (*Cited.__struct_fields__, "ends") if not all(isinstance(each, dict) for each in own.values()) else ()
    )
    merged = {key: value for key, value in shipped.items() if key not in dropped}
    for key, value in own.items():
        below = merged.get(key)
        merged[key] = _merged(below, value) if isinstance(value, dict) and isinstance(below, dict) else value
    return merged
