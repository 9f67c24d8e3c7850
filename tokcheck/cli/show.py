"""tokcheck show"""

import re
from typing import Annotated

from typer import Argument, Option

from tokcheck.cli import options
from tokcheck.core.errors import TokcheckError


def show(
    place: Annotated[str, Argument(metavar="PATH:ROW", help="A file, and a row of it, counted from 1.")],
    ids: Annotated[bool, Option("--ids", help="Give each token's id.")] = False,
    line: Annotated[bool, Option("--line", help="Take the number as a line of the file.")] = False,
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
    format: options.Format = None,
    config: options.Config = None,
    trust_remote_code: options.TrustRemoteCode = None,
) -> None:
    """Print one row as the model sees it: its tokens, its loss, where the limit cuts, and its findings.

    \b
    Example:
      tokcheck show data.jsonl:23 -m HuggingFaceTB/SmolLM2-135M-Instruct
    """
    arguments = dict(locals())
    parsed = re.fullmatch(r"(?s)(.+):0*([1-9]\d{0,17})", place)
    if not parsed:
        raise TokcheckError(
            f"Name a row after the path, counting from 1, as in {place.removesuffix(':0')}:1."
        )
    from tokcheck.cli.progress import TerminalObserver
    from tokcheck.cli.shared import check_rule_name, flags_in, quiet_pipe
    from tokcheck.core.config import Configuration
    from tokcheck.pipeline import show as run
    from tokcheck.report.lines import print_lines, report_width
    from tokcheck.report.show import shown_json, shown_lines

    configuration = Configuration(flags_in(arguments), check_rule_name, config)
    with TerminalObserver() as observer:
        shown = run.show(parsed[1], int(parsed[2]), line, configuration, observer)
    with quiet_pipe():
        if shown.setup.settings.format == "json":
            print(shown_json(shown))
        else:
            print_lines(shown_lines(shown, report_width(), ids))
