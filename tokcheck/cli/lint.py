"""tokcheck lint"""

from tokcheck.cli import options


def lint(
    paths: options.Paths,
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
    fail_on: options.FailOn = None,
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
    """Report what is wrong with a dataset, and its tokens and cost.

    \b
    Example:
      tokcheck lint data.jsonl -m HuggingFaceTB/SmolLM2-135M-Instruct --max-length 1024
    """
    arguments = dict(locals())
    from tokcheck.cli.shared import configure, report_and_exit

    configuration = configure(arguments)
    from tokcheck.cli.progress import TerminalObserver
    from tokcheck.pipeline import run

    with TerminalObserver() as observer:
        outcome = run.lint(paths, configuration, observer)
    report_and_exit(outcome)
