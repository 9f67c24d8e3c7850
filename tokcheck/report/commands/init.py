"""Word what `tokcheck init` writes: the config, and its report."""

import json
import re
import textwrap
from collections.abc import Iterator
from pathlib import Path

from tokcheck.commands.init import Found, Survey
from tokcheck.core.settings.config import VERSION
from tokcheck.core.settings.declared import MAPPING, READING
from tokcheck.core.wording import count, listed
from tokcheck.formats.likely import likely_columns
from tokcheck.report.layout import entry_lines, paragraph
from tokcheck.report.lines import Line
from tokcheck.report.visible import visible

_EXAMPLE_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
_FILES_SHOWN = 8
# The hook runs for these, beside the endings that the data has today.
_WATCHED = "jsonl ndjson json csv tsv xlsx parquet arrow gz zst bz2 xz".split()
# `init` has flags for these settings, beside the model and the limit.
_OTHER_SETTINGS = (
    "revision",
    "tokenizer",
    "chat_template",
    "target",
    "train_on",
    "max_completion_length",
    *READING,
)
# The hook is given no file names, so that a change to one file is compared with all the others.
_HOOK = r"""repos:
  - repo: local
    hooks:
      - id: tokcheck
        name: tokcheck
        entry: tokcheck lint --quiet
        language: system
        files: '(?i)\.({endings})$|[._-]\d+$|tokcheck\.toml$'
        pass_filenames: false
        verbose: true
"""


def config_text(survey: Survey) -> str:
    return "".join(f"{line}\n" for line in _config_lines(survey))


def _config_lines(survey: Survey) -> Iterator[str]:
    settings, advice = survey.settings, survey.advice
    yield from (f"version = {VERSION}", "")
    yield "# The base model: a Hub id or a folder. Without it, tokens are not checked."
    yield f"model = {_toml(settings.model)}" if settings.model else f"# model = {_toml(_EXAMPLE_MODEL)}"
    yield from ("", "# The limit in tokens. Keep it equal to the trainer's max_length.")
    if advice and not settings.max_length:
        reason = advice.reason.replace(" of these", " power of two")
        for line in textwrap.wrap(f"`tokcheck stats` recommends this limit: {reason}.", 78):
            yield f"# {line}"
    limit = settings.max_length or (advice and advice.max_length)
    yield f"max-length = {limit}" if limit else "# max-length = 1024"
    yield from ("", "# What `tokcheck lint` checks when it is given no path: files, folders or patterns.")
    yield f"paths = {_list(survey.paths)}"
    if survey.searched:
        yield from (
            "",
            "# Folders to search for data that is added later, and what to leave out of that search.",
        )
        yield f"discover = {_list(survey.searched)}"
        yield f"exclude = {_list(survey.excluded)}" if survey.excluded else '# exclude = ["scratch"]'
    yield from ("", "# Held-out data. A training row that is also in it is an error.")
    yield f"eval = {_list(survey.held_out)}" if survey.held_out else '# eval = ["test.jsonl"]'
    usual = type(settings)()
    if changed := [name for name in _OTHER_SETTINGS if getattr(settings, name) != getattr(usual, name)]:
        yield ""
        yield from (f"{name.replace('_', '-')} = {_toml(getattr(settings, name))}" for name in changed)
    yield from ("", "# Rule ids or families to leave out. `tokcheck rules` lists them.")
    yield '# ignore = ["punctuation"]'
    for file in [file for file in survey.files if not file.shape and file.columns][:_FILES_SHOWN]:
        yield ""
        yield visible(
            f"# tokcheck does not recognize the columns {listed(file.columns)}. Say which to train on:"
        )
        yield from ["# For a classifier, use the keys text and label instead."] * (len(file.columns) > 1)
        yield from ("# [[overrides]]", f"# paths = {_list([file.path])}")
        parts = ("prompt", "answer") if len(file.columns) > 1 else ("text",)
        names = likely_columns(file.columns) or (file.columns if len(file.columns) < 3 else ["COLUMN"] * 2)
        yield from (f"# {part} = {_toml(name)}" for part, name in zip(parts, names, strict=False))
    if unmapped := [file.path for file in survey.files if file.is_unmapped]:
        yield from (
            "",
            "# These files have different columns, so the column settings above are turned off for them.",
            "[[overrides]]",
            f"paths = {_list(unmapped, './')}",
        )
        yield from (f'{name} = ""' for name in MAPPING if name != "system" and getattr(settings, name))


def _toml(value: object) -> str:
    """Write a value for TOML, whose strings are JSON's but cannot hold DEL or an escaped surrogate pair."""
    return json.dumps(value, ensure_ascii=False).replace("\x7f", "\\u007f")


def _list(paths: list[str], lead: str = "") -> str:
    items = [_toml(path if "://" in path else lead + Path(path).as_posix()) for path in paths]
    one_line = f"[{', '.join(items)}]"
    return one_line if len(one_line) < 90 else "[\n" + "".join(f"    {item},\n" for item in items) + "]"


def init_lines(survey: Survey, config: Path, width: int) -> Iterator[Line]:
    for label, is_held_out in (("Training", False), ("Held out", True)):
        texts = [f"{file.path}, {_reading(file)}" for file in survey.files if file.is_held_out == is_held_out]
        if rest := texts[_FILES_SHOWN:]:
            texts[_FILES_SHOWN:] = [f"and {count(len(rest), 'more file')}"]
        yield from entry_lines([(label, texts)], width)
    yield from entry_lines([("Left out", [listed(survey.left_out, 4)])], width)
    if survey.advice and not survey.settings.max_length:
        limit = f"max-length = {survey.advice.max_length}, which fits these rows. Use your trainer's."
        yield from entry_lines([("Limit", [limit])], width)
    to_do = ["name the model"] * (not survey.settings.model)
    to_do += ["map the columns"] * any(not file.shape for file in survey.files)
    then = f"In it, {' and '.join(to_do)}; then run" if to_do else "Now run"
    yield []
    yield [("Wrote", "bold green"), f" {config}. {then} `tokcheck lint`."]
    yield []
    yield from paragraph("To check every commit, add this to .pre-commit-config.yaml:", width)
    yield []
    for line in _HOOK.format(endings=_watched(survey)).splitlines():
        yield [line]


def _reading(file: Found) -> str:
    if file.is_unmapped:
        return "which has different columns"
    return f"read as {file.shape}" if file.shape else "whose columns are not recognized"


def _watched(survey: Survey) -> str:
    """Give the hook's pattern of file endings, quoted for YAML."""
    own = (Path(file.path.partition("[")[0]).suffix[1:].lower() for file in survey.files)
    endings = dict.fromkeys((*_WATCHED, *filter(None, own)))
    return "|".join(map(re.escape, endings)).replace("'", "''")
