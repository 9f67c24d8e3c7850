"""tokcheck terms"""

from typing import Annotated, Any

from typer import Option

from tokcheck.cli.options import (
    LOCAL_WORK,
    TOKENIZER,
    Paths,
    with_flags,
)


@with_flags(*TOKENIZER, "Input", "Terms", *LOCAL_WORK)
def terms(
    *,
    paths: Paths = None,
    top: Annotated[
        int, Option(metavar="N", min=0, help="Terms to list, besides the glossary's; 0 for all.")
    ] = 50,
    **flags: Any,
) -> None:
    """Rank recurring terms by the extra tokens that they cost.

    \b
    Example:
      tokcheck terms data.jsonl -m HuggingFaceTB/SmolLM2-135M-Instruct --terms glossary.txt
    """
    from tokcheck.cli.shared import configure, print_report

    paths, configuration = configure(paths, flags)
    from tokcheck.commands.vocab import terms as run
    from tokcheck.report.progress import TerminalObserver
    from tokcheck.report.vocabulary.terms import terms_json, terms_lines

    with TerminalObserver() as observer:
        found = run.terms(paths, configuration, observer, top)
    print_report(found, found.reading.outcome.settings, terms_lines, terms_json)
