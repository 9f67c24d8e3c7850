"""Every command gives a file the same token count: that of its rows as they are read."""

import json
from pathlib import Path

import pytest
from helpers import BASE, INSTRUCT, T5, assistant, auto_tokenizer, call, chat, text_rows, user, write

from tokcheck import prepare

UNTIDY = [
    chat("Why  so ?", "It’s so."),
    chat("Ping?", "Pong.<|im_end|>"),
    chat("Ping?", "Pong."),
    chat("Long? " + "Xylotrim " * 40, "Yes."),
    chat("Blank?", ""),
    {"messages": str(chat("Held as  text?", "Yes.")["messages"])},
    {"messages": [user("Tide?"), assistant(None, tool_calls=[call({"port": "Brest"})])]},
    chat("Half a pair?", "No \ud83d."),
]
PAIRS = [{"prompt": f"Sky  {n}: ", "chosen": "blue ", "rejected": "green , then"} for n in (1, 1, 2)]
ANSWERS = [{"question": f"Is  Xylotrim {n} safe ?", "answer": "It’s safe. "} for n in range(12)]
FILES = {
    "chats": (UNTIDY, INSTRUCT),
    "pairs": (PAIRS, BASE),
    "split text": (text_rows(["Owls  hunt Xylotrim. " * 30, "Bats hunt."]), BASE),
    "encoder-decoder": (ANSWERS, T5),
    "tiktoken": (ANSWERS, "gpt-4.1-mini"),
    "estimated": (ANSWERS, "gemini-2.5-flash"),
}


@pytest.mark.parametrize("name", FILES)
@pytest.mark.slow
def test_every_command_gives_the_count_of_lint(tokcheck, name):
    rows, model = FILES[name]
    write("data.jsonl", "".join(json.dumps(row) + "\n" for row in rows))
    write(
        "tokcheck.toml", f'model = "{model}"\nmax-length = 64\nmax-rejected = "100%"\npaths = ["data.jsonl"]'
    )
    commands = ["lint", "stats", "cost", "prepare -o out --overwrite", "prepare -o out --overwrite --unsafe"]
    commands += ["fix --diff", "fix --diff --unsafe"] + ["terms", "compare"] * (name != "estimated")
    commands += ["vocab extend --special <|mark|> -o extended --overwrite"] * ("/" in model)
    expected = tokcheck("lint", "--format", "json").json["summary"]["tokens"]
    assert expected > 0
    for command in commands:
        report = tokcheck(*command.split(), "--format", "json").json
        assert report.get("tokenizers", [report["summary"]])[0]["tokens"] == expected, command
        [line] = [
            each for each in tokcheck(*command.split()).out.splitlines() if each.startswith("Tokens   ")
        ]
        assert f" {expected:,}" in line, command
    assert json.loads(Path("out/tokcheck.json").read_text())["input_tokens"] == expected


def test_the_counts_before_and_after_are_those_of_transformers(tokcheck):
    rows = UNTIDY[:3]
    dataset, report = prepare(rows, model=INSTRUCT)
    as_read = auto_tokenizer(INSTRUCT).apply_chat_template([row["messages"] for row in rows])["input_ids"]
    written = sum(map(len, dataset["input_ids"]))
    assert report.summary.tokens == sum(map(len, as_read)) > written
    assert f"{written} in the 2 rows written" in str(report)
