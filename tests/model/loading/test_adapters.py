"""A PEFT adapter takes from its base model whatever its own folder lacks."""

import json
from pathlib import Path

import pytest
from helpers import INSTRUCT, auto_tokenizer, chat, in_process_of_its_own, read_lines, write
from transformers import AutoTokenizer

from tokcheck.model.loading.cache import load_spec
from tokcheck.model.loading.changes import ModelChanges, changed
from tokcheck.model.loading.spec import Reference

ROW = chat("Ping?", "Pong <owl>.")
TEMPLATE = "{% for m in messages %}<|im_start|>{{ m.role }}: {{ m.content }}<|im_end|>{% endfor %}"


def adapter(base=INSTRUCT, **more):
    write("lora/adapter_config.json", json.dumps({"base_model_name_or_path": base, **more}))


def assert_ids_of(tokenizer, tokcheck, **options):
    flags = "-m", "lora", "-o", "out", "--output-format", "jsonl"
    result = tokcheck("prepare", write("data.jsonl", [ROW]), *flags)
    assert result.status == 0, result.out + result.err
    expected = tokenizer.apply_chat_template(ROW["messages"], return_dict=False, **options)
    assert read_lines("out/train.jsonl")[0]["input_ids"] == expected


def test_a_bare_adapter_is_its_base_model(tokcheck):
    adapter()
    assert_ids_of(auto_tokenizer(INSTRUCT), tokcheck)
    base = load_spec(Reference(INSTRUCT))
    assert load_spec(Reference("lora")).config == base.config
    assert json.loads(Path("out/tokcheck.json").read_text())["commits"] == {INSTRUCT: base.commit}
    forbid = "import sys; sys.modules.update(transformers=None, datasets=None, huggingface_hub=None)"
    warm = in_process_of_its_own("lint", "data.jsonl", "-m", "lora", before=forbid)
    assert (warm.returncode, warm.stderr) == (0, "")
    assert "context window 8,192" in warm.stdout


def test_a_trainer_adds_its_tokens_to_the_tokenizer_of_a_bare_adapters_base(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    adapter()
    spec = changed(load_spec(Reference("lora")), ModelChanges(added=(("<owl>", True),)))
    ids = {token.text: token.id for token in spec.tokenizer.added_tokens}
    assert ids["<owl>"] == len(auto_tokenizer(INSTRUCT))


def test_its_own_tokenizer_and_template_come_first(tokcheck):
    adapter()
    tokenizer = AutoTokenizer.from_pretrained(INSTRUCT, chat_template=TEMPLATE)
    tokenizer.add_tokens(["<owl>"])
    tokenizer.save_pretrained("lora")
    assert_ids_of(AutoTokenizer.from_pretrained("lora"), tokcheck, chat_template=tokenizer.chat_template)
    config = load_spec(Reference("lora")).config
    assert (config.context_window, config.embedding_rows) == (8192, 49153)


def test_so_does_a_template_without_a_tokenizer(tokcheck):
    adapter(), write("lora/chat_template.jinja", TEMPLATE)
    assert_ids_of(auto_tokenizer(INSTRUCT), tokcheck, chat_template=TEMPLATE)


def test_a_change_to_the_base_is_noticed_and_a_merged_model_has_no_base(tokcheck):
    adapter("base"), auto_tokenizer(INSTRUCT).save_pretrained("base")
    for folder, window in (("base", 100), ("base", 200), ("lora", 300)):
        auto_tokenizer(INSTRUCT).save_pretrained(folder)
        write(f"{folder}/config.json", json.dumps({"model_type": "llama", "max_position_embeddings": window}))
        assert load_spec(Reference("lora")).config.context_window == window


@pytest.mark.parametrize(
    ("config", "why"),
    [
        ('{"base_model_name_or_path": "/moved/away"}', "no folder /moved/away"),
        ('{"base_model_name_or_path": "lora"}', "has no config.json"),
        ('{"base_model_name_or_path": "not a/valid/id"}', "neither a folder nor a valid Hub id"),
        ('{"base_model_name_or_path": null}', "no base_model_name_or_path"),
        ("{", "cannot be read"),
    ],
)
def test_a_base_that_is_not_found_stops_the_run_and_can_be_named(lint, config, why):
    write("lora/adapter_config.json", config), auto_tokenizer(INSTRUCT).save_pretrained("lora")
    result = lint([ROW], "-m", "lora")
    assert (result.status, result.err.count("\n")) == (2, 1)
    assert why in result.err
    assert lint([ROW], "-m", INSTRUCT, "--tokenizer", "lora").status == 0


def test_embeddings_that_the_adapter_replaces_are_not_judged_by_the_bases(lint):
    adapter(modules_to_save=["embed_tokens"])
    result = lint([ROW], "-m", "lora", "--select", "tokenizer/untrained-token")
    assert result.status != 0
    assert "merge it into its base model" in result.out + result.err
