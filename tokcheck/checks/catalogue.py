"""Every rule, and which of them a file's settings turn on."""

import importlib
from typing import Any

from tokcheck.checks import stages
from tokcheck.checks.subjects import Setup
from tokcheck.core.errors import TokcheckError, did_you_mean
from tokcheck.core.rule import Rule
from tokcheck.core.settings import Settings

# In the order in which they are listed. Each is a module of this package.
FAMILIES = (
    "file",
    "row",
    "chat",
    "text",
    "whitespace",
    "punctuation",
    "template",
    "token",
    "length",
    "tokenizer",
    "labels",
    "vocab",
    "dataset",
    "target",
)
for _family in FAMILIES:
    importlib.import_module(f"tokcheck.checks.{_family}")

_STAGES: tuple[stages.Stage[Any], ...] = (
    stages.examples,
    stages.tokens,
    stages.files,
    stages.models,
    stages.dataset,
)
_DECLARED = [rule for stage in _STAGES for rule in stage.rules]
RULES: dict[str, Rule[Any]] = {
    rule.id: rule for rule in sorted(_DECLARED, key=lambda rule: FAMILIES.index(rule.family))
}

NO_MODEL = "no model was named"


def check_name(name: str) -> None:
    if name in RULES or name in FAMILIES:
        return
    short = {id.partition("/")[2]: id for id in RULES}
    suggestion = did_you_mean(short.get(name, name), [*RULES, *FAMILIES])
    raise TokcheckError(f'unknown rule "{name}".{suggestion or " `tokcheck rules` lists them."}')


def is_selected(rule: Rule[Any], settings: Settings) -> bool:
    """An id outranks a family, and between equals `ignore` wins."""
    if rule.essential:
        return rule.id not in settings.ignore
    for name in (rule.id, rule.family):
        if name in settings.ignore:
            return False
        if name in settings.select:
            return True
    return not settings.select


def why_not_runnable(rule: Rule[Any], setup: Setup) -> str | None:
    model = setup.model
    if rule.needs is None:
        return None
    if model is None:
        return NO_MODEL
    if rule.needs == "limit" and setup.limit is None:
        return "the model's context window is unknown; give --max-length"
    if rule.needs == "context window" and setup.settings.max_length and not model.config.context_window:
        return "the model's context window is unknown"
    if rule.needs == "base model" and not setup.settings.model:
        return "there is no --model to compare --tokenizer with"
    return None
