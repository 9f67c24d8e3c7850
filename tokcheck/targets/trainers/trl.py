"""Read the YAML that `trl sft`, `dpo`, `kto`, `grpo` and `rloo` take. The keys are those of trl 1.20."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from tokcheck.core.example import ROLES, Document
from tokcheck.core.row import Row
from tokcheck.core.wording import listed, quoted
from tokcheck.formats.layout import TrainerColumns
from tokcheck.io.sources import folders
from tokcheck.targets.trainers import effects
from tokcheck.targets.trainers.config_table import ConfigTable
from tokcheck.targets.trainers.job import Misreading, TrainerDataset
from tokcheck.targets.trainers.loading import (
    LOADERS,
    from_folder,
    from_hub,
    misread_prompt,
    take_generation,
    whole_split,
)

NAME = "TRL"
MARKS = {"model_name_or_path", "dataset_name", "datasets", "dataset_mixture", "dataset_mixer"}

_RL = {"reward_funcs", "reward_model_name_or_path", "num_generations"}
_SFT = {"packing", "assistant_only_loss", "completion_only_loss", "dataset_text_field", "chat_template_path"}


def read(config: ConfigTable) -> list[TrainerDataset]:
    config.take_path("model", "model_name_or_path")
    config.take("revision", "model_revision")
    config.table("model_init_kwargs").take("revision", "revision")
    config.take("epochs", "num_train_epochs", 3)
    config.take("batch_size", "per_device_train_batch_size")
    config.choose("method", "lora" if config.get("use_peft", bool) else "full", "use_peft", False)
    if _RL & config.values.keys():
        return _datasets(config, _for_rl(config))
    # The first scripts of the alignment handbook have a key of their own for the limit.
    if "dataset_mixer" in config.values and config.values.get("max_seq_length"):
        config.take("max_length", "max_seq_length")
    elif config.values.get("max_length", 0) is None:  # Here alone, null means that there is no limit.
        config.choose("max_length", None, "max_length")
    else:
        config.take("max_length", "max_length", 1024)
    config.take("packing", "packing")
    only_answers = bool(config.get("assistant_only_loss", bool))
    if "beta" not in config.values:
        config.choose("train_on", "assistant" if only_answers else "all", "assistant_only_loss", False)
    if only_answers:
        effect = "TRL swaps in a template that marks the answers, or fails if it has none for this model"
        config.skip(effect, "assistant_only_loss", "without generation blocks")
    _skip_unmodelled(config)

    is_sft = True if _SFT & config.values.keys() else False if "beta" in config.values else None
    column = config.text("dataset_text_field", "text")
    dataset = TrainerDataset(NAME, is_joined=True, misreads=partial(_misread, column, is_sft, only_answers))
    if column != "text":
        config.note("dataset_text_field")
        layout = TrainerColumns((("text", column),), unless=("messages", "prompt", "input_ids"))
        dataset = replace(dataset, layout=layout)
    if config.values.get("packing") and config.text("packing_strategy", "bfd") != "bfd":
        dataset = replace(dataset, splits_long_rows=True)
    if (template := config.text("chat_template_path")).endswith((".jinja", ".j2")):
        config.take_path("chat_template", "chat_template_path")
    elif template:
        effect = "TRL copies that tokenizer's template and tokens, and counts here are estimates"
        config.skip(effect, "chat_template_path", "with its own format")
        dataset = replace(dataset, format="own")
    return _datasets(config, dataset)


def _for_rl(config: ConfigTable) -> TrainerDataset:
    take_generation(config)
    skip = config.skip_if_set
    skip(effects.REMOTE_CODE, "trust_remote_code")
    skip(effects.OTHER_TEXT, "chat_template_kwargs", "system_prompt")
    skip(effects.FIXED_STEPS, max_steps=-1)
    skip(effects.HELD_OUT, "test_split_size")
    skip(
        f"{effects.NOT_A_KEY}: trl 1.20 ignores that key, and so does tokcheck",
        "max_prompt_length",
        "max_length",
    )
    # TRL's own rewards for accuracy take their reference from a column of this name.
    needs_solution = any(
        name in ("accuracy_reward", "reasoning_accuracy_reward") for name in config.texts("reward_funcs")
    )
    looks_up = ("prompt", *["solution"] * needs_solution)
    return TrainerDataset(NAME, is_joined=True, looks_up=looks_up, misreads=misread_prompt)


def _skip_unmodelled(config: ConfigTable) -> None:
    skip = config.skip_if_set
    skip(effects.REMOTE_CODE, "trust_remote_code")
    effect = "the job ends plain text and completions with that token, but tokcheck uses the tokenizer's own"
    skip(effect, "eos_token")
    effect = "the job cuts the start of a long row, but the findings assume that it cuts the end"
    skip(effect, truncation_mode="keep_start")
    skip(
        "the job puts loss on prompts too, but tokcheck does not count them as supervised",
        completion_only_loss=True,
    )
    skip("the trainer may take the rows as they are, with no template and no cut", "dataset_kwargs")
    skip(effects.FIXED_STEPS, max_steps=-1)
    skip(effects.HELD_OUT, "test_split_size")
    ignored = f"{effects.NOT_A_KEY}: trl 1.20 ignores that key, and so does tokcheck"
    skip(ignored, "max_prompt_length", "max_completion_length")
    if not _is_of_the_handbook(config):
        skip(ignored, "max_seq_length", "chat_template", "tokenizer_name_or_path")
        return
    config.take_path("tokenizer", "tokenizer_name_or_path")
    if template := config.text("chat_template"):
        name = f"chat_template in {config.job.file}"
        config.job.templates[name] = template
        config.choose("chat_template", name, "chat_template")
    if "dataset_mixer" in config.values:
        effect = "the handbook's earlier scripts may add an empty system turn, and render the rows themselves"
        config.skip(effect, "dataset_mixer")


def _is_of_the_handbook(config: ConfigTable) -> bool:
    return bool({"dataset_mixture", "dataset_mixer"} & config.values.keys())


def _of_the_handbook(config: ConfigTable, dataset: TrainerDataset) -> Iterator[TrainerDataset]:
    """List the datasets of a mixture of the alignment handbook's, in either of its forms."""
    mixture = config.table("dataset_mixture")
    mixture.skip_if_set(effects.HELD_OUT, "test_split_size")
    for entry in mixture.tables("datasets"):
        entry.note("id")
        entry.skip_if_set(effects.FEWER_ROWS, weight=1)
        # The script drops every other column, and many of these datasets have a prompt beside their messages.
        layout = _layout_of(entry.texts("columns"))
        own = (
            replace(dataset, layout=layout, misreads=None, trainer="The handbook's script")
            if layout
            else dataset
        )
        yield _loaded(
            entry, own, entry.required("id"), whole_split(entry, "split", "train"), entry.text("config")
        )
    for name in config.table("dataset_mixer").values:
        for split in config.texts("dataset_splits") or ("train", "test"):
            yield _loaded(config, replace(dataset, is_held_out="train" not in split), str(name), split, "")


def _layout_of(columns: list[str]) -> TrainerColumns | None:
    if "messages" in columns and "prompt" not in columns:
        return TrainerColumns((("turns", "messages"),), (("tools", "tools"),) * ("tools" in columns))
    is_implicit = {"chosen", "rejected"} <= set(columns) and "prompt" not in columns
    return TrainerColumns((("chosen", "chosen"), ("rejected", "rejected"))) if is_implicit else None


def _datasets(config: ConfigTable, dataset: TrainerDataset) -> list[TrainerDataset]:
    # YAML reads a bare `no` as false.
    evaluates = config.values.get("eval_strategy") not in (None, "no", False)
    if mixed := list(_of_the_handbook(config, dataset)):
        return mixed
    if config.values.get("datasets"):
        datasets = [_from_mixture(entry, dataset) for entry in config.tables("datasets")]
        if evaluates and config.values.get("test_split_size") is None:
            why = "it uses only one split of each entry in `datasets`, and trains on that split"
            hint = "Set test_split_size, or name a folder with a test split in dataset_name."
            problem = Misreading("no test split", f"TRL has nothing to evaluate on: {why}", hint)
            datasets[0] = replace(datasets[0], problem=problem)
        return datasets
    if not (name := config.text("dataset_name")):
        return [dataset]
    config.note("dataset_name")
    subset = config.text("dataset_config")
    datasets = [_loaded(config, dataset, name, whole_split(config, "dataset_train_split", "train"), subset)]
    if evaluates and not Path(config.located(name)).is_file():
        config.note("dataset_test_split", "test")
        split = whole_split(config, "dataset_test_split", "test")
        datasets.append(_loaded(config, replace(dataset, is_held_out=True), name, split, subset))
    return datasets


def _from_mixture(entry: ConfigTable, dataset: TrainerDataset) -> TrainerDataset:
    name, inner = entry.required("path"), entry.text("data_dir")
    entry.skip_if_set(effects.FEWER_ROWS, "fraction")
    entry.skip_if_set("the job sees only those columns, but tokcheck checks them all", "columns")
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
        paths = (entry.located(each if "://" in each else str(folder / each)) for each in files)
        return replace(dataset, paths=tuple(paths), loader=loader)
    return _loaded(entry, dataset, name, split, entry.text("name"), inner, files)


def _loaded(
    entry: ConfigTable,
    dataset: TrainerDataset,
    name: str,
    split: str,
    subset: str,
    inner: str = "",
    files: Sequence[str] = (),
) -> TrainerDataset:
    """Point the dataset at what `load_dataset` would find under this name."""
    path = Path(entry.located(name))
    # A warning: the job fails at once, and a script of the user's own may load these otherwise.
    warning = partial(Misreading, "path", severity="warning")
    if folders.is_saved_dataset(path):
        hint = "Use `load_from_disk` in your script, or prepare the data with --output-format parquet."
        problem = warning("TRL's commands use `load_dataset`, which refuses this folder", hint)
        dataset = replace(dataset, problem=problem)
    if path.is_dir():
        return from_folder(dataset, entry, str(path), split, subset, inner)
    if path.is_file() or name.startswith((".", "/", "~")) or name.count("/") > 1 or folders.may_be_data(path):
        hint = "Write `datasets: [{path: json, data_files: FILE}]`, or name a folder."
        problem = warning("TRL's commands cannot load a file by its path", hint)
        return replace(dataset, paths=(str(path),), problem=problem)
    return from_hub(dataset, name, split, subset, files or [inner])


def _misread(column: str, is_sft: bool | None, only_answers: bool, row: Row) -> Misreading | None:
    example, record = row.example, row.record or {}
    assert example is not None
    if is_sft is not None and is_sft == example.judges_answers:
        wanted = (
            "SFT, but these rows are preference or KTO data"
            if is_sft
            else "DPO or KTO, but these rows are not preference or KTO data"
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
    return Misreading("shape", message, "Train on the output of `tokcheck prepare`.")


def _only_renames(row: Row) -> bool:
    """Tell whether the row is right once SFTTrainer renames ShareGPT's keys. It leaves the roles alone."""
    turns = (row.record or {}).get("conversations")
    return (
        row.consumed == ("conversations",)
        and bool(row.example and row.example.is_chat)
        and isinstance(turns, list)
        and all(isinstance(turn, dict) and turn.get("from") in ROLES and "value" in turn for turn in turns)
    )
