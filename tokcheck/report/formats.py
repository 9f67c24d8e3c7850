"""Every format of the report of `lint`, `fix` and `prepare`. To add one, list it here and in ReportFormat."""

from collections.abc import Callable
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING

from tokcheck.core.settings import ReportFormat
from tokcheck.report.visible import without_log_commands

if TYPE_CHECKING:
    from tokcheck.pipeline.outcome import Outcome

_IN_JSON, _IN_XML, _IN_TEXT = "\\u0023", "&#35;", "<U+0023>"
# The module with its `render`, the ending of a file that implies it, and how it spells a # that must not act.
_FORMATS: dict[ReportFormat, tuple[str, tuple[str, ...], str]] = {
    "text": ("text", (".txt",), _IN_TEXT),
    "json": ("json", (".json",), _IN_JSON),
    "sarif": ("ci.sarif", (".sarif", ".sarif.json"), _IN_JSON),
    "github": ("ci.github", (), _IN_TEXT),
    "gitlab": ("ci.gitlab", (), _IN_JSON),
    "junit": ("ci.junit", (".xml",), _IN_XML),
    "markdown": ("markdown", (".md",), _IN_TEXT),
    "html": ("html.page", (".html", ".htm"), _IN_XML),
}


def render(outcome: "Outcome", format: ReportFormat) -> str:
    module, _, hash_sign = _FORMATS[format]
    renderer: Callable[[Outcome], str] = import_module(f"tokcheck.report.{module}").render
    return without_log_commands(renderer(outcome), hash_sign).rstrip("\n") + "\n"


def implied_by(output: Path) -> ReportFormat | None:
    name = output.name.lower()
    return next(
        (format for format, (_, endings, _) in reversed(_FORMATS.items()) if name.endswith(endings)), None
    )
