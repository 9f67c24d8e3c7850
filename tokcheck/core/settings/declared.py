"""Every setting is declared here once, with its type, its default and its option."""

from fractions import Fraction
from typing import Annotated, Any, Literal, get_args, get_type_hints

from msgspec import Meta, Struct
from msgspec.structs import asdict, replace

from tokcheck.core.finding import SEVERITIES, Severity
from tokcheck.core.settings.option import Group, Option

TaskName = Literal["sft", "preference", "kto", "rl", "classification", "tagging", "embedding"]
TrainOn = Literal["assistant", "last", "all"]
TextUnit = Literal["line", "paragraph", "file"]
Tuning = Literal["lora", "full"]
MixUnit = Literal["supervised", "tokens", "rows"]
OutputFormat = Literal["arrow", "parquet", "jsonl"]
Usd = Annotated[float, Meta(ge=0, le=1e9)]
# A number of rows or a share of them: 200, 5% or 0.05.
Amount = Annotated[str, Meta(pattern=r"^(?:\d{1,18}|(?:\d{1,2}(?:\.\d+)?|100)%|0?\.\d+|1\.0+)\Z")]
_Whole = Annotated[int, Meta(ge=0)]
_Positive = Annotated[int, Meta(ge=1)]
_Several = Annotated[int, Meta(ge=1, le=10**9)]
_Count = Annotated[int, Meta(ge=1, le=10**15)]
_Weight = Annotated[float, Meta(ge=0, le=1e15)]
_Names = tuple[str, ...]
_Tables = dict[str, dict[str, Any]]

_AN_AMOUNT = "a number of rows such as 200, or a share such as 5% or 0.05"
_A_COUNT = "a whole number above 0, such as 5000, 200K or 50M"
# Those that the old version of a `diff` may have apart, as --old-model and so on.
OLD_SETTINGS = ("model", "revision", "tokenizer", "chat_template", "train_on")
# The settings that build rows from any columns.
MAPPING = ("system", "prompt", "answer", "text")


def rows_meant(amount: str, total: int) -> Fraction:
    if amount.isdigit():
        return Fraction(amount)
    return Fraction(amount.removesuffix("%")) * total / (100 if amount.endswith("%") else 1)


class RowIgnore(Struct, frozen=True):
    first: int
    last: int
    names: tuple[str, ...]


class RunSettings(Struct, frozen=True, kw_only=True):
    """These settings hold for a whole run: its report, its output, its cost and its workers."""

    format: Annotated[str, Option("Report", "NAME", "The report's format.", is_incidental=True)] = "text"
    max_findings: Annotated[
        _Whole | None,
        Option("Report", "N", "List this many findings for each rule. 0 lists all.", is_incidental=True),
    ] = None
    min_severity: Annotated[
        Literal["info", "warning", "error"],
        Option("Report", "", "List only findings of this severity or worse.", is_incidental=True),
    ] = "info"
    statistics: Annotated[
        bool, Option("Report", "", "Print one line for each rule, with its count.", is_incidental=True)
    ] = False
    quiet: Annotated[
        bool, Option("Report", "", "Print only one line when the run passes.", "-q", is_incidental=True)
    ] = False
    fail_on: Annotated[
        Literal["error", "warning", "never"],
        Option("Report", "", "The lowest severity that fails the run.", is_incidental=True),
    ] = "error"
    fail_on_skip: Annotated[bool, Option("Report", "", "Fail when any check could not run.")] = False
    baseline: Annotated[
        str | None,
        Option("Report", "FILE", "Accept the known findings in this file.", holds="path", is_incidental=True),
    ] = None

    output_format: Annotated[
        OutputFormat | None,
        Option("Dataset", "", "The file format. Default: arrow, or a hosted service's upload format."),
    ] = None
    columns: Annotated[
        Literal["both", "text", "tokens"],
        Option("Dataset", "", "Write the cleaned text, its token ids, or both."),
    ] = "both"
    test_size: Annotated[
        Amount | None,
        Option("Dataset", "N|SHARE", "Hold out a test split, such as 200 rows or 5%.", expected=_AN_AMOUNT),
    ] = None
    mix: Annotated[
        tuple[_Weight, ...] | dict[str, _Weight] | None,
        Option(
            "Dataset",
            "SHARES",
            "Each path's share, in the order of the paths, such as 50,30,20.",
            expected="a share for each path, such as 50,30,20, or a table of shares by path",
        ),
    ] = None
    mix_by: Annotated[
        MixUnit | None, Option("Dataset", "", "What the shares count. Default: supervised tokens.")
    ] = None
    tokens: Annotated[
        _Count | None,
        Option("Dataset", "N", "Sample this many supervised tokens, such as 50M.", expected=_A_COUNT),
    ] = None
    rows: Annotated[_Count | None, Option("Dataset", "N", "Sample this many rows.", expected=_A_COUNT)] = None
    max_repeats: Annotated[
        Annotated[int, Meta(ge=1, le=10_000)],
        Option("Dataset", "N", "How many times a mix or a sample may write the same row."),
    ] = 1
    seed: Annotated[int, Option("Dataset", "N", "The random seed for the test split and the sample.")] = 0
    max_rejected: Annotated[
        Amount | None,
        Option(
            "Dataset",
            "N|SHARE",
            "Write no dataset if more rows are rejected. Default: 10% of any one source.",
            expected=_AN_AMOUNT,
        ),
    ] = None

    epochs: Annotated[
        Annotated[float, Meta(gt=0, le=1e6)] | None,
        Option(
            "Cost",
            "N",
            "Epochs to price. Default: the service's, or 1.",
            expected="a number above 0, such as 1, 3 or 0.5",
        ),
    ] = None
    method: Annotated[
        Tuning | None, Option("Cost", "", "How the model is tuned. Default: lora, or full for an encoder.")
    ] = None
    num_generations: Annotated[_Several, Option("Cost", "N", "For rl: completions per prompt.")] = 8
    price_per_million: Annotated[
        Usd | None, Option("Cost", "USD", "Your price for a million training tokens.")
    ] = None
    budget: Annotated[Usd | None, Option("Cost", "USD", "Fail if the estimated cost is above this.")] = None
    gpu: Annotated[str | None, Option("Cost", "NAME", "Price your own GPUs, such as h100 or 4090.")] = None
    gpus: Annotated[_Several, Option("Cost", "N", "The number of GPUs.")] = 1
    price_per_hour: Annotated[Usd | None, Option("Cost", "USD", "The hourly price of one GPU.")] = None
    params: Annotated[
        Annotated[float, Meta(ge=1e3, le=1e15)] | None,
        Option(
            "Cost",
            "SIZE",
            "The model's size, such as 8B. Default: from its files.",
            expected="a number of parameters such as 135M, 8B or 8e9",
        ),
    ] = None
    packing: Annotated[
        bool | None,
        Option("Cost", "", "Join short rows up to the limit, in `prepare` and in the cost estimate."),
    ] = None
    batch_size: Annotated[_Several, Option("Cost", "N", "Rows in a batch, to estimate padding.")] = 8
    input_price: Annotated[
        Usd | None, Option("Cost", "USD", "Price of a million input tokens at inference.")
    ] = None
    output_price: Annotated[
        Usd | None, Option("Cost", "USD", "Price of a million output tokens at inference.")
    ] = None
    targets: Annotated[_Tables, Option("Cost", "", "Adds to rules/targets.", only_in="config")] = {}
    gpu_types: Annotated[_Tables, Option("Cost", "", "Adds to rules/gpus.toml.", only_in="config")] = {}

    jobs: Annotated[
        _Positive | None,
        Option("Work", "N", "Worker processes. Default: all cores.", "-j", is_incidental=True),
    ] = None
    engine: Annotated[
        Literal["auto", "fast", "reference"],
        Option("Work", "", "The tokenizer engine. All give the same ids.", is_incidental=True),
    ] = "auto"
    cache: Annotated[
        bool,
        Option(
            "Work", "", "Reuse the results for the parts of a file that have not changed.", is_incidental=True
        ),
    ] = True
    # A Ray cluster can run code in its driver.
    executor: Annotated[
        Literal["local", "ray"] | None,
        Option(
            "Work",
            "",
            "Where the work runs. Default: local, or ray with --ray-address.",
            only_in="flags",
            is_incidental=True,
        ),
    ] = None
    ray_address: Annotated[
        str | None,
        Option(
            "Work",
            "ADDRESS",
            "The Ray cluster. Default: the one on this machine.",
            only_in="flags",
            is_incidental=True,
        ),
    ] = None

    @property
    def failing_severities(self) -> tuple[Severity, ...]:
        return () if self.fail_on == "never" else SEVERITIES[: SEVERITIES.index(self.fail_on) + 1]

    def lists(self, severity: Severity) -> bool:
        """Tell whether reports list such findings. One that fails the run is never hidden."""
        is_severe = SEVERITIES.index(severity) <= SEVERITIES.index(self.min_severity)
        return is_severe or severity in self.failing_severities

    @property
    def samples(self) -> bool:
        return bool(self.mix is not None or self.tokens or self.rows)

    @property
    def is_on_ray(self) -> bool:
        return self.executor == "ray" or (self.executor is None and bool(self.ray_address))


class FileSettings(Struct, frozen=True, kw_only=True):
    """These settings say how one data file is read and checked."""

    run: RunSettings = RunSettings()

    model: Annotated[
        str | None,
        Option("Model", "NAME", "Base model: a Hub id, a folder, or a service's model.", "-m", holds="name"),
    ] = None
    revision: Annotated[str | None, Option("Model", "REV", "Branch, tag or commit of the model.")] = None
    tokenizer: Annotated[
        str | None,
        Option("Model", "NAME", "The tokenizer that training will use, if not the model's.", holds="name"),
    ] = None
    chat_template: Annotated[
        str | None,
        Option("Model", "FILE", "A Jinja chat template to use in place of the model's.", holds="path"),
    ] = None
    max_length: Annotated[
        _Positive | None, Option("Model", "N", "The trainer's limit in tokens. Default: the context window.")
    ] = None
    max_completion_length: Annotated[
        _Several | None, Option("Model", "N", "For rl: the token limit of a completion. Default: 512.")
    ] = None
    target: Annotated[
        str | None, Option("Model", "NAME", "The trainer or service. Default: trl, or the model's service.")
    ] = None
    train_on: Annotated[TrainOn, Option("Model", "", "Which turns carry loss.")] = "assistant"
    trainer_python: Annotated[
        str | None,
        Option(
            "Model",
            "PATH",
            "The trainer's Python. tokcheck then takes the ids and the loss from the trainer's own code.",
            only_in="flags",
            is_incidental=True,
        ),
    ] = None
    trust_remote_code: Annotated[
        bool,
        Option(
            "Model", "", "Let the model's repository run its own code.", only_in="flags", is_incidental=True
        ),
    ] = False

    paths: Annotated[
        _Names,
        Option("Input", "", "Read when none is named.", only_in="config", holds="paths", is_incidental=True),
    ] = ()
    discover: Annotated[
        _Names,
        Option(
            "Input", "", "Folders searched for more.", only_in="config", holds="paths", is_incidental=True
        ),
    ] = ()
    exclude: Annotated[
        _Names,
        Option("Input", "", "Left out of that search.", only_in="config", holds="paths", is_incidental=True),
    ] = ()
    task: Annotated[
        TaskName | None,
        Option("Input", "", "The kind of training. Default: detected from the columns and the model."),
    ] = None
    system: Annotated[
        str | None, Option("Input", "COLUMN", "The system prompt: a column, a pattern, or the text itself.")
    ] = None
    prompt: Annotated[
        str | None, Option("Input", "COLUMN", "The prompt: a column, or a pattern such as 'Q: {question}'.")
    ] = None
    answer: Annotated[str | None, Option("Input", "COLUMN", "The answer: a column or a pattern.")] = None
    text: Annotated[
        str | None,
        Option("Input", "COLUMN", "The text: a column or a pattern. For a pair of texts, name both: a,b."),
    ] = None
    label: Annotated[
        str | None,
        Option("Input", "COLUMN", "The column of classes or tags. With one column per class: a,b,c."),
    ] = None
    reference: Annotated[
        str | None, Option("Input", "COLUMN", "For rl: the column with the correct answer.")
    ] = None
    as_chat: Annotated[
        bool, Option("Input", "", "Turn string prompts into conversations, to apply the chat template.")
    ] = False
    media_dir: Annotated[
        str | None,
        Option(
            "Input",
            "DIR",
            "The folder that image paths start from. Default: the file's folder.",
            holds="path",
        ),
    ] = None
    include: Annotated[
        _Names, Option("Input", "GLOB", "Also read these files in a folder, such as '*.py'. Repeatable.")
    ] = ()
    text_unit: Annotated[
        TextUnit | None,
        Option(
            "Input",
            "",
            "One row of a text file. Default: a line, a Markdown paragraph, or each file of a folder.",
        ),
    ] = None
    encoding: Annotated[
        str | None, Option("Input", "NAME", "The files' text encoding, such as cp1252. Default: UTF-8.")
    ] = None
    split: Annotated[str | None, Option("Input", "NAME", "Read only this split or sheet. Default: all.")] = (
        None
    )
    merge_splits: Annotated[
        bool, Option("Input", "", "Treat test and validation splits as training data.")
    ] = False
    subset: Annotated[str | None, Option("Input", "NAME", "The subset (config) of a Hub dataset.")] = None

    eval: Annotated[
        _Names,
        Option(
            "Rules", "PATH", "Held-out data, which training rows must not contain. Repeatable.", holds="paths"
        ),
    ] = ()
    serve: Annotated[
        str | None,
        Option(
            "Rules",
            "PATH",
            "Compare with what you will deploy: a model folder, Hub id, GGUF file or Modelfile.",
            holds="name",
            is_incidental=True,
        ),
    ] = None
    select: Annotated[
        _Names,
        Option("Rules", "RULES", "Run only these rules or families, separated by commas.", holds="rules"),
    ] = ()
    extend_select: Annotated[
        _Names, Option("Rules", "RULES", "Run these rules too, such as content/personal-data.", holds="rules")
    ] = ()
    ignore: Annotated[
        _Names, Option("Rules", "RULES", "Do not run these rules or families.", holds="rules")
    ] = ()
    packs: Annotated[
        _Names, Option("Rules", "", "Files of your own rules.", only_in="config", holds="paths")
    ] = ()
    # Filled from the overrides that name rows.
    row_ignores: tuple[RowIgnore, ...] = ()

    terms: Annotated[
        str | _Names | None,
        Option(
            "Terms",
            "FILE",
            "A glossary, with a term on each line.",
            holds="path",
            expected="the path of a file, or a list of terms",
        ),
    ] = None
    min_pieces: Annotated[
        _Positive, Option("Terms", "N", "List terms that split into at least this many tokens.")
    ] = 3
    min_occurrences: Annotated[
        _Positive | None,
        Option("Terms", "N", "List terms that occur this often. Default: 5, or 2 in under 100 rows."),
    ] = None
    min_rows: Annotated[
        _Positive | None,
        Option("Terms", "N", "List terms in this many rows. Default: 2, or 1 in under 100 rows."),
    ] = None

    overlong: Annotated[
        Literal["drop", "truncate", "split"] | None,
        Option("Dataset", "", "What to do with rows over the limit. Default: it depends on the task."),
    ] = None
    unroll: Annotated[
        bool, Option("Dataset", "", "Make one row for each user turn, to train on every turn's reasoning.")
    ] = False
    overlap: Annotated[
        _Whole, Option("Dataset", "N", "Tokens that each part of a split text repeats from the part before.")
    ] = 0


_GROUPS = get_args(Group)
_DECLARED = get_type_hints(FileSettings, include_extras=True) | get_type_hints(
    RunSettings, include_extras=True
)
del _DECLARED["run"]


def _group(name: str) -> int:
    options = (each for each in get_args(_DECLARED[name]) if isinstance(each, Option))
    return _GROUPS.index(next((each.group for each in options), "Rules"))


# In the order of --help and of the manifest.
TYPES = {name: _DECLARED[name] for name in sorted(_DECLARED, key=_group)}
OPTIONS = {name: each for name, kind in TYPES.items() for each in get_args(kind) if isinstance(each, Option)}
# The settings that say how a path is read, and how its rows become examples.
READING = tuple(name for name, each in OPTIONS.items() if each.group == "Input" and not each.only_in)


def settings_from(values: dict[str, Any]) -> FileSettings:
    """Sort values into those of the file and those of the run."""
    of_run = {name: values[name] for name in RunSettings.__struct_fields__ if name in values}
    return FileSettings(run=RunSettings(**of_run), **{name: values[name] for name in values.keys() - of_run})


def flattened(settings: FileSettings) -> dict[str, Any]:
    """Give the value of every setting by its name."""
    values = asdict(settings) | asdict(settings.run)
    return {name: values[name] for name in TYPES}


def literal_choices(name: str) -> tuple[str, ...]:
    """List the choices of a setting whose type is a Literal. Any other has none."""
    kind = get_args(TYPES[name])[0]
    literals = (each for each in (kind, *get_args(kind)) if getattr(each, "__origin__", None) is Literal)
    return get_args(next(literals, None))


def without_model(settings: FileSettings) -> FileSettings:
    """Unset a config's model and job, for a command that brings its own tokenizers."""
    unset = dict.fromkeys(("model", "revision", "tokenizer", "chat_template", "target", "serve"))
    run = replace(settings.run, budget=None, gpu=None, price_per_hour=None)
    return replace(settings, **unset, eval=(), run=run)
