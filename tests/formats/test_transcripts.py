"""Check where a pair of texts with no prompt column is split."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tokcheck.formats.transcripts import prompt_length, trl_prompt_length

HH = "\n\nHuman: Name a fruit.\n\nAssistant:"
SPLITS = [
    (HH, " Pear.", " Potato."),
    (HH, " It is a pear.", " It is a potato."),
    (HH, " Pear.", " Pear. Or not."),
    (HH, " A riddle.\nQ: What?\nA: Pear.", " A riddle.\nQ: What?\nA: Plum."),
    (f"{HH} Fig.{HH}", " Pear.", " Potato."),
    (HH, f" Pear.{HH} Fig.", f" Plum.{HH} Fig."),
    (f"{HH} Fig.\n\nHuman:", " Thanks.\n\nAssistant: Sure.", " That one?\n\nAssistant: No."),
    ("USER: A fruit? ASSISTANT:", " A pear.", " A plum."),
    ("[INST] A fruit? [/INST]", " A pear.", " A plum."),
    ("<|im_start|>user\nA fruit?<|im_end|>\n<|im_start|>assistant\n", "A pear.", "A plum."),
    ("### Instruction:\nA fruit?\n\n### Response:\n", "A pear.", "A plum."),
    ("用户：说一种水果。\n助手：", "苹果。", "苹婆。"),
    ("Kunde: Ein Obst?\nBerater:", " Birne.", " Banane."),
    ("User: A fruit?\nAda:", " Pear.", " Plum."),
    ("Which?\nA: pear\nB: plum\nIt is", " A", " B"),
    ("The sky is", " blue.", " black."),
    ("Небо", " синее.", " серое."),
    ("यह", " किताब है", " कमल है"),
    ("天空是什么颜色？", "蓝色。", "蓝绿色。"),
    ("Well,", " it's so.", " it is so."),
    ("Pi is", " 3.14", " 3.15"),
    ("Owls", " hunt", " hunt mice"),
]


@pytest.mark.parametrize(("prompt", "chosen", "rejected"), SPLITS)
def test_the_prompt_ends_after_a_speaker_or_a_word(prompt, chosen, rejected):
    assert prompt_length(prompt + chosen, prompt + rejected) == len(prompt)


TEXTS = st.lists(st.sampled_from([*"abé字 \n.'", "Assistant:", "Human:", "A:", "<|im_start|>assistant"])).map(
    "".join
)


@given(TEXTS, TEXTS, TEXTS)
def test_no_pair_is_split_inside_a_word(shared, one, other):
    one, other = shared + one, shared + other
    at = prompt_length(one, other)
    assert one[:at] == other[:at]
    assert not any(0 < at < len(text) and text[at - 1 : at + 1].isalnum() for text in (one, other))


def test_prepare_writes_the_prompt_apart_and_rejects_blank_answers(prepare):
    blank = [
        (f"{HH} ", f"{HH} Oak."),
        (f"{HH} Elm.", HH),
        (f"{HH} Ash.{HH} ", f"{HH} Yew.{HH} Fir."),
        ("Kunde: Ein Baum?\nBerater: ", "Kunde: Ein Baum?\nBerater: Eiche."),
    ]
    rows = [{"chosen": one, "rejected": other} for one, other in [(f"{HH} Pear.", f"{HH} Potato."), *blank]]
    dataset, rejects, _ = prepare(rows, "--max-rejected", "100%")
    assert dataset.select_columns(["prompt", "chosen", "rejected"]).to_list() == [
        {"prompt": HH, "chosen": " Pear.", "rejected": " Potato."}
    ]
    assert [[each["rule"] for each in row["reasons"]] for row in rejects] == [["row/empty-answer"]] * len(
        blank
    )


@pytest.mark.parametrize(("rejected", "needs_prepare"), [(" Potato.", True), (" Turnip.", False)])
def test_a_pair_that_trl_would_split_elsewhere_passes_only_after_prepare(
    tokcheck, lint, rejected, needs_prepare
):
    assert lint([{"chosen": f"{HH} Pear.", "rejected": HH + rejected}], quiet="target").found == []
    assert ("tokcheck prepare" in tokcheck("lint", "data.jsonl").out) == needs_prepare


def test_trl_splits_where_tokcheck_expects():
    from trl.data_utils import extract_prompt

    for prompt, chosen, rejected in SPLITS:
        pair = {"chosen": prompt + chosen, "rejected": prompt + rejected}
        assert trl_prompt_length(*pair.values()) == len(extract_prompt(pair)["prompt"])
