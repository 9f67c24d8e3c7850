"""The preference/* rules compare the two sides of a pair."""

import pytest
from helpers import GPT2, chat


def test_answers_that_part_only_past_the_limit_are_identical(lint):
    rows = [{"prompt": "Sky:", "chosen": " a very deep blue", "rejected": " a very deep red"}]
    only = "-m", GPT2, "--select", "preference"
    assert lint(rows, *only, "--max-length", 6).found == []
    assert lint(rows, *only, "--max-length", 5).found == [("preference/identical", 1)]


@pytest.mark.parametrize(
    ("row", "fires"),
    [
        ({"chosen": "Human: Sky?\nAssistant: Blue.", "rejected": "Human: Sky?\nAssistant: Red."}, False),
        ({"chosen": "Q: Sky?\nAnswer: It is blue.", "rejected": "Q: Sky?\nAnswer: It is red."}, False),
        ({"chosen": "Human: Sky?\nAssistant: Blue.", "rejected": "Human: Sea?\nAssistant: Red."}, True),
        ({"chosen": "Blue.", "rejected": "Red."}, True),
        ({"prompt": "Sky?", "chosen": "Sky? Blue.", "rejected": "Sky? Red."}, True),
        ({"chosen": chat("Sky?", "Blue.")["messages"], "rejected": chat("Sea?", "Red.")["messages"]}, True),
    ],
)
def test_where_the_trainer_would_split_a_pair(lint, row, fires):
    assert lint([row], "--select", "preference").found == [("preference/ambiguous-prompt", 1)] * fires
