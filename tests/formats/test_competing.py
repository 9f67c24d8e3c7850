"""Two columns for one part of an example are reported when their values differ, and only then."""

from functools import partial

import pytest
from helpers import chat
from savers import content

from tokcheck.formats.known.instructions import ANSWERS, QUESTIONS

PAIR = {"prompt": "Who?", "chosen": " Owls.", "rejected": " Bats."}
SHAREGPT = [{"from": "human", "value": "Who?"}, {"from": "gpt", "value": "Owls."}]
COMPETING = [("row/competing-columns", 1)]


@pytest.fixture
def lint(lint):
    """Without the note that TRL needs these rows prepared."""
    return partial(lint, quiet="target")


@pytest.mark.parametrize(
    ("row", "key", "same"),
    [
        *(({"instruction": "Who?", "output": "Owls."}, key, "Owls.") for key in ANSWERS if key != "output"),
        *(
            ({"question": "Who?", "answer": "Owls."}, key, "Who?")
            for key in QUESTIONS
            if key not in ("question", "query", "input")  # These join the prompt.
        ),
        ({"instruction": "Who?", "response": "Owls."}, "target", " Owls.\n"),
        ({"instruction": "Who?", "output": "Owls."}, "Output", "Owls."),
        ({"instruction": "Say", "input": "who.", "output": "Owls."}, "prompt", "Say\nwho."),
        ({"instruction": "Say", "input": "who.", "output": "Owls."}, "question", "who."),
        ({"question": "Who?", "context": "At night.", "answer": "Owls."}, "passage", "At night."),
        ({"prompt": "Who?", "completion": " Owls."}, "response", "Owls."),
        ({"prompt": "Who?", "completion": " Owls."}, "question", "Who?"),
        ({"prompt": "Who?", "completion": " Owls."}, "input", "Who?"),
        ({"prompt": "Who?", "completion": " Owls.", "label": True}, "output", "Owls."),
        (PAIR, "chosen_response", "Owls."),
        (PAIR, "problem", "Who?"),
        (chat("Who?", "Owls.", system="Be brief."), "system_prompt", "Be brief."),
        ({"text": "Owls hunt."}, "content", "Owls hunt."),
    ],
)
def test_a_second_name_for_a_part(lint, row, key, same):
    assert lint([row | {key: "Something else."}]).found == COMPETING
    assert lint([row | {key: same}]).found == []


@pytest.mark.parametrize("name", ["lines.jsonl", "commas.csv"])
@pytest.mark.parametrize(
    ("row", "found"),
    [
        ({"question": "Who?", "answer": "Owls", "answers": ["The owls", "Owls"]}, []),
        ({"question": "Who?", "answer": "Owls", "answers": {"text": ["Bats"]}}, COMPETING),
        ({"question": "Sum?", "answer": "4", "target": 4}, []),
        ({"question": "Sum?", "answer": "4", "target": -4}, COMPETING),
        ({"question": "Sum?", "answer": "4", "target": " "}, []),
        (chat("Who?", "Owls.", conversations=SHAREGPT), []),
        (chat("Who?", "Bats.", conversations=SHAREGPT), COMPETING),
        (PAIR | chat("Who?", "Owls."), []),
    ],
)
def test_values_of_other_types(lint, name, row, found):
    assert lint(content(name, [row]), name=name).found == found


def test_a_flag_settles_only_the_part_that_it_names(lint):
    rows = [{"ask": "Who?", "response": "Owls.", "target": "Bats."}]
    assert lint(rows, "--prompt", "ask").found == COMPETING
    assert lint(rows, "--prompt", "ask", "--answer", "target").found == []
    assert lint(rows, "--prompt", "{ask} Not {target}").found == []


def test_a_fix_does_not_set_twins_against_each_other(fix):
    text = "Owls  hunt at night."
    _, report = fix([{"instruction": "Who hunts?", "output": text, "response": text}])
    assert (report["fixes"]["rows_changed"], report["summary"]["warnings"]) == (1, 0)


def test_a_prompt_under_two_names_is_asked_once(prepare):
    asked = "Who  hunts at night?"
    dataset, _, _ = prepare([{"instruction": asked, "question": asked, "output": "Owls."}])
    assert dataset[0]["messages"] == chat("Who hunts at night?", "Owls.")["messages"]
