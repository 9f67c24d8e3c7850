"""tokcheck lint"""

from typing import Any

from tokcheck.cli.options import (
    BUDGET,
    COST,
    FAIL_ON,
    FINDINGS,
    GLOSSARY,
    INPUT,
    MODEL,
    RULES,
    WORK,
    Paths,
    with_flags,
)


@with_flags(MODEL, INPUT, RULES, GLOSSARY, FAIL_ON, FINDINGS, COST, BUDGET, WORK)
def lint(paths: Paths, **flags: Any) -> None:
    """Report what is wrong with a dataset, and its tokens and cost.

    On a folder that `prepare` wrote, it also checks the files and the tokenizer against the manifest.

    \b
    Example:
      tokcheck lint data.jsonl -m HuggingFaceTB/SmolLM2-135M-Instruct --max-length 1024
    """
    from tokcheck.cli.shared import configure, report_and_exit

    configuration = configure(paths, flags)
    from tokcheck.cli.progress import TerminalObserver
    from tokcheck.pipeline import run

    with TerminalObserver() as observer:
        outcome = run.lint(paths, configuration, observer)
    report_and_exit(outcome)
