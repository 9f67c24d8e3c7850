"""The HTML report is one file that asks for nothing else. Jinja escapes all that it is given."""

import base64
import hashlib
from functools import cache
from pathlib import Path
from typing import Any

import jinja2

from tokcheck.commands.outcome import Outcome
from tokcheck.core.finding import SEVERITIES
from tokcheck.core.version import __version__
from tokcheck.core.wording import listed
from tokcheck.report.groups import group_findings, location
from tokcheck.report.lines import plain
from tokcheck.report.page import charts
from tokcheck.report.page.samples import shown_rows
from tokcheck.report.selection import fitted
from tokcheck.report.summary.entries import entries
from tokcheck.report.summary.overview import place_name
from tokcheck.report.summary.verdict import verdict
from tokcheck.report.visible import clip, shortened

ENDINGS = (".html", ".htm")
HASH_SIGN = "&#35;"

_MOST_BYTES = 4_500_000
_USUALLY_SHOWN = 100
_MOST_TERMS = 50
_MOST_PARAGRAPHS = 50
# They have sections of their own.
_APART = ("Terms", "Cost", "Length", "Skipped")


def render(outcome: Outcome) -> str:
    facts = {label: texts[:_MOST_PARAGRAPHS] for label, texts in entries(outcome) if any(texts)}
    samples = next(iter(outcome.token_samples.values()), None)
    values = {
        "version": __version__,
        "title": listed((file.source.path for file in outcome.files), 2),
        "outcome": outcome,
        "verdict": plain(verdict(outcome)),
        "overview": {label: texts for label, texts in facts.items() if label not in _APART},
        "facts": facts,
        "totals": {severity: outcome.total(severity) for severity in SEVERITIES},
        "groups": group_findings(outcome),
        "lengths": charts.length_chart(outcome),
        "ranks": samples and charts.rank_chart(samples.id_counts),
        "samples": shown_rows(outcome),
        "terms": [(term, place_name(term.first, outcome)) for term in outcome.terms[:_MOST_TERMS]],
    }
    most = _USUALLY_SHOWN if outcome.settings.max_findings is None else min(len(outcome.findings), 20_000)
    return fitted(lambda shown: _template().render(values, shown=shown), most, _MOST_BYTES)


@cache
def _template() -> jinja2.Template:
    def read(name: str) -> str:
        return Path(charts.__file__).with_name(name).read_text(encoding="utf-8")

    def legible(value: Any) -> Any:
        return shortened(value, 2000) if type(value) is str else value

    environment = jinja2.Environment(
        autoescape=True,
        finalize=legible,
        trim_blocks=True,
        lstrip_blocks=True,
        undefined=jinja2.StrictUndefined,
    )
    environment.filters |= {"number": "{:,}".format, "place": location, "clip": clip}
    style, script = read("page.css"), read("page.js")
    # The policy lets these two act and nothing else, should any text ever get past the escaping.
    policy = f"default-src 'none'; img-src data:; style-src {_digest(style)}; script-src {_digest(script)}"
    return environment.from_string(
        read("page.jinja"), {"style": style, "script": script, "policy": policy, "plot": charts}
    )


def _digest(text: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()}'"
