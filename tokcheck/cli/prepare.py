"""tokcheck prepare"""

from pathlib import Path
from typing import Annotated

from typer import Option

from tokcheck.cli import options


def prepare(
    paths: options.Paths,
    output: Annotated[Path, Option("--output", "-o", metavar="DIR", help="The folder to write.")],
    no_fix: Annotated[bool, Option("--no-fix", help="Apply no fixes.")] = False,
    overwrite: Annotated[bool, Option("--overwrite", help="Replace a folder that tokcheck wrote.")] = False,
    model: options.Model = None,
    revision: options.Revision = None,
    tokenizer: options.Tokenizer = None,
    chat_template: options.ChatTemplate = None,
    max_length: options.MaxLength = None,
    target: options.Target = None,
    train_on: options.TrainOn = None,
    system: options.System = None,
    prompt: options.Prompt = None,
    answer: options.Answer = None,
    text: options.Text = None,
    text_unit: options.TextUnit = None,
    encoding: options.Encoding = None,
    split: options.Split = None,
    subset: options.Subset = None,
    eval: options.Eval = None,
    select: options.Select = None,
    extend_select: options.ExtendSelect = None,
    ignore: options.Ignore = None,
    fail_on_skip: options.FailOnSkip = None,
    format: options.Format = None,
    max_findings: options.MaxFindings = None,
    epochs: options.Epochs = None,
    price_per_million: options.Price = None,
    jobs: options.Jobs = None,
    engine: options.Engine = None,
    config: options.Config = None,
    trust_remote_code: options.TrustRemoteCode = None,
) -> None:
    """Write a cleaned, tokenized Arrow dataset.

    Safe fixes are applied. Rows with errors, and duplicates, go to rejects.jsonl with their reasons.

    \b
    Example:
      tokcheck prepare data.jsonl -m HuggingFaceTB/SmolLM2-135M-Instruct -o prepared
    """
    arguments = dict(locals())
    from tokcheck.cli.shared import configure, report_and_exit

    configuration = configure(arguments)
    from tokcheck.cli.progress import TerminalObserver
    from tokcheck.pipeline import prepare as run

    with TerminalObserver() as observer:
        outcome = run.prepare(paths, configuration, observer, output, not no_fix, overwrite)
    report_and_exit(outcome)
