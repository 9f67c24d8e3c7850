"""Run `diff` and `rejects` from a script. docs/reference/python.md is the manual."""

from pathlib import Path
from typing import Any

from tokcheck.api.arguments import parse_call
from tokcheck.api.calls import Data, PathLike, library_call
from tokcheck.commands import diff as comparing
from tokcheck.commands.rejects import write_rejects
from tokcheck.core.errors import TokcheckError
from tokcheck.core.finding import Finding
from tokcheck.core.settings.declared import OLD_SETTINGS
from tokcheck.report.commands.diff import diff_record, render_diff
from tokcheck.report.formats import DIFF_FORMATS


class Diff:
    """This is what changed between two versions of a dataset."""

    def __init__(self, difference: comparing.Difference) -> None:
        self._difference = difference

    @property
    def passed(self) -> bool:
        """Tell whether the new findings pass the gate."""
        return not self._difference.failed

    @property
    def summary(self) -> dict[str, Any]:
        """Give the counts, such as `added`, `removed` and `edited`, as the JSON report has them."""
        return dict(diff_record(self._difference)["summary"])

    @property
    def findings(self) -> list[Finding]:
        """List the findings that are new."""
        return list(self._difference.new.findings)

    def render(self, format: str = "text") -> str:
        if format not in DIFF_FORMATS:
            raise TokcheckError(f"The format cannot be {format!r}: choose from {', '.join(DIFF_FORMATS)}.")
        return render_diff(self._difference, format)

    def __str__(self) -> str:
        return self.render()


def diff(
    old: "Data",
    new: "Data | None" = None,
    *,
    against: str | None = None,
    progress: bool = False,
    **settings: Any,
) -> Diff:
    """Compare two versions of a dataset, as `tokcheck diff` does.

    It takes the arguments of `lint`. With `against`, `old_model` or the like, give only the one dataset.
    """
    apart = {name: value for name in OLD_SETTINGS if (value := settings.pop(f"old_{name}", None)) is not None}
    if (new is None) != bool(against) and (against or not apart):
        raise TokcheckError(
            "Give two versions of the data to compare, or one version with `against` or `old_model`."
        )
    unset = dict.fromkeys(("revision", "tokenizer") if "model" in apart else ())
    with library_call(progress) as (scratch, observer):
        versions = []
        for name, data, own in (
            ("old", old, settings | unset | apart),
            ("new", old if new is None else new, settings),
        ):
            (scratch / name).mkdir()
            versions.append(comparing.Version(*parse_call(data, own, scratch / name, False, f"<{name}>")))
        return Diff(comparing.diff(versions[0], versions[1], observer, against, {}))


def rejects(prepared: PathLike, output: PathLike) -> list[Path]:
    """Write the rejected rows of a prepared folder, as `tokcheck rejects` does, and list their files."""
    return [each.path for each in write_rejects(Path(prepared), Path(output)).files]
