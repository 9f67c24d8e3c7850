"""Every setting, with its type and default."""

from fractions import Fraction
from typing import Annotated, Any, Literal

from msgspec import Meta, Struct
from msgspec.structs import replace

TrainOn = Literal["assistant", "last", "all"]
TextUnit = Literal["line", "paragraph", "file"]
Usd = Annotated[float, Meta(ge=0, le=1e9)]
ReportFormat = Literal["text", "json", "sarif", "github", "gitlab", "junit", "markdown", "html"]
OutputFormat = Literal["arrow", "parquet", "jsonl"]
# A number of rows or a share of them: 200, 5% or 0.05.
Amount = Annotated[str, Meta(pattern=r"^(?:\d{1,18}|(?:\d{1,2}(?:\.\d+)?|100)%|0?\.\d+|1\.0+)\Z")]


def rows_meant(amount: str, total: int) -> Fraction:
    if amount.isdigit():
        return Fraction(amount)
    return Fraction(amount.removesuffix("%")) * total / (100 if amount.endswith("%") else 1)


class RowIgnore(Struct, frozen=True):
    first: int
    last: int
    names: tuple[str, ...]


class Settings(Struct, frozen=True, kw_only=True):
    """The settings for one data file. Those of the run as a whole are taken from its first file."""

    model: str | None = None
    revision: str | None = None
    tokenizer: str | None = None
    chat_template: str | None = None
    max_length: Annotated[int, Meta(ge=1)] | None = None
    target: str | None = None
    train_on: TrainOn = "assistant"
    system: str | None = None
    prompt: str | None = None
    answer: str | None = None
    text: str | None = None
    text_unit: TextUnit | None = None
    encoding: str | None = None
    split: str | None = None
    subset: str | None = None
    # A glossary: the path of a file, or the terms themselves.
    terms: str | tuple[str, ...] | None = None
    min_pieces: Annotated[int, Meta(ge=1)] = 3
    min_occurrences: Annotated[int, Meta(ge=1)] | None = None
    min_rows: Annotated[int, Meta(ge=1)] | None = None
    overlong: Literal["drop", "truncate", "split"] | None = None
    overlap: Annotated[int, Meta(ge=0)] = 0
    select: tuple[str, ...] = ()
    extend_select: tuple[str, ...] = ()
    ignore: tuple[str, ...] = ()
    packs: tuple[str, ...] = ()
    # Filled from the overrides that name rows.
    row_ignores: tuple[RowIgnore, ...] = ()
    # Read from the command line alone: see config.py.
    trust_remote_code: bool = False
    executor: Literal["local", "ray"] | None = None
    ray_address: str | None = None

    # Of the run as a whole.
    # What a command reads when it is given no path.
    paths: tuple[str, ...] = ()
    eval: tuple[str, ...] = ()
    baseline: str | None = None
    fail_on: Literal["error", "warning", "never"] = "error"
    fail_on_skip: bool = False
    format: ReportFormat = "text"
    max_findings: Annotated[int, Meta(ge=0)] | None = None
    jobs: Annotated[int, Meta(ge=1)] | None = None
    engine: Literal["auto", "fast", "reference"] = "auto"
    output_format: OutputFormat | None = None
    columns: Literal["both", "text", "tokens"] = "both"
    test_size: Amount | None = None
    seed: int = 0
    max_rejected: Amount = "50%"
    epochs: Annotated[float, Meta(gt=0, le=1e6)] | None = None
    method: Literal["lora", "full"] = "lora"
    packing: bool | None = None
    batch_size: Annotated[int, Meta(ge=1, le=10**9)] = 8
    params: Annotated[float, Meta(ge=1e3, le=1e15)] | None = None
    gpu: str | None = None
    gpus: Annotated[int, Meta(ge=1, le=10**9)] = 1
    price_per_hour: Usd | None = None
    price_per_million: Usd | None = None
    input_price: Usd | None = None
    output_price: Usd | None = None
    budget: Usd | None = None
    # Tables of the config, which change or add to rules/targets and rules/gpus.toml.
    targets: dict[str, dict[str, Any]] = {}
    gpu_types: dict[str, dict[str, Any]] = {}

    @property
    def is_on_ray(self) -> bool:
        return self.executor == "ray" or (self.executor is None and bool(self.ray_address))


def without_model(settings: Settings) -> Settings:
    """For a command that brings its own tokenizers, so that a config's model and job do not apply."""
    unset = dict.fromkeys(
        ("model", "revision", "tokenizer", "chat_template", "target", "budget", "gpu", "price_per_hour")
    )
    return replace(settings, **unset, eval=())
