"""Declare the commands that report findings: lint, fix and prepare."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from tokcheck.cli.command import command
from tokcheck.cli.options import (
    FROM_CONFIG,
    INFERENCE,
    LOCAL_WORK,
    OUTPUT,
    OVERWRITE,
    PATHS,
    option,
    paths_argument,
    setting_flags,
    switch,
)
from tokcheck.cli.shared import execute, preloading, same_arguments, with_job
from tokcheck.core.errors import TokcheckError
from tokcheck.core.finding import fixes_for
from tokcheck.report.formats import implied_by
from tokcheck.report.progress import TerminalObserver

_CHECKING = ("Model", "Input", "Rules", "Report")
_UNSAFE = switch("--unsafe", "Also apply fixes that could change meaning or remove rows.")


@command(
    PATHS,
    FROM_CONFIG,
    option(
        "--output -o", "FILE", "Write the report to a file, such as report.html or findings.csv.", type=Path
    ),
    option("--write-baseline", "FILE", "Record the current findings, for use with --baseline."),
    *setting_flags(*_CHECKING, "terms", "unroll", "Cost", "Work", without=INFERENCE),
)
@preloading
def lint(from_config: Path | None, output: Path | None, write_baseline: str | None, **flags: Any) -> int:
    """Report what is wrong with a dataset, and its tokens and cost.

    On a folder that `prepare` wrote, it also checks the files and the tokenizer against the manifest.

    \b
    Examples:
      tokcheck lint data.jsonl -m HuggingFaceTB/SmolLM2-135M-Instruct --max-length 1024
      tokcheck lint --from-config train.yaml
      tokcheck lint data.jsonl --output report.html
    """
    from tokcheck.cli.output import check_output, deliver
    from tokcheck.commands.lint import lint

    flags["baseline"] = write_baseline or flags["baseline"]
    output = None if output == Path("-") else output
    if output:
        check_output(output, write_baseline)
        flags["format"] = flags["format"] or implied_by(output)
    paths, configuration, inputs = with_job(flags, from_config)
    with TerminalObserver() as observer:
        outcome = lint(paths, configuration, observer, inputs, bool(write_baseline))
    # `fix` and `prepare` do not search for new data, so they have to be given what `lint` found.
    found = list(dict.fromkeys(each.source.named_by or each.source.path for each in outcome.files))
    named = flags["paths"] or (found if set(found) - set(paths) else [])
    return deliver(replace(outcome, arguments=None if from_config else same_arguments(named, flags)), output)


@command(
    paths_argument("JSON, CSV, TSV or text files, folders or globs. Default: `paths` in the config."),
    switch("--diff", "Show each edit, and change nothing."),
    _UNSAFE,
    *setting_flags(*_CHECKING, *LOCAL_WORK),
)
@preloading
def fix(diff: bool, unsafe: bool, **flags: Any) -> int:
    """Apply fixes in place, then lint the result.

    The rest of the file is not changed. Rows that --unsafe removes are saved in FILE.rejects.jsonl.

    \b
    Example:
      tokcheck fix data.jsonl --diff
    """
    from tokcheck.cli.output import deliver
    from tokcheck.commands.fix import fix

    outcome = execute(fix, flags, fixes_for(unsafe), diff)
    return deliver(replace(outcome, arguments=same_arguments(flags["paths"], flags)))


@command(
    PATHS,
    OUTPUT,
    OVERWRITE,
    FROM_CONFIG,
    switch("--no-fix", "Apply no fixes."),
    _UNSAFE,
    *setting_flags(*_CHECKING, "Dataset", "Cost", "Work", without=("fail_on", "baseline", *INFERENCE)),
)
@preloading
def prepare(
    output: Path, overwrite: bool, from_config: Path | None, no_fix: bool, unsafe: bool, **flags: Any
) -> int:
    """Write a cleaned, tokenized dataset, or a file to upload.

    Safe fixes are applied. Rows with errors, and duplicates, go to rejects.jsonl with their reasons.

    \b
    Examples:
      tokcheck prepare data.jsonl -m HuggingFaceTB/SmolLM2-135M-Instruct -o prepared
      tokcheck prepare --from-config axolotl.yaml -o prepared
      tokcheck prepare data.csv -m gemini-2.5-flash --test-size 10% -o upload
    """
    from tokcheck.cli.output import deliver
    from tokcheck.commands.prepare import prepare

    if no_fix and unsafe:
        raise TokcheckError("--no-fix and --unsafe contradict each other: give one.")
    paths, configuration, inputs = with_job(flags, from_config, asks=False)
    with TerminalObserver() as observer:
        fixes = frozenset() if no_fix else fixes_for(unsafe)
        outcome = prepare(paths, configuration, observer, output, fixes, overwrite, inputs)
    return deliver(outcome)
