"""The viewer as a user meets it, driven by Textual's pilot."""

import re

import pytest
from helpers import INSTRUCT, assistant, chat, snapshot, user, write
from hostile import write_hostile

LONG = "Count " + " ".join(map(str, range(30)))
ROWS = [
    chat("Do owls hunt?", "At night."),
    chat("Do bats sing?", "They\xa0squeak."),
    chat("Do foxes bark?", "Yes."),
    chat(LONG, "Done."),
    chat("Do owls hunt?", "At night."),
]


@pytest.fixture
def birds(session):
    return session(write("a.jsonl", ROWS), "-m", INSTRUCT, "--max-length", 64)


def listed(screen):
    """The numbers of the rows in the list, and the chosen one."""
    rows = re.findall(r"(?m)^([ >]) +(\d+) +✂?\d+ [EWI ] ", screen)
    return [int(number) for _, number in rows], next(
        (int(number) for mark, number in rows if mark == ">"), None
    )


@pytest.mark.parametrize("size", [(80, 30), (160, 40)])
def test_it_goes_from_finding_to_finding_and_changes_no_file(birds, screens, size):
    before = snapshot()
    first, space, fixed, cut, copy, back = screens(birds, "", "n", "x", "n", "n", "p", size=size)
    assert (listed(first), "5 rows │ Failed: 1 error, 2 warnings" in first) == (([1, 2, 3, 4, 5], 1), True)
    assert "loss│At night.<|im_end|>" in first
    above, below = re.search(r"(.*loss│They.*)\n(.*)", space).groups()
    assert (above.index("<U+00A0>"), below.count("^")) == (below.index("^"), 8)
    assert re.search(r"- They<U\+00A0>squeak\..*\n.*\+ They·squeak\.", space)
    assert ("loss│They squeak." in fixed, "after the safe fixes: no findings" in fixed) == (True, True)
    assert ("✂ the limit of 64 tokens" in cut, "error length/answer-lost" in cut) == (True, True)
    assert ("dataset/duplicate: Same as line 1" in copy, listed(copy)[1], listed(back)[1]) == (True, 5, 4)
    assert snapshot() == before


def test_search_filters_and_order(birds, screens):
    steps = {
        "slash O W L S enter": [1, 5],
        "f down down enter": [5],
        "escape": [1, 2, 3, 4, 5],
        "s": [4, 2, 1, 5, 3],
        "l greater_than_sign 6 4 enter": [4],
        "escape s s h enter": [1, 3, 5],
        "slash z z enter": [],
        "g 3 enter": [1, 2, 3, 4, 5],
    }
    seen = screens(birds, *steps)
    assert [listed(each)[0] for each in seen] == list(steps.values())
    assert '2 of 5 rows: "OWLS"' in seen[0]
    assert ("No row meets the filters" in seen[-2], listed(seen[-1])[1]) == (True, 3)


def test_the_menus_the_report_and_the_ids(birds, screens):
    menu, lengths, report, keys, ids = screens(
        birds, "f", "escape h", "escape r", "escape question_mark", "q i"
    )
    assert re.search(r"1  error length/answer-lost.*\n.*1  warning", menu)
    assert ("Over the limit of 64" in menu, "1 row over the limit of 64" in lengths) == (True, True)
    assert ("info template/injects-text" in report, "Quit." in keys, "<|im_end|>=2¦" in ids) == (True,) * 3


@pytest.mark.parametrize("size", [(80, 30), (160, 40)])
def test_a_pair_stands_side_by_side_under_its_prompt(session, screens, size):
    pair = {"prompt": [user("Tea?")], "chosen": [assistant("Gladly.")], "rejected": [assistant("Never.")]}
    (screen,) = screens(session(write("a.jsonl", [pair]), "-m", INSTRUCT), "", size=size)
    assert re.search(r"Chosen: .* Rejected: .*\n.*loss│Gladly\..* loss│Never\.", screen)
    assert screen.count("│Tea?") == 1


def test_row_text_stays_text(session, screens):
    hostile = session(write_hostile(), write("[red]b.jsonl", [chat("A?", "B.")]), "-m", INSTRUCT)
    seen = screens(
        hostile, "", "down down", "down", "f", "escape r", "escape slash [ / ] enter", size=(160, 60)
    )
    assert not re.search("[\0-\x09\x0b-\x1f\x7f-\x9f\u202e]", "".join(seen))
    assert ("[bold red]x[/] [/nope]" in seen[1], "<U+001B>[2J" in seen[2], "[red]b.jsonl" in seen[3]) == (
        True,
    ) * 3
    assert '1 of 22 rows: "[/]"' in seen[-1]


def test_a_file_without_rows_opens_on_its_report(session, screens):
    empty = session(write("a.jsonl", ""))
    (report, rows) = screens(empty, "", "escape n s h g 1 enter down x")
    assert ("error file/empty" in report, "There are no rows." in rows) == (True, True)
