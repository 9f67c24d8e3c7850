"""Describe what the `type` of one of Axolotl's datasets makes of its rows."""

from dataclasses import replace
from functools import partial

from tokcheck.core.example import ROLES
from tokcheck.core.row import Row
from tokcheck.core.settings.config import Values
from tokcheck.formats.known.tokenized import ID_COLUMNS
from tokcheck.formats.layout import TrainerColumns
from tokcheck.formats.row_format import Spelling
from tokcheck.targets.trainers import effects, loading
from tokcheck.targets.trainers.config_table import ConfigTable
from tokcheck.targets.trainers.job import Misreading, TrainerDataset
from tokcheck.targets.trainers.recipes.axolotl_chat import AxolotlChat, AxolotlPairs
from tokcheck.targets.trainers.recipes.axolotl_plain import AxolotlAlpaca, AxolotlCompletion
from tokcheck.targets.trainers.recipes.axolotl_turns import TurnKeys

_NAME = "Axolotl"
# With all three, a dataset is taken as it is, whatever its type.
_ALPACA = TrainerColumns((("prompt", "instruction"), ("answer", "output")), (("input", "input"),))
# These train a reward model, or make up their rows, and give no ids and labels of a row.
_UNASKED = ("bradley_terry", "stepwise_supervised", "_synthetic")
_WITH_TRL_DPO = ("dpo", "ipo")
_FOLLOWED = """roles_to_train train_on_eos train_on_eot message_field_training message_field_training_detail
split_thinking drop_system_message""".split()
_WHEN = ("turn", "last", "all", "none")


def dataset_of_type(config: ConfigTable, entry: ConfigTable, default: str) -> TrainerDataset:
    """Describe an entry. One that the trainer can be asked about has an empty `asked_as`."""
    method, limit = config.text("rl"), config.job.value("max_length")
    can_ask = method in ("", *_WITH_TRL_DPO) and not default and not config.values.get("skip_prepare_dataset")
    if method in ("grpo", "gdpo") and not entry.values.get("type"):
        return _with_template(
            config, entry, TrainerDataset(_NAME, looks_up=("prompt",), misreads=loading.misread_prompt)
        )
    if isinstance(entry.values.get("type"), dict):
        return _with_own_format(entry, None if method else _user_defined(entry.table("type")), can_ask)
    kind = entry.text("type", default)
    entry.note("type", default or "none")
    asked_as = "" if can_ask else None
    if kind.startswith("sharegpt"):
        hint = "Use `type: chat_template`, with field_messages and message_property_mappings."
        return TrainerDataset(
            _NAME, problem=Misreading("type", f"Axolotl refuses `type: {kind}`", hint), format="own"
        )
    if not kind:
        # No template renders these rows, but the config's is saved with the model, and must be theirs.
        settings = _jinja_settings(config) if not method else {}
        return TrainerDataset(_NAME, looks_up=() if method else ID_COLUMNS, settings=settings)
    if kind == "chat_template" and not method:
        return _with_template(config, entry, replace(_chat(config, entry), asked_as=asked_as))
    if kind in ("chat_template.default", "chat_template.argilla_chat") and method in _WITH_TRL_DPO:
        return _with_template(
            config, entry, replace(_pairs(entry, kind.endswith("_chat")), asked_as=asked_as)
        )
    if kind in ("completion", "pretrain"):
        column = entry.text("field" if kind == "completion" else "text_column", "text")
        dataset = loading.plain_text(_NAME, column, splits_long_rows=True)
        return (
            replace(dataset, recipe=AxolotlCompletion(column, limit), asked_as=asked_as)
            if kind == "completion"
            else dataset
        )
    if kind in ("alpaca", "alpaca:instruct") and not method:
        needed = tuple(name for _, name in _ALPACA.needed)
        return TrainerDataset(
            _NAME,
            layout=_ALPACA,
            looks_up=needed,
            format="own code",
            ignores=("system", "history"),
            recipe=AxolotlAlpaca(limit),
            asked_as=asked_as,
        )
    return _with_own_format(
        entry, _ALPACA if kind.startswith("alpaca:") else None, can_ask and not kind.startswith(_UNASKED)
    )


def _user_defined(fields: ConfigTable) -> TrainerColumns:
    prompt, answer, input, system = (
        fields.text(f"field_{name}", name) for name in ("instruction", "output", "input", "system")
    )
    return TrainerColumns((("prompt", prompt), ("answer", answer)), (("input", input), ("system", system)))


def _with_own_format(entry: ConfigTable, layout: TrainerColumns | None, can_ask: bool) -> TrainerDataset:
    effect = "Axolotl uses a format of its own, and counts here are estimates"
    entry.skip(
        effect if layout else f"{effect}; which columns it needs is not checked", "type", None, can_ask
    )
    looks_up = tuple(name for _, name in layout.needed) if layout else ()
    return TrainerDataset(
        _NAME, layout=layout, looks_up=looks_up, format="own code", asked_as="" if can_ask else None
    )


def _turn_keys(entry: ConfigTable) -> TurnKeys:
    mapped, listed = entry.table("message_property_mappings"), entry.table("roles")
    properties = {name: entry.text(f"message_field_{name}", name) for name in ("role", "content")}
    properties |= {str(key): mapped.required(key) for key in mapped.values}
    roles = {written: str(role) for role in listed.values for written in listed.texts(role)}
    return TurnKeys(
        entry.text("field_messages", "messages"),
        tuple(properties.items()),
        tuple(roles.items()) or TurnKeys.roles,
        entry.text("message_field_training"),
        entry.text("message_field_training_detail"),
        entry.text("template_thinking_key", "reasoning_content"),
        bool(entry.get("split_thinking", bool)),
        bool(entry.get("drop_system_message", bool)),
    )


def _spelling(keys: TurnKeys) -> Spelling:
    properties, roles = dict(keys.properties), {role: role for role in ROLES} | dict(keys.roles)
    return Spelling(properties["role"], properties["content"], tuple(roles.items()), parses_arguments=True)


def _chat(config: ConfigTable, entry: ConfigTable) -> TrainerDataset:
    keys, on_eos = _turn_keys(entry), _when(entry, "train_on_eos", "turn")
    trained = (
        tuple(entry.texts("roles_to_train"))
        if entry.values.get("roles_to_train") is not None
        else ("assistant",)
    )
    ends = tuple(config.texts("eot_tokens")) if config.values.get("eot_tokens") is not None else None
    recipe = AxolotlChat(
        keys,
        trained,
        on_eos,
        _when(entry, "train_on_eot", on_eos),
        ends,
        config.get("chat_template_kwargs", dict),
    )
    for table, names in ((config, ("eot_tokens", "chat_template_kwargs")), (entry, _FOLLOWED)):
        for name in (each for each in names if table.values.get(each) is not None):
            table.note(name)
    unprepared = ("message_field_training_detail", "split_thinking", "drop_system_message")
    weights = {} if keys.training in ("", "trainable") else {"message_field_training": "weight"}
    entry.skip_if_set(
        effects.NOT_PREPARED,
        *unprepared,
        only="when prepared",
        trainer_follows=False,
        roles_to_train=["assistant"],
        **weights,
    )
    config.skip_if_set(effects.NOT_PREPARED, "chat_template_kwargs", only="when prepared")
    optional = ("system", "system"), ("tools", entry.text("field_tools", "tools"))
    layout = TrainerColumns((("turns", keys.column),), optional, _spelling(keys), unless=("attention_mask",))
    misreads = partial(_misread, layout, False)
    return TrainerDataset(_NAME, layout=layout, misreads=misreads, recipe=recipe, weight_key=keys.training)


def _when(entry: ConfigTable, key: str, default: str) -> str:
    if (when := entry.text(key, default)) not in _WHEN:
        raise entry.error(f'{entry.prefix}{key} is "{when}": choose from {", ".join(_WHEN)}')
    return when


def _pairs(entry: ConfigTable, is_implicit: bool) -> TrainerDataset:
    keys = _turn_keys(entry)
    chosen, rejected = (entry.text(f"field_{side}", side) for side in ("chosen", "rejected"))
    needed = (*[("prompt", keys.column)] * (not is_implicit), ("chosen", chosen), ("rejected", rejected))
    layout = TrainerColumns(needed, spelling=_spelling(keys))
    if is_implicit:
        keys = replace(keys, properties=keys.properties[:2])
    recipe = AxolotlPairs(keys, (chosen, rejected), is_implicit)
    return TrainerDataset(_NAME, layout=layout, misreads=partial(_misread, layout, True), recipe=recipe)


def _with_template(config: ConfigTable, entry: ConfigTable, dataset: TrainerDataset) -> TrainerDataset:
    has_own = entry.text("chat_template", "tokenizer_default") != "tokenizer_default"
    table = entry if has_own or entry.text("chat_template_jinja") else config
    if settings := _jinja_settings(table):
        return replace(dataset, settings=settings)
    if (choice := table.text("chat_template")) in ("", "tokenizer_default"):
        return dataset
    table.skip_template("chat_template", dataset.asked_as is not None)
    is_fallback = choice.startswith("tokenizer_default_fallback_")
    return replace(dataset, format="own if none" if is_fallback else "own")


def _jinja_settings(table: ConfigTable) -> Values:
    """Give the setting for the Jinja template that a table chooses, as a path or in full."""
    jinja = table.text("chat_template_jinja")
    if not jinja or table.text("chat_template") not in ("", "jinja"):
        return {}
    table.note("chat_template_jinja", setting="chat_template")
    if "{" not in jinja:
        return {"chat_template": table.located(jinja)}
    name = f"{table.prefix}chat_template_jinja in {table.job.file}"
    table.job.templates[name] = jinja
    return {"chat_template": name}


def _misread(layout: TrainerColumns, is_pair: bool, row: Row) -> Misreading | None:
    record, column = row.record or {}, layout.needed[0][1]
    if all(name in record for name in ID_COLUMNS):
        return None
    if "input_ids" in record and "labels" in record:
        message = 'With no "attention_mask", Axolotl tokenizes the rows again and drops their labels'
        return Misreading(
            "mask", message, "Prepare the data again with --target axolotl, and give it no type."
        )
    for part, name in layout.needed:
        if record.get(name) is None:
            key = "field_messages" if part in ("turns", "prompt") else f"field_{part}"
            message = f'Axolotl reads "{name}", which the row does not have'
            return Misreading(key, message, f"Name the row's own column in {key}, or choose another type.")
    if is_pair and isinstance(record[column], str):
        return None
    assert layout.spelling is not None
    keys = "message_property_mappings and roles"
    return loading.misspelt_turn(record[column], column, layout.spelling, _NAME, keys)
