"""The HTML report is one file that asks for nothing else. Jinja escapes all that it is given."""

import base64
import hashlib
import re
from functools import cache
from pathlib import Path
from typing import Any

import jinja2

from tokcheck.commands.outcome import Outcome
from tokcheck.core.finding import SEVERITIES
from tokcheck.core.version import __version__
from tokcheck.core.wording import listed
from tokcheck.report.folding import divided, style_summary, terms_matter
from tokcheck.report.groups import location
from tokcheck.report.lines import plain
from tokcheck.report.page import charts
from tokcheck.report.page.samples import shown_rows
from tokcheck.report.page.tables import tables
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
_APART = ("Terms", "Length", "Held out", "Mix", "Sample", "Classes", "Tags")
# Their texts name commands and flags, between backticks.
_WITH_COMMANDS = ("Skipped", "Config", "Not fixed")


def render(outcome: Outcome) -> str:
    facts = {label: texts[:_MOST_PARAGRAPHS] for label, texts in entries(outcome) if any(texts)}
    samples = next(iter(outcome.token_samples.values()), None)
    groups, folded = divided(outcome, keeps_terms=True)
    terms = outcome.terms[:_MOST_TERMS] if terms_matter(outcome) else []
    values = {
        "version": __version__,
        "title": listed((file.source.path for file in outcome.files), 2),
        "outcome": outcome,
        "verdict": re.split(r"(?<=\.) (?=[A-Z])", plain(verdict(outcome)), maxsplit=1),
        "overview": {label: texts for label, texts in facts.items() if label not in _APART},
        "facts": facts,
        "totals": {
            each: sum(group.total for group in groups + folded if group.severity == each)
            for each in SEVERITIES
        },
        "groups": groups,
        "folded": folded,
        "style_summary": folded and style_summary(folded, outcome),
        "with_commands": _WITH_COMMANDS,
        "tables": list(tables(outcome)),
        "lengths": charts.length_chart(outcome),
        "ranks": samples and charts.rank_chart(samples.id_counts),
        "samples": shown_rows(outcome),
        "terms": [(term, place_name(term.first, outcome)) for term in terms],
    }
    most = _USUALLY_SHOWN if outcome.settings.max_findings is None else min(len(outcome.listed), 20_000)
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
