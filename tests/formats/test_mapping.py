"""Build examples from the columns that flags name."""

import pytest
from helpers import (
    assistant,
    chat,
    system,
    user,
)
from savers import content
from test_row_formats import TURNS, S

ODD = {
    "Rule": S,
    "ask": {"turns": [{"text": "Who?"}, {"text": "When?"}]},
    "a.b": "Dotted",
    "n": 3,
    "log": TURNS[:4],
}


@pytest.mark.parametrize("name", ["lines.jsonl", "commas.csv", "keyed.json"])
@pytest.mark.parametrize(
    ("flags", "expected"),
    [
        (["--prompt", "ask.turns[0].text", "--answer", "n"], chat("Who?", "3")),
        (
            ["--prompt", r"Q: {ask.turns.-1.text}\n{{{a.b}}}", "--answer", "{n}!"],
            chat("Q: When?\n{Dotted}", "3!"),
        ),
        (
            ["--system", "rule", "--prompt", "a.b", "--answer", "N"],
            {"messages": [system(S), user("Dotted"), assistant("3")]},
        ),
        (
            ["--system", "You count.", "--prompt", "a.b", "--answer", "n"],
            {"messages": [system("You count."), user("Dotted"), assistant("3")]},
        ),
        (["--prompt", "log", "--answer", "n"], {"prompt": TURNS[:4], "completion": [assistant("3")]}),
        (["--text", "{Rule} {n}"], {"text": f"{S} 3"}),
    ],
)
def test_mapping(prepare, flags, expected, name):
    dataset, _, _ = prepare(content(name, [ODD]), *flags, name=name)
    assert dataset.select_columns(list(expected))[0] == expected
    assert set(ODD) <= set(dataset.column_names)


def test_one_flag_is_enough_where_the_rest_has_its_usual_name(prepare):
    row = {"question": "Who?", "context": "Think.", "verdict": "Owls.", "answer": "No."}
    assert (
        prepare([row], "--answer", "verdict")[0][0]["messages"] == chat("Who?\n\nThink.", "Owls.")["messages"]
    )
    rows = [{"prompt": "Who?", "completion": "Owls."}]
    assert prepare(rows, "--system", S)[0][0]["messages"] == [system(S), user("Who?"), assistant("Owls.")]


def test_a_mapped_column_does_not_overwrite_another(prepare):
    row = prepare([{"body": "Owls.", "text": "Old."}], "--text", "body")[0][0]
    assert (row["text"], row["original_text"]) == ("Owls.", "Old.")


@pytest.mark.parametrize(
    ("flags", "rule", "words"),
    [
        (["--text", "qeustion"], "row/unknown-shape", 'Did you mean "question"?'),
        (["--text", "meta.x"], "row/unknown-shape", 'no such key in meta; the keys are "k"'),
        (["--prompt", "question"], "row/unknown-shape", "needs --answer too"),
        (
            ["--system", "sytem", "--prompt", "question", "--answer", "question"],
            "row/unknown-shape",
            "--system names",
        ),
        (["--text", "meta"], "row/wrong-type", "an object"),
        (["--prompt", "question", "--answer", "It is {blank}."], "row/empty-answer", "blank"),
    ],
)
def test_a_wrong_mapping_is_explained(lint, flags, rule, words):
    report = lint([{"question": "Who?", "meta": {"k": 1}, "blank": ""}], *flags, "--ignore", "target").json
    (finding,) = report["findings"]
    assert finding["rule"] == rule
    assert words in finding["message"]


@pytest.mark.parametrize(
    "flags", [["--text", "a", "--prompt", "b"], ["--text", "{a"], ["--system", "Be brief."]]
)
def test_a_mapping_that_cannot_work_stops_the_run(lint, flags):
    result = lint([{"text": "Owls."}], *flags)
    assert result.status == 2
    assert flags[0] in result.err
