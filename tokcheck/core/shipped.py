"""The data in the top-level rules/ folder."""

import datetime
from functools import cache
from pathlib import Path
from typing import TypeVar

import msgspec

from tokcheck.core.errors import TokcheckError

Table = TypeVar("Table")


class Target(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    label: str
    source: str
    as_of: datetime.date
    default_max_length: int | None = None
    # It ends plain text and completions with the EOS token itself.
    appends_eos: bool = False
    # Its collator takes every token that equals the pad token out of the loss.
    masks_padding_by_id: bool = False
    # The stored masks that it follows: always, and only beside "prompt" and "completion".
    masks: tuple[str, ...] = ()
    masks_beside_text: tuple[str, ...] = ()


def shipped_folder() -> Path:
    # importlib.resources cannot find force-included files in an editable install. The pyproject.toml
    # test keeps an installed tokcheck away from the unrelated site-packages/rules.
    package = Path(__file__).resolve().parent.parent
    checkout = package.parent
    if (checkout / "pyproject.toml").is_file() and (checkout / "rules").is_dir():
        return checkout / "rules"
    return package / "_rules"


def load_shipped(name: str, kind: type[Table]) -> Table:
    return msgspec.toml.decode((shipped_folder() / name).read_bytes(), type=kind)


@cache
def load_target(name: str) -> Target:
    known = sorted(file.stem for file in (shipped_folder() / "targets").glob("*.toml"))
    if name not in known:
        raise TokcheckError(f'Unknown target "{name}": choose from {", ".join(known)}.')
    return load_shipped(f"targets/{name}.toml", Target)
