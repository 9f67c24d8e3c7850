"""Each rule's own samples, the shared cases, and the corners that the samples leave out."""

import json
import re
from pathlib import Path

import pytest
from helpers import (
    BASE,
    CHECKOUT,
    GPT2,
    INSTRUCT,
    TRL_TEMPLATES,
    assistant,
    call,
    chat,
    system,
    text_rows,
    user,
    with_tokcheck_on_path,
    write,
)
from rule_samples import sample_flags
from savers import sheet

from tokcheck.checks.support import stages
from tokcheck.core.finding import UNCOUNTED_MEDIA
from tokcheck.engine.rules import CHECKS, RULES

CASES = Path(__file__).parents[1] / "cases"
EXPECTED = {
    name: (file.parent, case)
    for file in sorted(CASES.rglob("expected.json"))
    for name, case in json.loads(file.read_text()).items()
}


@pytest.fixture
def linted(tokcheck, lint):
    def call(rule, sample):
        if sample.prepared:
            tokcheck("prepare", write("data.jsonl", sample.data), "-o", "out", "--output-format", "jsonl")
            if sample.prepared == "edited":
                write("out/train.jsonl", Path("out/train.jsonl").read_text().upper().replace("TEXT", "text"))
            return tokcheck("lint", "out", "--format", "json")
        if sample.beside:
            write("data/a.jsonl", sample.data), write(f"data/{sample.beside[0]}", sample.beside[1])
            return tokcheck("lint", "data", "--format", "json")
        if sample.sheet:
            table = [line.split(",") for line in sample.data.split("\n")]
            return lint(sheet(table, hidden=[len(table)] * ("hidden" in sample.sheet)), name="data.xlsx")
        notes = {"template/injects-text", "tokenizer/loader-drift", "labels/mask-ignored"} - {rule.id}
        return lint(sample.data, *sample_flags(sample), quiet=",".join(notes))

    return call


@pytest.mark.parametrize("rule", RULES.values(), ids=RULES)
def test_the_failing_sample_has_this_finding_and_no_other(linted, rule):
    report = linted(rule, rule.failing).json
    assert {(each["rule"], each["severity"]) for each in report["findings"]} == {(rule.id, rule.severity)}
    assert not any("The check failed" in each["message"] for each in report["findings"])


@pytest.mark.parametrize("rule", RULES.values(), ids=RULES)
def test_the_passing_sample_is_clean(linted, rule):
    assert linted(rule, rule.passing).found == []


# Their failing samples show a case that has no fix. Tests of their own cover the ones that have.
FIXED_ELSEWHERE = ("template/render-error", "token/missing-stop")
SAFE = [rule for rule in RULES.values() if rule.fix == "safe" and rule.id not in FIXED_ELSEWHERE]


@pytest.mark.parametrize("rule", SAFE, ids=lambda rule: rule.id)
def test_a_safe_fix_leaves_a_clean_row(lint, prepare, rule):
    flags = sample_flags(rule.failing)
    assert lint(rule.failing.data, *flags).json["findings"][0]["fix"] == "safe"
    dataset, rejects, _ = prepare(rule.failing.data, *flags)
    assert rejects == []
    columns = [name for name in ("messages", "text", "prompt", "completion") if name in dataset.column_names]
    assert lint(list(dataset.select_columns(columns)), *flags).found == []


FIXABLE = [rule for rule in RULES.values() if rule.fix and rule.id not in FIXED_ELSEWHERE]


@pytest.mark.parametrize("rule", FIXABLE, ids=lambda rule: rule.id)
def test_every_fix_is_made_in_place_and_an_unsafe_one_only_when_asked(fix, rule):
    flags = sample_flags(rule.failing)
    _, report = fix(rule.failing.data, *flags)
    if rule.fix == "unsafe":
        assert (report["fixes"]["files"], report["findings"][0]["fix"]) == ([], "unsafe")
        _, report = fix(rule.failing.data, *flags, "--unsafe")
    assert rule.id in report["fixes"]["edits_by_rule"]
    assert rule.id not in report["summary"]["by_rule"]


@pytest.mark.parametrize("rule", RULES.values(), ids=RULES)
def test_every_rule_explains_itself(tokcheck, rule):
    page = tokcheck("rules", rule.id).out
    assert rule.explanation
    assert rule.summary in page
    assert rule.id in tokcheck("rules").out


def test_the_rule_reference_is_current():
    written = (CHECKOUT / "docs/reference/rules.md").read_text(encoding="utf-8")
    assert written == with_tokcheck_on_path("python", CHECKOUT / "scripts/rule_reference.py").stdout, (
        "Run `make docs`."
    )


@pytest.mark.parametrize("name", EXPECTED)
def test_case(tokcheck, monkeypatch, name):
    folder, case = EXPECTED[name]
    monkeypatch.chdir(folder)
    result = tokcheck("lint", *case["args"], "--format", "json")
    report = result.json
    for rule, row in case.get("expect", []):
        assert any(found == rule and row in (None, at) for found, at in result.found)
    quiet = case.get("quiet", [])
    for finding in report["findings"]:
        assert finding["severity"] == "info" or not (quiet == "all" or finding["row"] in quiet)
        assert not {finding["rule"], finding["rule"].split("/")[0]} & set(case.get("never", []))
    assert result.status == case.get("exit", result.status)
    assert case.get("summary", {}).items() <= report["summary"].items()


@pytest.mark.parametrize(
    ("row", "expected"),
    [
        ({"messages": [user("Hi"), assistant(None, tool_calls=[call({})])]}, []),
        ({"messages": [user("Hi"), assistant(None)]}, ["row/wrong-type"]),
        ({"messages": [user("Hi"), {"content": "Yo"}]}, ["row/wrong-type"]),
        ({"messages": [user("Hi"), {"role": ["a"], "content": "Yo"}]}, ["row/wrong-type"]),
        ({"messages": [user("Hi"), assistant([])]}, ["row/empty-answer"]),
        ({"messages": [user("Hi"), assistant([1])]}, ["row/wrong-type"]),
        ({"messages": []}, ["chat/no-assistant"]),
        ({"messages": [], "tools": [{"name": "a", "description": "</think>"}]}, ["chat/no-assistant"]),
        ({"messages": "Hello"}, ["row/wrong-type"]),
        ({"messages": None}, ["row/wrong-type"]),
        ({"messages": [user("Hi"), {"role": "narrator", "content": "Yo"}]}, ["chat/unknown-role"]),
        ({"messages": [user("Hi"), assistant("Yo", weight=0)]}, ["chat/bad-weight"]),
        ({"messages": [system("A"), system("B"), user("Hi"), assistant("Yo")]}, ["chat/role-order"]),
        (chat("Hi", "Yo", tools='[{"name": "tide"}]'), []),
        (chat("Hi", "Yo", tools="[{"), ["row/wrong-type"]),
        (chat("Hi", "Yo", prompt="Hi"), ["row/competing-columns"]),
        (chat("Hi", "Yo", system="Be brief."), []),
        ({"prompt": "Hi", "completion": " Yo", "system": "Be brief."}, ["row/competing-columns"]),
        (chat("Which tag?", "Write `<think>` first."), []),
        (chat("Why?", "<think>Because.</think>\n"), ["row/empty-answer"]),
        ({"messages": [user("Hi"), assistant("<think>Ask.</think>", tool_calls=[call({})])]}, []),
        (chat("Why?", "Because.</think>Yes."), ["chat/unbalanced-think"]),
        ({"prompt": "Why? <think>", "completion": "Because.</think>Yes."}, []),
        (chat("What does <image> mean in SVG?", "It embeds a picture."), []),
        (
            chat([{"type": "image"}, {"type": "text", "text": "What?"}], "An oak.", images=[]),
            ["chat/media-count"],
        ),
        ({"prompt": "Hi", "completion": None}, ["row/wrong-type"]),
        ({"text": "\u00a0"}, ["row/empty-answer"]),
        ({}, ["row/unknown-shape"]),
    ],
)
def test_one_cause_gives_one_finding(lint, row, expected):
    assert [rule for rule, _ in lint([row], "--ignore", "file,target").found] == expected


def test_a_misspelt_role_is_not_also_blamed_on_the_template(lint):
    row = {"messages": [{"role": "Human", "content": "Hi"}, assistant("Yo")]}
    flags = "-m", INSTRUCT, "--chat-template", TRL_TEMPLATES / "gemma.jinja", "--ignore", "tokenizer"
    assert lint([row], *flags).found == [("chat/unknown-role", 1)]
    assert lint([row], *flags, "--ignore", "chat").found == [("template/render-error", 1)]


def test_what_holds_for_every_row_is_said_once(lint):
    report = lint([chat(f"Hi {n}", "Yo") for n in range(3)], "-m", BASE).json
    (finding,) = report["findings"]
    assert (finding["rule"], finding["row"]) == ("template/missing", None)
    assert "all 3 rows" in finding["message"]
    assert lint([{"prompt": "A"}, {"prompt": "B"}], "--task", "sft").found == [("chat/no-assistant", None)]
    assert lint([{"q": "A"}, {"q": "B"}]).found == [("row/unknown-shape", None)]
    assert lint([{"q": "A"}, {"text": "B"}]).found == [("row/unknown-shape", 1)]


def test_a_row_whose_ids_would_not_be_the_trainers_is_an_error(lint):
    row = chat("Hi", "Yo", chat_template_kwargs={"continue_final_message": True})
    assert lint([row], "-m", INSTRUCT).found == [("template/render-error", 1)]
    empty = "--chat-template", write("empty.jinja", ""), "--train-on", "all"
    assert lint([chat("Hi", "Yo")], "-m", INSTRUCT, *empty).found == [("template/render-error", 1)]


def test_an_unknown_shape_suggests_the_nearest_key(lint):
    assert 'Should "mesages" be "messages"?' in lint([{"mesages": []}]).json["findings"][0]["message"]


@pytest.mark.parametrize(
    ("template", "before", "after"),
    [
        ("qwen3_coder", '{"port": "Brest"}', {"port": "Brest"}),
        ("deepseekv3", {"port": "Brest"}, '{"port": "Brest"}'),
    ],
)
def test_tool_arguments_are_recoded_for_the_template(lint, prepare, template, before, after):
    rows = [{"messages": [user("Tide?"), assistant("", tool_calls=[call(before)])]}]
    flags = "-m", INSTRUCT, "--chat-template", TRL_TEMPLATES / f"{template}.jinja", "--ignore", "tokenizer"
    (finding,) = lint(rows, *flags).json["findings"]
    assert (finding["rule"], finding["fix"]) == ("template/render-error", "safe")
    dataset, _, _ = prepare(rows, *flags)
    assert dataset[0]["messages"][1]["tool_calls"] == [call(after)]


def test_a_recoding_that_would_lose_the_call_is_no_fix(lint):
    rows = [{"messages": [user("Tide?"), assistant(None, tool_calls=[call({"port": "Brest"})])]}]
    (finding,) = lint(rows, "-m", INSTRUCT).json["findings"]
    assert (finding["rule"], finding["fix"]) == ("template/render-error", None)


@pytest.mark.parametrize(
    ("row", "fix"),
    [
        (chat("Hi", "Yo<|im_end|>\n"), "safe"),
        (chat("Hi", "Yo<|im_end|><|im_end|>"), "safe"),
        (chat("Hi<|im_end|>", "Yo"), None),
        (chat("What ends a turn?", "The token is <|im_end|>"), None),
        (chat("Hi", "Yo <|endoftext|>"), "safe"),
        ({"messages": [user("Hi"), assistant("", tool_calls=[call({"a": "<|im_start|>"})])]}, None),
        ({"text": "Turns end with <|im_end|> in ChatML."}, None),
    ],
)
def test_control_tokens_in_content(lint, row, fix):
    findings = lint([row], "-m", INSTRUCT, "--select", "token").json["findings"]
    assert [(each["rule"], each["fix"]) for each in findings] == [("token/special-in-content", fix)]


@pytest.mark.parametrize(
    "row",
    [
        {"text": "<|im_start|>user\nHi<|im_end|>\n<|im_start|>assistant\nYo<|im_end|>"},
        {"prompt": "<|im_start|>user\nHi<|im_end|>\n<|im_start|>assistant\n", "completion": "Yo<|im_end|>"},
        {"prompt": "Hi", "completion": " Yo<|im_end|>"},
    ],
)
def test_pre_rendered_text_may_hold_control_tokens(lint, row):
    assert lint([row], "-m", INSTRUCT).found == []


@pytest.mark.parametrize(
    ("limit", "expected"),
    [
        (38, []),
        (37, ["length/too-long"]),
        (36, ["length/answer-cut"]),
        (34, ["length/answer-cut"]),
        (33, ["length/answer-lost"]),
    ],
)
def test_each_limit_has_its_own_verdict(lint, limit, expected):
    # 33 tokens come before the answer, which has four with its stop token. A newline follows.
    found = lint([chat("Ping?", "Pong.")], "-m", INSTRUCT, "--max-length", limit).found
    assert [rule for rule, _ in found] == expected


def test_a_rule_that_raises_fails_its_row_and_spares_the_others(lint, monkeypatch):
    def fragile(batch):
        return [1 / 0 for row in batch.rows if row.record["text"] == "Boom."]

    rule = RULES["row/empty-answer"]
    monkeypatch.setattr("tokcheck.engine.rules.CHECKS", [*CHECKS, stages.examples.extend(rule)(fragile)])
    result = lint([{"text": "Fine."}, {"text": "Boom."}, {"text": "Two  spaces."}])
    assert result.status == 1
    assert result.found == [("row/empty-answer", 2), ("whitespace/repeated", 3)]
    assert "ZeroDivisionError" in result.json["findings"][0]["message"]


def test_a_pair_is_identical_whatever_ids_its_turns_have(lint):
    sides = {side: [assistant("Hello.", id=side)] for side in ("chosen", "rejected")}
    for flags in ((), ("-m", INSTRUCT)):
        assert lint([{"prompt": [user("Hi")], **sides}], *flags).found == [("preference/identical", 1)]


@pytest.mark.parametrize(
    "row", [lambda n: chat(f"Why {n}?", "So."), lambda n: {"prompt": f"{n}:", "completion": " a"}]
)
def test_an_answer_that_is_labelled_bad_is_not_learnt(lint, row):
    rows = [row(1), row(2), row(3), row(4) | {"label": True}, row(5) | {"label": False}]
    assert lint(rows).found == [("row/mixed-shapes", 5)]


def test_a_finding_names_the_rows_own_column_of_ids(lint):
    findings = lint([{"token_ids": [10, 128000]}, {"token_ids": []}], "-m", INSTRUCT).json["findings"]
    assert [each["field"] for each in findings if each["row"]] == ["token_ids[1]", "token_ids"]


@pytest.mark.parametrize("wreck", ["$x \notin A$", "$\\lceil x \rceil$", "See \ref{one}."])
def test_a_lost_backslash_that_the_whitespace_rules_spare_is_reported(lint, wreck):
    assert lint(text_rows([wreck])).found == [("text/broken-escape", 1)]


def test_every_rule_that_the_code_names_exists():
    families = "|".join({rule.family for rule in RULES.values()})
    code = "".join(file.read_text(encoding="utf-8") for file in (CHECKOUT / "tokcheck").rglob("*.py"))
    named = set(re.findall(rf'"((?:{families})/[a-z-]+)"', code))
    assert len(named) > 80
    assert named - RULES.keys() == {UNCOUNTED_MEDIA}


def test_a_limit_that_cannot_be_raised_is_not_advised_to_be(lint):
    [finding] = lint(
        [{"prompt": "Owls: ", "completion": "hoot " * 1100}], "-m", GPT2, "--select", "length"
    ).json["findings"]
    assert finding["hint"].startswith("Shorten the row, because the model accepts no more tokens.")
