"""lint --from-config. tests/trainers/test_configs.py holds TRL's part against TRL itself."""

import json

import pytest
import yaml
from helpers import (
    BASE,
    GPT2,
    INSTRUCT,
    TRL_TEMPLATES,
    assistant,
    auto_tokenizer,
    chat,
    text_rows,
    user,
    write,
)

CHATS = [chat(f"Ping {n}?", "Pong.") for n in range(3)]
ALPACA = [{"instruction": f"Ping {n}?", "input": "", "output": "Pong."} for n in range(3)]
LONG = chat("Count.", " ".join(map(str, range(700))))


def sharegpt(*roles):
    return [{"conversations": [{"from": role, "value": f"Turn {at}."} for at, role in enumerate(roles)]}]


def trl(file="d/train.jsonl", **keys):
    return {"model_name_or_path": INSTRUCT, "datasets": [{"path": "json", "data_files": file}], **keys}


def axolotl(file="d/train.jsonl", entry=(), **keys):
    return {
        "base_model": INSTRUCT,
        "datasets": [{"path": file, "type": "chat_template", **dict(entry)}],
        **keys,
    }


def factory(file="d/train.jsonl", entry=None, **keys):
    tags = {"role_tag": "role", "content_tag": "content", "user_tag": "user", "assistant_tag": "assistant"}
    usual = {"formatting": "sharegpt", "columns": {"messages": "messages"}, "tags": tags}
    entries = {"mine": {"file_name": file[2:], **(usual if entry is None else entry)}}
    write("d/dataset_info.json", json.dumps(entries | {"held": {"file_name": "test.jsonl", **usual}}))
    return {"model_name_or_path": INSTRUCT, "dataset": "mine", "dataset_dir": "d", "template": "qwen", **keys}


@pytest.fixture
def job(tokcheck):
    def call(config, rows=CHATS, *flags, name="d/train.jsonl"):
        write(name, rows)
        write("train.yaml", config if isinstance(config, str) else yaml.safe_dump(config))
        return tokcheck("lint", "--from-config", "train.yaml", "--format", "json", *flags)

    return call


def errors(result):
    return {each["rule"] for each in result.json["findings"] if each["severity"] == "error"}


def skipped(result):
    return {each["rule"] for each in result.json["skipped"]}


@pytest.mark.parametrize(
    ("make", "name", "keys"),
    [
        (
            trl,
            "TRL",
            {"max_length": 99, "num_train_epochs": 2, "assistant_only_loss": True, "use_peft": True},
        ),
        (axolotl, "Axolotl", {"sequence_len": 99, "num_epochs": 2, "adapter": "lora"}),
        (factory, "LLaMA-Factory", {"cutoff_len": 99, "num_train_epochs": 2.0}),
    ],
)
def test_a_config_gives_what_the_same_flags_would(job, tokcheck, make, name, keys):
    report = job(make(**keys)).json
    flags = "-m", INSTRUCT, "--max-length", 99, "--epochs", 2, "--format", "json"
    expected = tokcheck("lint", "d/train.jsonl", *flags).json
    target = name.lower().replace("-", "")
    assert (report["trainer"]["name"], report["model"]) == (name, expected["model"] | {"target": target})
    for key in ("tokens", "supervised_tokens", "errors"):
        assert report["summary"][key] == expected["summary"][key]
    assert report["summary"]["cost"]["epochs"] == 2
    assert keys.keys() <= {each["key"] for each in report["trainer"]["taken"] if each["origin"] == "config"}
    text = tokcheck("lint", "--from-config", "train.yaml").out
    assert all(f"{key}=" in text for key in keys)


@pytest.mark.parametrize(
    ("make", "key", "limit"),
    [(trl, "max_length", 1024), (axolotl, "sequence_len", 512), (factory, "cutoff_len", 2048)],
)
def test_a_default_limit_that_cuts_is_an_error_and_a_flag_wins(job, make, key, limit):
    result = job(make(), [LONG])
    assert (result.json["model"]["max_length"], "length/trainer-default" in errors(result)) == (limit, True)
    assert all(key in each["hint"] for each in result.json["findings"] if each["rule"].startswith("length/"))
    assert job(make(**{key: 8000}), [LONG], "--ignore", "setting/template").status == 0
    flagged = job(make(**{key: 20}), [LONG], "--max-length", 8000, "--ignore", "setting/template")
    assert (
        flagged.status,
        {"key": key, "value": "20", "origin": "overridden"} in flagged.json["trainer"]["taken"],
    ) == (0, True)


def test_axolotl_drops_a_long_row_unless_it_is_told_to_cut(job):
    for strategy, verb in (("drop", "drops"), ("truncate", "cuts")):
        findings = job(axolotl(sequence_len=99, excess_length_strategy=strategy), [LONG]).json["findings"]
        assert [verb in each["message"] for each in findings if each["severity"] == "error"] == [True]


@pytest.mark.parametrize("make", [trl, axolotl, factory])
def test_an_encoding_that_plain_lint_reads_is_an_error(job, tokcheck, make):
    assert "file/encoding" in errors(job(make(), json.dumps(CHATS[0]).encode("utf-16")))
    assert tokcheck("lint", "d/train.jsonl").status == 0


@pytest.mark.parametrize(
    ("make", "rows", "is_read"),
    [
        (trl, ALPACA, False),
        (trl, sharegpt("human", "gpt"), False),
        (trl, sharegpt("user", "assistant"), True),
        (trl, [{"body": "Owls hunt."}], False),
        (lambda: trl(dataset_text_field="body"), [{"body": "Owls hunt."}], True),
        (lambda: trl(assistant_only_loss=True), text_rows(["Owls hunt."]), False),
        (lambda: trl(beta=0.1), CHATS, False),
        (lambda: trl(eval_strategy="epoch"), CHATS, False),
        (lambda: trl(eval_strategy="epoch", test_split_size=0.1), CHATS, True),
        (lambda: trl(["d/train.jsonl", str(write("b.jsonl", text_rows(["Owls hunt."])))]), CHATS, False),
        (lambda: trl(["d/train.jsonl", str(write("b.jsonl", [chat("Other?", "Yes.")]))]), CHATS, True),
        (axolotl, ALPACA, False),
        (lambda: axolotl(entry={"type": "sharegpt"}), sharegpt("human", "gpt"), False),
        (lambda: axolotl(entry={"type": "alpaca"}), ALPACA, True),
        (lambda: axolotl(entry={"type": "alpaca"}), CHATS, False),
        (lambda: axolotl(entry={"field_messages": "conversations"}), sharegpt("human", "gpt"), False),
        (
            lambda: axolotl(
                entry={
                    "field_messages": "conversations",
                    "message_property_mappings": {"role": "from", "content": "value"},
                }
            ),
            sharegpt("human", "gpt"),
            True,
        ),
        (lambda: axolotl(entry={"type": "completion", "field": "body"}), [{"body": "Owls hunt."}], True),
        (lambda: factory(entry={}), ALPACA, True),
        (lambda: factory(entry={}), CHATS, False),
        (
            lambda: factory(entry={"columns": {"prompt": "q", "response": "r"}}),
            [{"q": "Who?", "r": "Owls."}],
            True,
        ),
        (lambda: factory(entry={"formatting": "sharegpt"}), sharegpt("human", "gpt"), True),
        (lambda: factory(entry={"formatting": "sharegpt"}), sharegpt("user", "assistant"), False),
        (lambda: factory(entry={"formatting": "sharegpt"}), sharegpt("human", "human", "gpt"), False),
    ],
)
def test_a_row_format_is_an_error_only_if_this_config_would_misread_it(job, make, rows, is_read):
    result = job(make(), rows)
    assert (
        errors(result) == set() if is_read else errors(result) & {"target/needs-prepare", "row/unknown-shape"}
    )


@pytest.mark.parametrize("make", [trl, axolotl])
def test_a_format_that_the_loader_would_misread_is_an_error(job, make):
    wrapped = json.dumps({"version": 1, "data": CHATS})
    assert "target/needs-prepare" in errors(job(make("d/a.json"), wrapped, name="d/a.json"))


@pytest.mark.parametrize(
    "make",
    [
        lambda: {"model_name_or_path": INSTRUCT, "dataset_name": "d", "eval_strategy": "epoch"},
        lambda: axolotl(test_datasets=[{"path": "d/test.jsonl", "type": "chat_template", "split": "train"}]),
        lambda: factory(eval_dataset="held"),
    ],
)
def test_evaluation_data_is_searched_for_leakage(job, make):
    write("d/test.jsonl", CHATS[1:2])
    result = job(make())
    assert (result.json["summary"]["rows"], ("dataset/leakage", 2) in result.found) == (3, True)


def test_evaluating_on_the_training_file_is_leakage(job):
    assert "dataset/leakage" in errors(job(factory(eval_dataset="mine")))


@pytest.mark.parametrize(
    ("make", "key"),
    [
        (lambda: trl(eos_token="<|im_end|>"), "eos_token"),
        (lambda: trl(chat_template_path=INSTRUCT), "chat_template_path"),
        (lambda: axolotl(chat_template="llama3"), "chat_template"),
        (lambda: axolotl(skip_prepare_dataset=True), "skip_prepare_dataset"),
        (factory, "template"),
    ],
)
def test_a_setting_that_is_not_modelled_is_listed_as_skipped(job, make, key):
    assert (skipped(job(trl())), skipped(job(axolotl()))) == (set(), set())
    result = job(make(), CHATS, "--fail-on-skip")
    assert (result.status, errors(result), f"setting/{key}" in skipped(result)) == (1, set(), True)


def test_a_trainers_own_template_needs_none_from_the_model_and_a_flag_makes_counts_exact(job):
    assert job(factory(model_name_or_path=BASE)).status == 1
    result = job(factory(model_name_or_path=BASE), CHATS, "--ignore", "setting/template")
    assert (result.status, result.json["summary"]["tokens_are_estimates"]) == (0, True)
    template = "--chat-template", write("t.jinja", auto_tokenizer(INSTRUCT).chat_template)
    assert job(factory(), CHATS, *template).status == 1  # It masks in a way of its own too.
    exact = job(axolotl(chat_template="chatml"), CHATS, *template)
    assert (skipped(exact), exact.json["summary"]["tokens_are_estimates"]) == (set(), False)


def test_a_template_in_the_config_renders_the_rows(job):
    template = "{% for m in messages %}{{ m.role }}: {{ m.content }}<|im_end|>{% endfor %}"
    ids = auto_tokenizer(INSTRUCT).apply_chat_template(CHATS[0]["messages"], chat_template=template)[
        "input_ids"
    ]
    assert job(axolotl(chat_template_jinja=template), CHATS[:1]).json["summary"]["tokens"] == len(ids)


def test_the_trainers_config_outranks_tokchecks_own_and_paths_replace_its_data(job):
    write(
        "tokcheck.toml",
        f'model = "{GPT2}"\nmax-length = 5\nprompt = "x"\nanswer = "y"\nignore = ["template"]',
    )
    report = job(trl(), CHATS, write("new.jsonl", CHATS[:1])).json
    assert (report["model"]["name"], report["summary"]["rows"], report["findings"]) == (INSTRUCT, 1, [])


@pytest.mark.parametrize(
    ("make", "words"),
    [
        (lambda: "a: [\nb", "train.yaml:2 is not valid YAML"),
        (lambda: "a: !!python/object/apply:os.getcwd []", "is not valid YAML"),
        (lambda: "- a", "is not a trainer's config"),
        (lambda: {"lr": 1}, "has none of their keys"),
        (lambda: trl(model_name_or_path=None), "names no model"),
        (lambda: {"base_model": INSTRUCT}, "names no training data"),
        (lambda: trl(max_length="long"), "train.yaml: max_length cannot be 'long'"),
        (lambda: axolotl(datasets="x" * 3, test_datasets=[3]), "test_datasets[0] must be a table"),
        (lambda: trl("gone.jsonl"), "Cannot read gone.jsonl"),
        (lambda: factory(dataset="mien"), 'has no dataset "mien"'),
        (lambda: factory(stage="dpo"), "ranking must be true"),
    ],
)
def test_a_faulty_config_is_named_with_its_cause(job, make, words):
    result = job(make())
    assert (result.status, words in result.err) == (2, True), result.err


def test_a_key_that_changes_no_token_is_a_note(job):
    result = job(axolotl(max_steps=9, val_set_size=0.1, trust_remote_code=True), CHATS, "--fail-on-skip")
    assert (result.status, len(result.json["trainer"]["notes"])) == (0, 3)


def test_llama_factory_loses_no_answer_and_can_stretch_the_window(job):
    long, accepted = [chat("Read: " + "owl " * 300, "Done.")], ("--ignore", "setting")
    assert errors(job(factory(cutoff_len=64), long, *accepted)) == {"length/too-long"}
    assert errors(job(factory(cutoff_len=16384), CHATS, *accepted)) == {"length/limit-over-context"}
    assert errors(job(factory(cutoff_len=16384, rope_scaling="yarn"), CHATS, *accepted)) == set()


def test_the_v1_configs_of_llama_factory(job):
    write("sets.yaml", "mine: {path: d/train.jsonl, source: local}")
    report = job({"model": INSTRUCT, "train_dataset": "sets.yaml", "template": "chatml", "cutoff_len": 99})
    assert (report.json["summary"]["rows"], report.json["model"]["max_length"]) == (len(CHATS), 99)
    assert (report.status, "setting/template" in skipped(report)) == (1, True)


def test_a_mixture_of_the_handbook_takes_its_own_columns_and_template(job):
    mixture = {"datasets": [{"id": "d", "split": "train", "columns": ["messages"], "weight": 0.5}]}
    template = auto_tokenizer(INSTRUCT).chat_template.replace("named SmolLM", "")
    config = {"model_name_or_path": INSTRUCT, "dataset_mixture": mixture, "chat_template": template}
    report = job(config, [row | {"prompt": "Ping?"} for row in CHATS], "--fail-on-skip")
    assert (report.status, report.json["files"][0]["shape"]) == (0, "messages")
    assert report.json["summary"]["tokens"] < job(trl()).json["summary"]["tokens"]


def test_axolotl_reads_one_pretraining_dataset_and_tokenizes_ids_without_a_mask_again(job):
    texts = {"base_model": BASE, "pretraining_dataset": [{"path": "d/train.jsonl"}, {"path": "more.jsonl"}]}
    write("more.jsonl", [{"text": "Bats."}])
    assert [each["path"] for each in job(texts, [{"text": "Owls."}]).json["findings"]] == ["more.jsonl"]
    ids = auto_tokenizer(INSTRUCT).apply_chat_template(CHATS[0]["messages"])["input_ids"]
    assert "target/needs-prepare" in errors(job(axolotl(), [CHATS[0] | {"input_ids": ids, "labels": ids}]))


def test_axolotls_pairs_lose_their_reasoning_and_argilla_has_no_prompt_column(job):
    answers = [assistant(text, reasoning_content="Hm.") for text in ("Blue.", "Red.")]
    row = dict(zip(("chosen", "rejected"), ([user("Sky?"), each] for each in answers), strict=True))
    entry = {"type": "chat_template.argilla_chat", "chat_template_jinja": str(TRL_TEMPLATES / "qwen3.jinja")}
    result = job(axolotl(entry=entry, rl="dpo"), [row], "--select", "target,template/trainer-differs,row")
    (finding,) = result.json["findings"]
    assert (finding["rule"], finding["field"]) == ("template/trainer-differs", "chosen[1].reasoning_content")


def test_a_weight_that_axolotl_is_told_of_is_followed(job):
    rows = [{"messages": [user("A?"), assistant("No.", weight=0), user("B?"), assistant("Yes.")]}]
    ignored, followed = (
        job(axolotl(entry=each), rows, "--select", "labels")
        for each in ({}, {"message_field_training": "weight"})
    )
    assert (ignored.found, followed.found) == ([("labels/mask-ignored", 1)], [])
    assert [each.json["summary"]["supervised_tokens"] for each in (ignored, followed)] == [6, 3]


def test_axolotls_alpaca_passes_with_an_input_and_reports_a_column_that_it_leaves_out(job):
    rows, config = (
        [row | {"input": "At sea."} for row in ALPACA],
        axolotl(entry={"type": "alpaca"}, base_model=BASE),
    )
    assert job(config, rows, "--fail-on", "warning", "--fail-on-skip").status == 0
    (finding,) = job(config, [row | {"system": "In French."} for row in rows], "--select", "target").json[
        "findings"
    ]
    assert 'ignores "system"' in finding["message"]


def test_a_flag_that_the_trainer_has_no_setting_for_is_refused(job):
    assert "no setting for --train-on last" in job(axolotl(), CHATS, "--train-on", "last").err
