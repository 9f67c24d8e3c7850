"""What `init` writes: the config, and the words on the terminal."""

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
# Those that `init` has flags for, beside the model and the limit.
_OTHER_SETTINGS = ("revision", "tokenizer", "chat_template", "target", "train_on", *READING)


def config_text(survey: Survey) -> str:
    return "".join(f"{line}\n" for line in _config_lines(survey))


def _config_lines(survey: Survey) -> Iterator[str]:
    settings, advice = survey.settings, survey.advice
    yield from (f"version = {VERSION}", "")
    yield "# The base model: a Hub id or a folder. Without it, tokens are not checked."
    yield f"model = {_toml(settings.model)}" if settings.model else f"# model = {_toml(_EXAMPLE_MODEL)}"
    yield ""
    yield "# The trainer's limit in tokens. Keep the two equal."
    if advice and not settings.max_length:
        reason = advice.reason.replace(" of these", " power of two")
        yield from (
            f"# {line}" for line in textwrap.wrap(f"`tokcheck stats` advises this one: {reason}.", 78)
        )
    limit = settings.max_length or (advice and advice.max_length)
    yield f"max-length = {limit}" if limit else "# max-length = 1024"
    yield from (
        "",
        "# What `tokcheck lint` checks when it is given no path: files, folders or patterns.",
        f"paths = {_list(survey.paths)}",
    )
    if survey.searched:
        yield from ("", "# Where it also looks for data that is added later, and what it leaves out there.")
        yield f"discover = {_list(survey.searched)}"
        yield f"exclude = {_list(survey.excluded)}" if survey.excluded else '# exclude = ["scratch"]'
    yield from ("", "# Held-out data. A training row that is also in it is an error.")
    yield f"eval = {_list(survey.held_out)}" if survey.held_out else '# eval = ["test.jsonl"]'
    usual = type(settings)()
    if given := [name for name in _OTHER_SETTINGS if getattr(settings, name) != getattr(usual, name)]:
        yield ""
        yield from (f"{name.replace('_', '-')} = {_toml(getattr(settings, name))}" for name in given)
    yield from (
        "",
        "# Rule ids or families to leave out. `tokcheck rules` lists them.",
        '# ignore = ["punctuation"]',
    )
    for file in [file for file in survey.files if not file.shape and file.columns][:_FILES_SHOWN]:
        yield from (
            "",
            visible(f"# No known shape has the columns {listed(file.columns)}. Say which to train on:"),
        )
        yield from ("# [[overrides]]", f"# paths = {_list([file.path])}")
        parts = ("prompt", "answer") if len(file.columns) > 1 else ("text",)
        yield from (
            f"# {part} = {_toml(name)}"
            for part, name in zip(parts, likely_columns(file.columns) or file.columns, strict=False)
        )
    if unmapped := [file.path for file in survey.files if file.is_unmapped]:
        yield from ("", "# These have other columns.", "[[overrides]]", f"paths = {_list(unmapped, './')}")
        yield from (f'{name} = ""' for name in MAPPING if name != "system" and getattr(settings, name))


def _toml(text: str) -> str:
    """TOML's strings are JSON's, but that they cannot hold DEL or an escaped surrogate pair."""
    return json.dumps(text, ensure_ascii=False).replace("\x7f", "\\u007f")


def _list(paths: list[str], lead: str = "") -> str:
    items = [_toml(path if "://" in path else lead + Path(path).as_posix()) for path in paths]
    one_line = f"[{', '.join(items)}]"
    return one_line if len(one_line) < 90 else "[\n" + "".join(f"    {item},\n" for item in items) + "]"


def init_lines(survey: Survey, config: Path, width: int) -> Iterator[Line]:
    entries = []
    for label, is_held_out in (("Training", False), ("Held out", True)):
        files = [file for file in survey.files if file.is_held_out == is_held_out]
        texts = [f"{file.path}, {_reading(file)}" for file in files]
        rest = len(texts) - _FILES_SHOWN
        entries.append((label, texts[:_FILES_SHOWN] + [f"and {count(rest, 'more file')}"] * (rest > 0)))
    yield from entry_lines([*entries, ("Left out", [listed(survey.left_out, 4)])], width)
    to_do = ["name the model"] * (not survey.settings.model)
    to_do += ["map the columns"] * any(not file.shape for file in survey.files)
    yield []
    yield [
        ("Wrote", "bold green"),
        f" {config}. " + (f"In it, {' and '.join(to_do)}; then run" if to_do else "Now run"),
        " `tokcheck lint`.",
    ]
    yield []
    yield from paragraph("To check every commit, add this to .pre-commit-config.yaml:", width)
    yield []
    for line in _hook(survey):
        yield [line]


def _reading(file: Found) -> str:
    if file.is_unmapped:
        return "which has other columns"
    return f"read as {file.shape}" if file.shape else "of no known shape"


def _hook(survey: Survey) -> list[str]:
    """It is given no file names, so that a change to one file is compared with all the others."""
    own = (Path(file.path.partition("[")[0]).suffix[1:].lower() for file in survey.files)
    endings = dict.fromkeys((*_WATCHED, *filter(None, own)))
    watched = "|".join(re.escape(ending) for ending in endings).replace("'", "''")
    return [
        "repos:",
        "  - repo: local",
        "    hooks:",
        "      - id: tokcheck",
        "        name: tokcheck",
        "        entry: tokcheck lint",
        "        language: system",
        f"        files: '(?i)\\.({watched})$|[._-]\\d+$|tokcheck\\.toml$'",
        "        pass_filenames: false",
        "        verbose: true",
    ]
