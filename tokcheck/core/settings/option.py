"""An option describes a setting. Its flag, variable, config key and help all follow from it."""

from dataclasses import dataclass
from typing import Literal

Group = Literal["Model", "Input", "Rules", "Terms", "Report", "Dataset", "Cost", "Work"]


@dataclass(frozen=True)
class Option:
    # The heading in --help. Commands take flags by group or by name.
    group: Group
    # Stands for the value in --help. A switch has none, and a Literal's choices stand for themselves.
    value: str
    # --help adds the default, unless that is None.
    help: str
    short: str | None = None
    # A config arrives with any repository that one clones, so it must never be able to run code.
    only_in: Literal["flags", "config"] | None = None
    # A config's paths are relative to it. A "name" is one only if it looks like a path, or exists.
    holds: Literal["rules", "path", "paths", "name"] | None = None
    # For an error, where the type does not say it well.
    expected: str | None = None
    # It cannot change what `prepare` writes, so the manifest leaves it out.
    is_incidental: bool = False
