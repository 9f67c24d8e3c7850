"""The YAML that `trl sft`, `trl dpo` and `trl kto` take. The keys are those of trl 1.20."""

from dataclasses import replace
from functools import partial
from pathlib import Path

from tokcheck.core.example import ROLES, Document
from tokcheck.core.row import Row
from tokcheck.core.wording import listed, quoted
from tokcheck.formats.layout import TrainerColumns
from tokcheck.io.sources import folders
from tokcheck.targets.trainers.config_table import (
    FEWER_ROWS,
    FIXED_STEPS,
    HELD_OUT,
    NOT_A_KEY,
    REMOTE_CODE,
    ConfigTable,
)
from tokcheck.targets.trainers.job import Misreading, TrainerDataset
from tokcheck.targets.trainers.loading import (
    LOADERS,
    USE_PREPARE,
    from_files,
    from_folder,
    from_hub,
    whole_split,
)

NAME = "TRL"
MARKS = ("model_name_or_path", "dataset_name", "datasets")

_ONLY_SFT = (
    "packing",
    "assistant_only_loss",
    "completion_only_loss",
    "dataset_text_field",
    "chat_template_path",
)
_ONLY_ONLINE = ("reward_funcs", "num_generations")
_NOT_A_KEY = f"{NOT_A_KEY}: trl 1.20 ignores that key, as this check does"
_UNMODELLED = {
    **REMOTE_CODE,
    "eos_token": "plain text and completions end with that token, and are counted with the tokenizer's own",
    "truncation_mode": "a long row loses its start, and the findings describe the loss of its end",
    "completion_only_loss": "prompts carry loss too, and are not counted as supervised",
    "dataset_kwargs": "the trainer may take the rows as they are, with no template and no cut",
    "max_steps": FIXED_STEPS,
    "test_split_size": HELD_OUT,
    **dict.fromkeys(
        (
            "max_seq_length",
            "max_prompt_length",
            "max_completion_length",
            "chat_template",
            "tokenizer_name_or_path",
        ),
        _NOT_A_KEY,
    ),
}
_USUAL = {"truncation_mode": "keep_start", "completion_only_loss": True, "max_steps": -1}


def read(config: ConfigTable) -> list[TrainerDataset]:
    if key := next((key for key in _ONLY_ONLINE if key in config.values), None):
        raise config.error(f"{key} is a setting of GRPO or RLOO, and tokcheck knows only SFT, DPO and KTO")
    config.take_model("model", "model_name_or_path")
    config.take("revision", "model_revision")
    config.table("model_init_kwargs").take("revision", "revision")
    if config.values.get("max_length", 0) is None:
        config.choose("max_length", None, "max_length")
    else:
        config.take_limit("max_length", 1024)
    config.take("epochs", "num_train_epochs", 3)
    config.take("batch_size", "per_device_train_batch_size")
    config.take("packing", "packing")
    config.choose("method", "lora" if config.get("use_peft", bool) else "full", "use_peft", False)
    only_answers = bool(config.get("assistant_only_loss", bool))
    if "beta" not in config.values:
        config.choose("train_on", "assistant" if only_answers else "all", "assistant_only_loss", False)
    if only_answers:
        effect = "TRL swaps in a template that marks the answers, or fails if it has none for this model"
        config.skip("assistant_only_loss", effect, "without generation blocks")
    config.skip_if_set(_UNMODELLED, _USUAL)

    column = config.text("dataset_text_field", "text")
    if column != "text":
        config.note("dataset_text_field")
    is_sft = any(key in config.values for key in _ONLY_SFT) or (
        None if "beta" not in config.values else False
    )
    dataset = TrainerDataset(
        NAME,
        is_joined=True,
        layout=None
        if column == "text"
        else TrainerColumns((("text", column),), unless=("messages", "prompt", "input_ids")),
        misreads=partial(_misreading, column, is_sft, only_answers),
        splits_long_rows=bool(config.values.get("packing"))
        and config.text("packing_strategy", "bfd") != "bfd",
    )
    return _datasets(config, _with_template(config, dataset))


def _with_template(config: ConfigTable, dataset: TrainerDataset) -> TrainerDataset:
    written = config.text("chat_template_path")
    if written.endswith((".jinja", ".j2")):
        config.take_model("chat_template", "chat_template_path")
    elif written:
        effect = "TRL copies that tokenizer's template and tokens, and counts here are estimates"
        config.skip("chat_template_path", effect, "with its own format")
        return replace(dataset, format="own")
    return dataset


def _datasets(config: ConfigTable, dataset: TrainerDataset) -> list[TrainerDataset]:
    if config.values.get("datasets"):
        datasets = [_of_mixture(entry, dataset) for entry in config.tables("datasets")]
        if _evaluates(config) and config.values.get("test_split_size") is None:
            message = (
                "TRL has nothing to evaluate on: it takes one split of each entry of `datasets`, to train on"
            )
            hint = "Set test_split_size, or name a folder with a test split in dataset_name."
            datasets[0] = replace(datasets[0], problem=Misreading("no test split", message, hint))
        return datasets
    if not (name := config.text("dataset_name")):
        return [dataset]
    config.note("dataset_name")
    subset = config.text("dataset_config")
    datasets = [_loaded(config, dataset, name, whole_split(config, "dataset_train_split", "train"), subset)]
    if _evaluates(config) and not Path(config.located(name)).is_file():
        config.note("dataset_test_split", "test")
        split = whole_split(config, "dataset_test_split", "test")
        datasets.append(_loaded(config, replace(dataset, is_held_out=True), name, split, subset))
    return datasets


def _evaluates(config: ConfigTable) -> bool:
    # YAML reads a bare `no` as false.
    return config.values.get("eval_strategy") not in (None, "no", False)


def _of_mixture(entry: ConfigTable, dataset: TrainerDataset) -> TrainerDataset:
    name, inner = entry.text("path"), entry.text("data_dir")
    if not name:
        raise entry.error(f"{entry.prefix}path is missing")
    entry.skip_if_set(
        {"fraction": FEWER_ROWS, "columns": "the job sees only those columns, and all are checked"}
    )
    split = whole_split(entry, "split", "train")
    is_by_split = isinstance(entry.values.get("data_files"), dict)
    files = entry.table("data_files").texts(split) if is_by_split else entry.texts("data_files")
    if is_by_split and not files:
        raise entry.error(f'{entry.prefix}data_files has no split "{split}"')
    entry.note("data_files" if name in LOADERS and files else "path")
    if name in LOADERS and not files:
        return from_folder(dataset, entry, entry.located(inner or "."), split)
    if files and (name in LOADERS or Path(entry.located(name)).is_dir()):
        folder, loader = (Path(inner), name) if name in LOADERS else (Path(name, inner), None)
        paths = [each if "://" in each else str(folder / each) for each in files]
        return from_files(dataset, entry, paths, loader)
    return _loaded(entry, dataset, name, split, entry.text("name"), inner, files)


def _loaded(
    entry: ConfigTable,
    dataset: TrainerDataset,
    name: str,
    split: str,
    subset: str,
    inner: str = "",
    files: list[str] | None = None,
) -> TrainerDataset:
    path = Path(entry.located(name))
    # A warning: the job fails at once, and a script of the user's own may load these otherwise.
    problem = partial(Misreading, "path", severity="warning")
    if folders.is_saved_dataset(path):
        hint = "Use `load_from_disk` in your script, or prepare the data with --output-format parquet."
        dataset = replace(
            dataset, problem=problem("TRL's commands use `load_dataset`, which refuses this folder", hint)
        )
    if path.is_dir():
        return from_folder(dataset, entry, str(path), split, subset, inner)
    if path.is_file() or name.startswith((".", "/", "~")) or name.count("/") > 1 or folders.may_be_data(path):
        hint = "Write `datasets: [{path: json, data_files: FILE}]`, or name a folder."
        return replace(
            dataset,
            paths=(str(path),),
            problem=problem("TRL's commands cannot load a file by its path", hint),
        )
    return from_hub(dataset, name, split, subset, files or ([inner] if inner else []))


def _misreading(column: str, is_sft: bool | None, only_answers: bool, row: Row) -> Misreading | None:
    example, record = row.example, row.record or {}
    assert example is not None
    if is_sft is not None and is_sft == example.judges_answers:
        wanted = (
            "SFT, and these rows judge answers" if is_sft else "DPO or KTO, and these rows judge no answer"
        )
        return Misreading("method", f"The config is for {wanted}", "Use the trainer that suits the rows.")
    if only_answers and not example.is_chat and "messages" not in record:
        message = "With assistant_only_loss, TRL refuses rows that are not conversations"
        return Misreading("not chat", message, "Remove assistant_only_loss from the config.")
    if example.find(Document):
        if column in record and row.consumed in (None, (column,)):
            return None
        message = f"TRL reads the column {quoted(column)}, and the row has {listed(map(quoted, record))}"
        return Misreading("text", message, "Name the text's column in dataset_text_field.")
    if row.consumed is None or _only_renames(row):
        return None
    message = (
        f"TRL would refuse or misread rows of this shape ({listed(map(quoted, row.consumed or record))})"
    )
    return Misreading("shape", message, USE_PREPARE)


def _only_renames(row: Row) -> bool:
    """SFTTrainer turns ShareGPT's keys into its own, and leaves the roles as they are."""
    turns = (row.record or {}).get("conversations")
    return (
        row.consumed == ("conversations",)
        and bool(row.example and row.example.is_chat)
        and isinstance(turns, list)
        and all(isinstance(turn, dict) and turn.get("from") in ROLES and "value" in turn for turn in turns)
    )
