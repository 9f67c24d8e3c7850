"""Turns that are not written as a trainer's config says."""

from typing import Any

from tokcheck.core.wording import listed, quoted
from tokcheck.formats.row_format import Spelling
from tokcheck.targets.trainers.job import Misreading


def misspelt_turn(turns: Any, column: str, spelling: Spelling, trainer: str, keys: str) -> Misreading | None:
    """`keys` names the config's settings for them."""
    hint = f"Give the rows' own keys and roles under {keys}."
    if not isinstance(turns, list) or not all(isinstance(turn, dict) for turn in turns):
        return Misreading("no turns", f"{trainer} wants a list of turns in {quoted(column)}", hint, (column,))
    roles = dict(spelling.roles)
    for at, turn in enumerate(turns):
        needed = (spelling.role_key, *[spelling.content_key] * (not turn.get("tool_calls")))
        if lacking := [key for key in needed if key not in turn]:
            message = (
                f"{trainer} looks for {quoted(lacking[0])} in a turn that has {listed(map(quoted, turn))}"
            )
            return Misreading(f"key {lacking[0]}", message, hint, (column, at))
        if (role := str(turn[spelling.role_key])) not in roles:
            message = f"{trainer} knows the roles {listed(map(quoted, roles))}, and not {quoted(role)}"
            return Misreading("role", message, hint, (column, at, spelling.role_key))
    return None
