"""tokcheck compare"""

from typing import Annotated, Any

from typer import Option

from tokcheck.cli.options import (
    LOCAL_WORK,
    Paths,
    with_flags,
)


@with_flags("max_length", "trust_remote_code", "Input", *LOCAL_WORK)
def compare(
    *,
    paths: Paths = None,
    models: Annotated[
        list[str] | None,
        Option("--model", "-m", metavar="NAME", help="A Hub id, a folder, or an OpenAI model; repeatable."),
    ] = None,
    **flags: Any,
) -> None:
    """Put tokenizers side by side on your data. Costs are relative to the first.

    \b
    Example:
      tokcheck compare data.jsonl -m openai-community/gpt2 -m HuggingFaceTB/SmolLM2-135M-Instruct
    """
    from tokcheck.cli.shared import located, print_report
    from tokcheck.commands.vocab import compare as run
    from tokcheck.report.progress import TerminalObserver
    from tokcheck.report.vocabulary.compare import compare_json, compare_lines

    with TerminalObserver() as observer:
        comparison = run.compare(*located(paths, flags), observer, models or ())
    print_report(comparison, comparison.reading.outcome.settings, compare_lines, compare_json)
