"""The mistakes that people make, and what tokcheck says to them."""

import os
import pty
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest
from helpers import CHECKOUT, INSTRUCT, assistant, call, chat, read_lines, text_rows, user, write
from savers import workbook

from tokcheck import TokcheckError, prepare

SHEET = [
    ["ID", "Customer question", "Ideal answer", "Notes"],
    *([n, f"Why {n}?", "So.", ""] for n in range(20)),
]
COLUMNS = "--prompt", "Customer question", "--answer", "Ideal answer"
CALLING = {"messages": [user("Tide?"), assistant("", tool_calls=[call({"port": "Brest"})])]}


@pytest.fixture(autouse=True)
def sheet(tokcheck):
    write("sheet.xlsx", workbook(Prompts=SHEET))


@pytest.mark.parametrize(
    ("command", "said"),
    [
        ("lint sheet.xls", "though there is sheet.xlsx"),
        ("lint sheet.xlsx -m gpt4.1-mini", 'Did you mean "gpt-4.1-mini"?'),
        ("lint sheet.xlsx -m 'Gemini 2.5 Flash'", 'Did you mean "gemini-2.5-flash"?'),
        ("lint sheet.xlsx -m SmolLM2-135M", "includes the owner"),
        ("lint sheet.xlsx --target google", 'Did you mean "vertex"?'),
        ("lint sheet.xlsx --split Promts", "choose from Prompts"),
        ("lint sheet.xlsx --prompt ID --prompt Notes", r"--prompt '{ID}\n{Notes}'"),
        ("prepare sheet.xlsx -o out --split 10%", "use --test-size"),
        ("prepare sheet.xlsx -o out --validation-size=0.1", "use --test-size"),
        ("extend sheet.xlsx", "`tokcheck vocab extend`"),
    ],
)
def test_a_mistake_gets_its_remedy(tokcheck, command, said):
    result = tokcheck(*shlex.split(command))
    assert (result.status, result.out, said in result.err) == (2, "", True), result.err


@pytest.mark.parametrize(
    ("flags", "said"),
    [
        ((), shlex.join(COLUMNS)),
        (("--prompt", "ID,Notes", "--answer", "Ideal answer"), r"--prompt '{ID}\n{Notes}'"),
        (("--text", "NOTS"), 'Did you mean "Notes"?'),
    ],
)
def test_wrong_columns(tokcheck, flags, said):
    assert said in tokcheck("lint", "sheet.xlsx", *flags).out


def test_a_mapping_says_which_part_of_the_prompt_it_leaves_out(tokcheck):
    data = write("a.jsonl", [{"question": "Who?", "context": "Owls hunt.", "answer": "Owls."}])
    assert "not context)" in tokcheck("lint", data, "--prompt", "question", "--answer", "answer").out
    assert (
        "not context"
        not in tokcheck("lint", data, "--prompt", "{context} {question}", "--answer", "answer").out
    )


def test_a_second_model_wins_with_a_notice(tokcheck):
    result = tokcheck("lint", write("a.jsonl", text_rows(["Owls."])), "-m", "./nowhere", "-m", INSTRUCT)
    assert (result.status, result.err) == (0, "--model is given twice, and only the last is used.\n")


def test_a_spreadsheet_goes_from_init_to_an_upload_that_passes(tokcheck):
    write("other.jsonl", [chat("Ping?", "Pong.")])
    assert tokcheck("init", *COLUMNS, "-m", "gpt-4.1-mini").status == 0
    linted = tokcheck("lint")
    assert (linted.status, "passes after `tokcheck prepare`" in linted.out) == (0, True), linted.out
    assert "OpenAI: closed to new users; fine-tuning ends on 2027-01-06" in linted.out
    assert "Every row is within 65,536 tokens" in tokcheck("stats").out
    assert tokcheck("prepare", "-o", "upload", "--test-size", 2).status == 0
    assert len(read_lines("upload/train.jsonl") + read_lines("upload/test.jsonl")) == 21
    for config in ("tokcheck.toml", os.devnull):
        again = tokcheck("lint", "upload", "--config", config, "--format", "json").json
        assert (again["model"]["target"], again["model"]["name"], again["findings"]) == (
            "openai",
            "gpt-4.1-mini",
            [],
        )


def test_init_suggests_the_likely_columns(tokcheck):
    tokcheck("init")
    config = Path("tokcheck.toml").read_text()
    assert '# prompt = "Customer question"\n# answer = "Ideal answer"' in config


@pytest.mark.parametrize("content", ["", None])
def test_the_hint_on_tools_can_be_pasted_and_the_gate_names_it_again(tokcheck, content):
    row = {"messages": [user("Tide?"), CALLING["messages"][1] | {"content": content}]}
    first = tokcheck("lint", write("a.jsonl", [row]), "-m", INSTRUCT)
    flag = re.search(r"add (--chat-template \S+)\n", first.out)[1]
    assert tokcheck("prepare", "a.jsonl", "-m", INSTRUCT, *flag.split(), "-o", "out").status == 0
    flags = re.search(r"as it was prepared: (.*)", tokcheck("lint", "out", "-m", INSTRUCT).out)[1]
    assert tokcheck("lint", "out", *shlex.split(flags)).status == 0


def test_a_refusal_ends_with_the_cure(tokcheck):
    data = write("a.jsonl", [chat("Why? " * 99, "So.")])
    refused = tokcheck("prepare", data, "-m", INSTRUCT, "--max-length", 64, "-o", "out")
    assert "--overlong truncate" in refused.out.partition("No dataset was written")[2]


def test_show_says_when_its_number_is_also_a_line(tokcheck):
    write("a.csv", "question,answer\nOne?,1.\nTwo?,2.\n"), write("tokcheck.toml", 'paths = ["a.csv"]')
    assert "Line 2 is in row 1: add --line" in tokcheck("show", "a.csv:2").out
    assert "--line" not in tokcheck("show", "a.csv:2", "--line").out + tokcheck("show", "a.csv:1").out
    assert tokcheck("show", 2).out == tokcheck("show", "a.csv:2").out


def test_a_script_is_told_of_arguments_and_not_of_flags():
    prepare(text_rows(["Owls."]), output="out")
    with pytest.raises(TokcheckError, match="add `overwrite=True`"):
        prepare(text_rows(["Owls."]), output="out")


def on_a_narrow_terminal(*arguments):
    reading, writing = pty.openpty()
    command = [sys.executable, "-m", "tokcheck", *arguments]
    with subprocess.Popen(command, stdout=writing, cwd=CHECKOUT, env=os.environ | {"COLUMNS": "80"}):
        os.close(writing)
        shown = b""
        try:
            while block := os.read(reading, 1 << 16):
                shown += block
        except OSError:  # How Linux says that the other end has closed.
            pass
    os.close(reading)
    return re.sub(r"\x1b\[[\d;]*m", "", shown.decode())


@pytest.mark.parametrize("command", ["lint examples/support.jsonl", "show examples/support.jsonl:4", "rules"])
def test_nothing_is_wider_than_the_terminal(command):
    lines = on_a_narrow_terminal(*command.split()).splitlines()
    assert len(lines) > 30
    assert [line for line in lines if len(line) > 80] == []


@pytest.mark.parametrize("command", ["rules", "rules --format json", "init --overwrite"])
def test_a_reader_that_has_seen_enough_is_no_failure(command):
    reading, writing = os.pipe()
    os.close(reading)
    done = subprocess.run(
        [sys.executable, "-m", "tokcheck", *command.split()], stdout=writing, stderr=subprocess.PIPE
    )
    os.close(writing)
    assert (done.returncode, done.stderr) == (0, b"")


def test_an_upload_keeps_its_service_only_until_another_is_named(tokcheck):
    tokcheck("prepare", "sheet.xlsx", *COLUMNS, "-m", INSTRUCT, "--target", "together", "-o", "open")
    tokcheck("prepare", "sheet.xlsx", *COLUMNS, "-m", "gpt-4.1", "--target", "azure", "-o", "closed")
    for arguments, target in {
        f"open -m {INSTRUCT}": "together",
        "open -m gpt-4.1": "openai",
        "closed --target azure": "azure",
        "closed -m gpt-4.1": "azure",
        f"closed -m {INSTRUCT}": "trl",
    }.items():
        assert tokcheck("lint", *arguments.split(), "--format", "json").json["model"]["target"] == target
    assert tokcheck("prepare", "open", "-m", INSTRUCT, "-o", "arrow").status == 0
    assert Path("arrow/state.json").exists()


def test_a_prepared_folder_can_be_mapped_in_another_way(tokcheck):
    tokcheck("prepare", write("a.jsonl", [{"text": "Fine.", "mood": "good"}]), "--text", "text", "-o", "out")
    assert "mapped prompt/answer" in tokcheck("lint", "out", "--prompt", "text", "--answer", "mood").out


def test_a_system_prompt_does_not_excuse_a_file_that_the_service_refuses(lint):
    rows = [{"instruction": f"Why {n}?", "output": "So."} for n in range(10)]
    assert lint(rows, "-m", "gpt-4.1-mini", "--system", "Be brief.").status == 1


def test_init_with_columns_that_only_some_files_have(tokcheck):
    Path("sheet.xlsx").unlink()
    (
        write("train.jsonl", [chat("Why? " * 200, "So.")]),
        write("raw/train.jsonl", [{"q": "Ping?", "a": "Pong."}]),
    )
    assert tokcheck("init", "--prompt", "q", "--answer", "a", "-m", INSTRUCT).status == 0
    linted = tokcheck("lint", "--format", "json")
    assert (linted.status, linted.json["summary"]["encoded_rows"]) == (0, 2)


def test_a_family_of_only_essential_rules_can_be_selected(lint):
    flags = "-m", INSTRUCT, "--select", "cost", "--price-per-million", 1e6, "--budget", 2
    assert lint([chat("Ping?", "Pong.")], *flags).found == [("cost/over-budget", None)]
