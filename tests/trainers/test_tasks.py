"""For each task, the lines that `prepare` prints take real training steps, as they are."""

import math
from functools import partialmethod

import pytest
import torch
import transformers
import trl
from helpers import BERT, GPT2, INSTRUCT, MINILM, ROBERTA, VISION, asking_about, chat, picture, user, write
from sentence_transformers import SentenceTransformer, SentenceTransformerTrainingArguments
from transformers import AutoConfig, AutoModel, AutoModelForCausalLM, AutoProcessor, AutoTokenizer

TWO_STEPS = {
    "use_cpu": True,
    "report_to": "none",
    "save_strategy": "no",
    "disable_tqdm": True,
    "max_steps": 2,
}
TINY = {"hidden_size": 8, "intermediate_size": 8, "num_hidden_layers": 1, "num_attention_heads": 2}
FORMATS = ["arrow", "parquet", "jsonl"]


def tiny(name, kind=AutoModel, **changes):
    """Save a real model's tokenizer and architecture with tiny random weights."""
    torch.manual_seed(0)
    config = AutoConfig.from_pretrained(name)
    config.update(TINY | changes)
    kind.from_config(config, dtype="float32").save_pretrained("tiny")
    AutoTokenizer.from_pretrained(name).save_pretrained("tiny")
    return "./tiny"


def tiny_chat_model():
    return tiny(INSTRUCT, AutoModelForCausalLM, num_key_value_heads=2, head_dim=4)


def tiny_vision_model():
    torch.manual_seed(0)
    config = AutoConfig.from_pretrained(VISION)
    config.text_config.update(TINY | {"num_key_value_heads": 2, "head_dim": 4})
    config.vision_config.update(TINY)
    transformers.AutoModelForImageTextToText.from_config(config, dtype="float32").save_pretrained("tiny")
    AutoProcessor.from_pretrained(VISION, size={"longest_edge": 1024}).save_pretrained("tiny")
    return "./tiny"


@pytest.fixture
def trainer_for(tokcheck, monkeypatch):
    def build(rows, model, *flags, name="data.jsonl"):
        result = tokcheck("prepare", write(name, rows), "-o", "out", "-m", model, *flags)
        assert result.status == 0, result.out + result.err
        configs = transformers.TrainingArguments, SentenceTransformerTrainingArguments
        for config in (*configs, trl.SFTConfig, trl.DPOConfig, trl.GRPOConfig):
            monkeypatch.setattr(config, "__init__", partialmethod(config.__init__, bf16=False, **TWO_STEPS))
        names = {}
        exec(result.out.partition("To use them:")[2], names)
        return names["trainer"]

    return build


def assert_it_learns(trainer):
    before = [each.detach().clone() for each in trainer.model.parameters()]
    result = trainer.train()
    assert (result.global_step, math.isfinite(result.training_loss)) == (2, True)
    assert not all(map(torch.equal, before, trainer.model.parameters()))


def lengths_of(folder="out"):
    from datasets import load_from_disk

    return list(load_from_disk(folder)["length"])


REFERENCES = {
    "answer": lambda n: {"prompt": [user(f"Write the letter, {n}.")], "answer": "e", "level": n},
    "columns": lambda n: {"problem": f"Write the letter, {n}.", "ground_truth": "e"},
    "verl": lambda n: {
        "prompt": [user(f"Write, {n}.")],
        "reward_model": {"style": "rule", "ground_truth": "e"},
    },
    "none": lambda n: {"prompt": [user(f"Write {n} words.")]},
    "strings": lambda n: {"prompt": f"Once upon {n} times"},
}


@pytest.mark.parametrize("shape", REFERENCES)
def test_grpo(trainer_for, shape):
    flags = "--task", "rl", "--max-completion-length", 2, "--num-generations", 4
    trainer = trainer_for(list(map(REFERENCES[shape], range(8))), tiny_chat_model(), *flags)
    prompt_ids, *_ = trainer._tokenize_prompts(list(trainer.train_dataset["prompt"]))
    assert list(map(len, prompt_ids)) == lengths_of()
    assert_it_learns(trainer)


def test_dpo_on_strings_that_were_made_conversations(trainer_for):
    rows = [{"prompt": f"Sky {n}?", "chosen": "Blue.", "rejected": "Green, they say."} for n in range(4)]
    trainer = trainer_for(rows, tiny_chat_model(), "--as-chat")
    assert "<|im_start|>user\nSky 0?" in trainer.processing_class.decode(
        trainer.train_dataset[0]["prompt_ids"]
    )
    assert_it_learns(trainer)


LABELLED = {
    "one": lambda n: {"text": f"Review {n}. " + "Long. " * 300 * (n == 0), "label": ("bad", "good")[n % 2]},
    "pair": lambda n: {"premise": f"It rains {n}.", "hypothesis": "It is wet.", "label": n % 3, "idx": n},
    "several": lambda n: {"text": f"Story {n}.", "labels": [["war"], ["war", "love"], []][n % 3]},
    "score": lambda n: {"text": f"Essay {n}.", "label": n / 7},
}


@pytest.mark.parametrize(
    ("shape", "model", "format"),
    [
        *((shape, BERT, format) for shape in LABELLED for format in FORMATS),
        ("pair", ROBERTA, "arrow"),
        ("one", GPT2, "arrow"),
    ],
)
def test_sequence_classification(trainer_for, shape, model, format):
    flags = "--task", "classification", "--test-size", 3, "--output-format", format
    trainer = trainer_for(list(map(LABELLED[shape], range(12))), tiny(model), *flags)
    assert trainer.model.num_labels == {"one": 2, "pair": 3, "several": 2, "score": 1}[shape]
    assert_it_learns(trainer)
    assert trainer.evaluate()["eval_loss"] > 0


@pytest.mark.parametrize(("model", "format"), [*((BERT, each) for each in FORMATS), (ROBERTA, "arrow")])
def test_token_classification(trainer_for, model, format):
    filler = "very O\n"
    sentences = (f"Ada B-PER\nLovelace I-PER\nsaw O\n{filler * n}Ulm{n} B-LOC\n" for n in range(9))
    trainer = trainer_for("\n".join(sentences), tiny(model), "--output-format", format, name="train.conll")
    assert set(trainer.model.config.label2id) >= {"O", "B-PER", "I-PER", "B-LOC"}
    assert_it_learns(trainer)


RELATED = {
    "pair": lambda n: {"id": n, "positive": f"It is {n} miles.", "anchor": f"How far is town {n}?"},
    "lists": lambda n: {"query": f"Town {n}?", "pos": [f"{n} miles."], "neg": [f"{n} owls.", f"{n} bats."]},
    "scored": lambda n: {"sentence1": f"It is {n}.", "sentence2": f"It is {2 * n + 1}.", "score": n / 9},
}


@pytest.mark.parametrize(("shape", "format"), list(zip(RELATED, FORMATS, strict=True)))
def test_sentence_transformers(trainer_for, shape, format):
    trainer = trainer_for(list(map(RELATED[shape], range(8))), MINILM, "--output-format", format)
    first = {"pair": "How far is town 0?", "lists": "Town 0?", "scored": "It is 0."}[shape]
    assert next(iter(trainer.train_dataset[0].values())) == first
    assert_it_learns(trainer)


def test_an_embedder_is_measured_with_its_prompts_and_its_own_limit(trainer_for):
    model = SentenceTransformer(MINILM, prompts={"query": "Find this for me: ", "document": "passage: "})
    model.max_seq_length = 32
    model.save("prompted")
    rows = [{"query": f"Far {n}?" + " Very." * 9 * n, "positive": f"{n} miles."} for n in range(3)]
    trainer = trainer_for(rows, "./prompted")
    batches = [trainer.data_collator([row]) for row in trainer.train_dataset]
    assert [each["anchor_input_ids"].shape[1] for each in batches] == lengths_of() == [10, 28, 32]


@pytest.mark.parametrize("format", FORMATS)
def test_sft_with_images(trainer_for, format):
    rows = [
        asking_about(picture("data/a.png", (640, 200))),
        asking_about(picture("data/b.jpg", (90, 120)), picture("data/c.png"), answer="Two elms."),
        chat("<image>And this?", "A fir.", images=[picture("data/d.png", (30, 300))]),
    ]
    rows[2]["images"] = ["d.png"]
    flags = "--output-format", format
    trainer = trainer_for(rows, tiny_vision_model(), *flags, name="data/train.jsonl")
    for row, answer in zip(trainer.train_dataset, ("An oak.", "Two elms.", "A fir."), strict=True):
        batch = trainer.data_collator([row])
        ids, labels = batch["input_ids"][0], batch["labels"][0]
        assert len(ids) == len(labels) == row["length"]
        assert torch.equal(ids[labels != -100], labels[labels != -100])
        learnt = trainer.processing_class.decode(labels[labels != -100])
        assert learnt.strip() == f"{answer}<end_of_utterance>"
    if format == "arrow":  # The others have given the same batches.
        assert_it_learns(trainer)


def test_sft_with_images_in_only_some_rows(trainer_for):
    assert_it_learns(
        trainer_for([asking_about(picture("a.png")), chat("Ping?", "Pong.")], tiny_vision_model())
    )
