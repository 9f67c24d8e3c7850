"""Tokenizer mismatches, stop tokens, stored ids, and how severity follows the target."""

import json
from pathlib import Path

import numpy as np
import pytest
from helpers import (
    BASE,
    BERT,
    CHECKOUT,
    GPT2,
    INSTRUCT,
    ROBERTA,
    T5,
    TRL_TEMPLATES,
    auto_tokenizer,
    chat,
    write,
)
from safetensors.numpy import save_file

from tokcheck.checks.support.samples import CHATML, GENERATION_PROMPT

QUESTION = chat("Which owl hunts by day?", "The hawk owl does.")
PAIR = {"prompt": "Sky:", "completion": " blue"}
UNTRAINED = "--select", "tokenizer/untrained-token"


def found_rules(result):
    return [rule for rule, _ in result.found]


def local_model(name, **config):
    from transformers import AutoConfig

    auto_tokenizer(name).save_pretrained("model")
    AutoConfig.from_pretrained(name, **config).save_pretrained("model")
    return "model"


def test_another_tokenizer_is_shown_on_the_data(lint):
    (finding,) = lint([{"text": "Owls hunt at night."}], "-m", BASE, "--tokenizer", GPT2).json["findings"]
    assert finding["excerpt"]["after"] == "Owls hunt at night."


def test_a_tokenizer_is_judged_by_behaviour(lint):
    from transformers import AutoTokenizer

    def verdicts():
        tokenizer.save_pretrained("saved")
        return lint([chat("Xylotrim?", "Yes.")], "-m", INSTRUCT, "--tokenizer", "saved").json["findings"]

    tokenizer = AutoTokenizer.from_pretrained(INSTRUCT)
    tokenizer.chat_template += "{# A comment changes nothing. #}"
    assert verdicts() == []

    tokenizer.add_tokens(["Xylotrim", "Hydrovexa"])
    (finding,) = verdicts()
    assert finding["severity"] == "info"
    assert "Add 2 embedding rows" in finding["hint"]

    tokenizer.chat_template = tokenizer.chat_template.replace("helpful", "surly")
    (finding,) = verdicts()
    assert finding["severity"] == "error"
    assert "chat template" in finding["message"]


def test_a_base_tokenizer_on_its_instruct_model_differs_in_its_stop_token(lint):
    (finding,) = lint([{"text": "Owls."}], "-m", INSTRUCT, "--tokenizer", BASE).json["findings"]
    assert "its stop token is <|endoftext|>, and the model's is <|im_end|>" in finding["message"]


def test_a_token_that_was_added_to_the_tokenizer_alone_has_no_row(lint):
    from transformers import AutoTokenizer

    tokenizer = AutoTokenizer.from_pretrained(local_model(GPT2))
    tokenizer.add_tokens(["Xylotrim"])
    tokenizer.save_pretrained("model")
    assert lint([{"text": "Owls."}, {"text": "Xylotrim."}], "-m", "model").found == [
        ("tokenizer/id-out-of-range", 2)
    ]


@pytest.mark.parametrize("maker", [GPT2, BERT, T5, INSTRUCT])
@pytest.mark.parametrize("options", [{}, {"padding": "max_length"}, {"truncation": True}], ids=str)
def test_stored_ids_of_text_are_judged_by_their_tokenizer(lint, maker, options):
    text = "Barn owls hunt by ear over open fields at night, and sleep in old sheds by day."
    if maker == GPT2 and "padding" in options:
        options = {}  # It has no pad token.
    limit = {"max_length": 40 if "padding" in options else 9} if options else {}
    rows = [{"text": text, **auto_tokenizer(maker)(text, **options, **limit)}]
    only = "--select", "tokenizer/ids-mismatch"
    assert lint(rows, "-m", maker, *only).found == []
    other = INSTRUCT if maker == GPT2 else GPT2
    assert found_rules(lint(rows, "-m", other, *only)) == ["tokenizer/ids-mismatch"]


def test_a_prepared_folder_is_checked_against_the_model_and_its_template(prepare, tokcheck):
    prepare([QUESTION, chat("Hi", "Yo")], "-m", INSTRUCT)

    def found(*flags):
        only = "--select", "tokenizer/ids-mismatch,labels,token"
        return found_rules(tokcheck("lint", "out", *only, "--format", "json", *flags))

    assert found("-m", INSTRUCT) == []
    assert "tokenizer/ids-mismatch" in found("-m", GPT2)
    assert found("-m", INSTRUCT, "--chat-template", TRL_TEMPLATES / "qwen2_5.jinja") == [
        "tokenizer/ids-mismatch"
    ]


def test_what_is_harmless_under_trl_is_an_error_under_transformers(lint):
    assert lint([PAIR], "-m", INSTRUCT).found == []
    found = found_rules(lint([PAIR], "-m", INSTRUCT, "--target", "transformers"))
    assert sorted(found) == ["token/missing-stop", "tokenizer/pad-is-eos"]


@pytest.mark.parametrize("target", ["trl", "transformers"])
def test_a_prepared_completion_ends_with_one_stop_token(prepare, target):
    (row,), _, _ = prepare([PAIR], "-m", INSTRUCT, "--target", target)
    assert auto_tokenizer(INSTRUCT).decode(row["input_ids"]) == "Sky: blue<|im_end|>"


def test_stored_labels_must_end_on_a_stop_token(lint):
    ids = auto_tokenizer(INSTRUCT)("Sky: blue<|im_end|>")["input_ids"]
    assert lint([{"input_ids": ids, "labels": ids}], "-m", INSTRUCT).found == []
    masked = {"input_ids": ids, "labels": [*ids[:-1], -100]}
    assert found_rules(lint([masked], "-m", INSTRUCT)) == ["token/missing-stop"]


@pytest.mark.parametrize(
    ("model", "text", "expected"),
    [
        (ROBERTA, "<s>Owls hunt.", "<s>Owls hunt.</s>"),
        (ROBERTA, "<s>Owls hunt.</s>", "<s>Owls hunt.</s>"),
        (GPT2, "Owls hunt.<|endoftext|>\n", "Owls hunt.<|endoftext|>"),
        (GPT2, "Owls hunt.<|endoftext|><|endoftext|>", "Owls hunt.<|endoftext|>"),
    ],
)
def test_a_doubled_special_token_is_found_and_removed(lint, prepare, model, text, expected):
    assert found_rules(lint([{"text": text}], "-m", model, "--ignore", "vocab")) == ["token/doubled-special"]
    (row,), _, _ = prepare([{"text": text}], "-m", model)
    assert auto_tokenizer(model).decode(row["input_ids"]) == expected


def test_a_stop_token_that_the_generation_config_names_is_configured(lint):
    flags = "-m", local_model(BASE), "--chat-template", write("chatml.jinja", CHATML + GENERATION_PROMPT)
    assert found_rules(lint([QUESTION], *flags)) == ["tokenizer/stop-not-configured"]
    write("model/generation_config.json", '{"eos_token_id": [0, 2]}')
    assert lint([QUESTION], *flags).found == []


def test_moving_the_space_to_the_completion_keeps_the_ids(prepare):
    row = {"prompt": "Colour: ", "completion": "blue"}
    (fixed,), _, _ = prepare([row], "-m", GPT2)
    assert (fixed["prompt"], fixed["completion"]) == ("Colour:", " blue")
    assert fixed["input_ids"] == auto_tokenizer(GPT2)("Colour: blue<|endoftext|>")["input_ids"]


def test_untrained_tokens_are_found_in_the_shard_that_has_the_embeddings(lint):
    local_model(BASE)
    generator = np.random.default_rng(0)
    matrix = generator.normal(size=(49152, 32))
    matrix[2:12] = matrix[2] + generator.normal(scale=0.001, size=(10, 32))
    matrix[auto_tokenizer(BASE)(" hunt")["input_ids"][0]] = 0
    save_file({"model.embed_tokens.weight": matrix.astype(np.float16)}, "model/first.safetensors")
    shards = {"model.embed_tokens.weight": "first.safetensors", "model.norm.weight": "absent.safetensors"}
    write("model/model.safetensors.index.json", json.dumps({"weight_map": shards}))
    findings = lint([{"text": "<|im_start|>Owls hunt.<|im_end|>"}], "-m", "model", *UNTRAINED).json[
        "findings"
    ]
    assert [each["message"].split(" (id")[0] for each in findings] == ['"<|im_end|>"', '" hunt"']


@pytest.mark.parametrize("weights", [None, b"", b"not a tensor file at all"])
def test_weights_that_cannot_be_read_are_a_skipped_check(lint, weights):
    local_model(BASE)
    if weights is not None:
        Path("model/model.safetensors").write_bytes(weights)
    result = lint([{"text": "Owls."}], "-m", "model", *UNTRAINED, "--fail-on-skip")
    assert result.status == 1
    assert [each["rule"] for each in result.json["skipped"]] == ["tokenizer/untrained-token"]


@pytest.mark.parametrize(
    ("model", "answer", "expected"),
    [
        (T5, "Use {braces}.", ["token/unknown"]),
        (T5, "A rare <unk> word.", []),
        (T5, "First line.\nSecond line.", ["token/lost-characters"]),
        (BERT, "Café CRÈME.", []),
        (BERT, "An owl 🦉.", ["token/unknown"]),
        (GPT2, "An owl 🦉, x², {braces}.\nMore.", []),
    ],
)
def test_text_that_a_tokenizer_cannot_keep(lint, model, answer, expected):
    assert (
        found_rules(lint([{"prompt": "Say:", "completion": f" {answer}"}], "-m", model, "--task", "sft"))
        == expected
    )


def test_ids_with_no_text_are_judged_by_encoding_them_again(lint):
    paragraphs = (CHECKOUT / "docs/reference/tokens.md").read_text(encoding="utf-8").split("\n\n")
    only = "--select", "tokenizer/ids-mismatch"
    rows = [{"input_ids": ids} for ids in auto_tokenizer(INSTRUCT)(paragraphs)["input_ids"]]
    assert lint(rows, "-m", INSTRUCT, *only).found == []
    (finding,) = lint(rows, "-m", GPT2, *only).json["findings"]
    assert finding["severity"] == "warning"


def test_pre_rendered_turns_on_a_base_model_end_with_no_stop_id(lint):
    rows = [{"text": "<|im_start|>user\nPing?<|im_end|>\n<|im_start|>assistant\nPong.<|im_end|>"}]
    assert found_rules(lint(rows, "-m", BASE)) == ["tokenizer/stop-not-configured"]
    assert lint(rows, "-m", INSTRUCT).found == []


@pytest.mark.parametrize("row", [QUESTION, chat("A?", "One", "B?", "Two")])
def test_another_familys_template_gets_one_finding_however_many_turns(lint, row):
    found = lint([row], "-m", INSTRUCT, "--chat-template", TRL_TEMPLATES / "llama3.jinja")
    assert found_rules(found) == ["tokenizer/stop-not-configured"]
