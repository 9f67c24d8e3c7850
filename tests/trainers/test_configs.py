"""--from-config and the Python interface, against TRL's own command and trainer."""

from functools import partialmethod

import pytest
import trl
import yaml
from helpers import INSTRUCT, auto_tokenizer, blocks_in, chat, write
from test_trl import CHATS, FEW_STEPS, ON_CPU, SHAPES, tiny_model
from trl.scripts import sft

import tokcheck as api

FILES = {"datasets": [{"path": "json", "data_files": "d/train.jsonl"}]}
LONG = [chat("Count.", " ".join(map(str, range(400))))]


@pytest.fixture(autouse=True)
def _tiny(tokcheck):
    tiny_model().save_pretrained("tiny")
    auto_tokenizer(INSTRUCT).save_pretrained("tiny")


class ReadyError(Exception):
    pass


@pytest.fixture
def rows_of_trl_sft(monkeypatch):
    """Run `trl sft --config train.yaml` up to its first step, and give the rows as they are batched."""

    def stop(trainer, **options):
        raise ReadyError(trainer)

    def run():
        monkeypatch.setattr(trl.SFTTrainer, "train", stop)
        with pytest.raises(ReadyError) as ready:
            sft.main(
                *sft.make_parser().parse_args_and_config(
                    ["--config", "train.yaml"], fail_with_unknown_args=False
                )
            )
        trainer = ready.value.args[0]
        return [trainer.data_collator([row]) for row in trainer.train_dataset]

    return run


@pytest.mark.parametrize(
    ("keys", "rows"),
    [
        *((FILES, rows) for rows in SHAPES.values()),
        ({"dataset_name": "d"}, CHATS),
        (FILES | {"dataset_text_field": "body"}, [{"body": "Owls hunt.", "text": "Not this one, at all."}]),
        (FILES | {"max_length": None}, LONG),
        (FILES, LONG),
        (FILES, [{"instruction": "Ping?", "output": "Pong."}]),
        (FILES | {"assistant_only_loss": True}, SHAPES["text"]),
    ],
)
def test_a_job_passes_only_if_trl_trains_on_the_very_tokens(tokcheck, rows_of_trl_sft, keys, rows):
    write("d/train.jsonl", rows)
    write("d/test.jsonl", rows[:1])
    write(
        "train.yaml", yaml.safe_dump({"model_name_or_path": "./tiny", "output_dir": "out", **ON_CPU, **keys})
    )
    result = tokcheck("lint", "--from-config", "train.yaml", "--format", "json", "--select", "length,target")
    summary = result.json["summary"]
    try:
        batches = rows_of_trl_sft()
    except (KeyError, ValueError):
        assert "target/needs-prepare" in summary["by_rule"]
        assert result.status == 1
        return
    tokens = sum(batch["input_ids"].numel() for batch in batches)
    if rows is LONG and "max_length" not in keys:
        assert (result.status, result.json["model"]["max_length"]) == (1, tokens)
    else:
        supervised = sum(int((batch["labels"] != -100).sum()) for batch in batches)
        assert (result.status, summary["tokens"], summary["supervised_tokens"]) == (0, tokens, supervised)


def test_the_manuals_script_trains(monkeypatch):
    monkeypatch.setattr(
        trl.SFTConfig, "__init__", partialmethod(trl.SFTConfig.__init__, **ON_CPU, **FEW_STEPS)
    )
    write("train.jsonl", CHATS)
    names = {}
    exec(blocks_in("how-to/gate", "A TRL script", "python")[0].replace(INSTRUCT, "./tiny"), names)
    assert names["trainer"].state.global_step == 3


def test_a_live_model_shows_whether_its_embeddings_were_resized():
    model, tokenizer = tiny_model(), auto_tokenizer.__wrapped__(INSTRUCT)
    tokenizer.add_tokens(["Owls"])

    def is_out_of_range():
        return (
            "tokenizer/id-out-of-range" in api.lint(CHATS, model=model, tokenizer=tokenizer).summary.by_rule
        )

    assert is_out_of_range()
    model.resize_token_embeddings(len(tokenizer), mean_resizing=False)
    assert not is_out_of_range()
