"""Settle the settings of a run whose files have configs that differ."""

from collections.abc import Mapping
from typing import Any

from msgspec.structs import replace

from tokcheck.core.errors import TokcheckError
from tokcheck.core.settings.declared import RunSettings
from tokcheck.core.wording import listed

_STRICTEST_FIRST = ("warning", "error", "never")
_DEFAULTS = RunSettings()


def run_settings(by_path: Mapping[str, RunSettings]) -> RunSettings:
    """Settle each setting that the files disagree on, whatever their order.

    A gate takes the strictest value. Any other setting comes from the first file, by path, that has one.
    """
    every = [by_path[path] for path in sorted(by_path)]
    common: dict[str, Any] = {}
    for name in RunSettings.__struct_fields__:
        values = [getattr(settings, name) for settings in every]
        if all(value == values[0] for value in values):
            continue
        given = [value for value in values if value != getattr(_DEFAULTS, name)]
        if name == "baseline" and len(set(given)) > 1:
            raise TokcheckError(
                f"The files' configs name different baselines ({listed(sorted(set(given)))}): "
                "check the files separately, or give --baseline."
            )
        if name == "fail_on":
            common[name] = min(values, key=_STRICTEST_FIRST.index)
        else:
            common[name] = min(given) if name == "budget" else given[0]
    return replace(every[0], **common)
