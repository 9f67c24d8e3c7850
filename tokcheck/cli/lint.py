"""tokcheck lint"""

from pathlib import Path
from typing import Annotated, Any

from typer import Option

from tokcheck.cli.options import (
    INFERENCE,
    Paths,
    with_flags,
)
from tokcheck.core.errors import TokcheckError
from tokcheck.report.formats import implied_by


@with_flags("Model", "Input", "Rules", "terms", "Report", "Cost", "Work", without=INFERENCE)
def lint(
    paths: Paths = None,
    from_config: Annotated[
        Path | None,
        Option(metavar="FILE", help="Check the job that a TRL, Axolotl or LLaMA-Factory config describes."),
    ] = None,
    output: Annotated[
        Path | None,
        Option(
            "--output", "-o", metavar="FILE", help="Write the report here. Its ending can give the format."
        ),
    ] = None,
    write_baseline: Annotated[
        str | None, Option(metavar="FILE", help="Record today's findings, for --baseline to accept.")
    ] = None,
    **flags: Any,
) -> None:
    """Report what is wrong with a dataset, and its tokens and cost.

    On a folder that `prepare` wrote, it also checks the files and the tokenizer against the manifest.

    \b
    Examples:
      tokcheck lint data.jsonl -m HuggingFaceTB/SmolLM2-135M-Instruct --max-length 1024
      tokcheck lint --from-config train.yaml
      tokcheck lint data.jsonl --output report.html
    """
    from tokcheck.cli.shared import configure, configured, report_and_exit, report_kind

    flags["baseline"] = write_baseline or flags["baseline"]
    output = None if output == Path("-") else output
    if output:
        if write_baseline and output.resolve() == Path(write_baseline).resolve():
            raise TokcheckError(f"--output and --write-baseline both name {output}: give each its own file.")
        if output.is_dir():
            raise TokcheckError(f"{output} is a folder: give --output the name of a file.")
        from tokcheck.io.writers.single import check_replaceable

        check_replaceable(output, report_kind())
        flags["format"] = flags["format"] or implied_by(output)
    if from_config:
        configuration = configured(flags, is_a_report_of_findings=True)
    else:
        paths, configuration = configure(paths, flags, is_a_report_of_findings=True)
    from tokcheck.commands import lint as linting
    from tokcheck.engine.inputs import InMemoryInputs
    from tokcheck.report.progress import TerminalObserver

    given = InMemoryInputs().with_config(from_config, configuration, bool(paths))
    with TerminalObserver() as observer:
        outcome = linting.lint(paths or [], configuration, observer, given, bool(write_baseline))
    report_and_exit(outcome, output)
