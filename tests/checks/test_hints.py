"""Each flag or command that a hint offers exists, and clears the finding when it is used."""

import ast
import re
import shlex
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

import pytest
from helpers import (
    CHECKOUT,
    INSTRUCT,
    TRL_TEMPLATES,
    assistant,
    call,
    chat,
    picture,
    user,
    write,
)
from huggingface_hub import hf_hub_download
from rule_samples import sample_flags
from savers import workbook

from tokcheck.checks.support.samples import CHAT_MODEL, CHATML, GENERATION_PROMPT, prose, rows
from tokcheck.cli.main import app
from tokcheck.core.rule import Sample
from tokcheck.engine.rules import CHECKS, RULES


@dataclass(frozen=True)
class Remedy:
    rule: str
    # The words of the hint that offer it.
    words: str
    # The flags to lint with next, or a command to run first. By default, `words` itself.
    action: str | None = None
    # By default, the rule's failing sample.
    sample: Sample | None = None
    # The sample after whatever else the hint asks for.
    edited: Sample | None = None
    # Writes other files that the case needs.
    set_up: Callable[[], object] | None = None
    name: str = "data.jsonl"


def failing(rule, **changes):
    return replace(RULES[rule].failing, **changes)


def ignoring(rule, what=None):
    return Remedy(rule, f"--ignore {what or rule}")


def template(name):
    return f"--chat-template {shlex.quote(str(TRL_TEMPLATES / f'{name}.jinja'))}"


def reviews(*labels, flags=""):
    return rows(
        *({"text": f"Film {at} is slow.", "label": each} for at, each in enumerate(labels)), flags=flags
    )


def save_with_another_pad_token():
    for name in ("tokenizer.json", "tokenizer_config.json"):
        text = Path(hf_hub_download(INSTRUCT, name)).read_text(encoding="utf-8")
        write(f"padded/{name}", text.replace('"pad_token": "<|im_end|>"', '"pad_token": "<|endoftext|>"'))


PREPARE = "`tokcheck prepare`"
TRUNCATE, SPLIT = "`tokcheck prepare --overlong truncate`", "`tokcheck prepare --overlong split`"
UNROLL = "`tokcheck prepare --unroll`"
TAGGER = RULES["class/unnamed-labels"].failing.flags
LONG = "Owls hunt at night. " * 12
SHORT_LIMIT = f"{CHAT_MODEL} --max-length 100"
LONG_PROMPT = rows(chat(LONG * 2, "Pong."), flags=SHORT_LIMIT)
TWO_TURNS = chat("Ping?", "Pong.", "Again?", "Yes.")
CALLING = chat("Tide?")
CALLING["messages"].append(assistant("", tool_calls=[call({"port": "Brest"})]))
MARKED = [{"type": "text", "text": "No. ", "train": False}, {"type": "text", "text": "Yes."}]
# Only the last user turn gets the added words, so an earlier one changes once others follow it.
NUDGES = CHATML.replace(
    "{{ m.content }}",
    "{{ m.content }}{% if m.role == 'user' and loop.revindex <= 2 - add_generation_prompt %} Go.{% endif %}",
)
# Only the last answer gets the think block that the generation prompt adds.
THINKS_LAST = CHATML.replace(
    "{{ m.content }}", "{% if loop.last and m.role == 'assistant' %}<think></think>{% endif %}{{ m.content }}"
) + GENERATION_PROMPT.replace("\n", "\n<think></think>")
PINGS = [chat(f"Ping {number}?", "Pong.") for number in range(20)]

REMEDIES = [
    Remedy(
        "file/encoding",
        "`tokcheck fix --encoding cp1252`",
        sample=Sample('{"text": "Café."}'.encode("cp1252")),
    ),
    Remedy(
        "file/not-read",
        "--split NAME. If its columns are not recognized, add --prompt COLUMN --answer COLUMN",
        "--split More --prompt a --answer b",
        Sample(workbook(Rows=[["text"], ["Owls hunt."]], More=[["a", "b"], ["Ping?", "Pong."]])),
        name="data.xlsx",
    ),
    Remedy("file/mixed-types", PREPARE),
    Remedy("file/loader-changes-value", PREPARE),
    Remedy("row/unknown-shape", "--text", "--text txt"),
    Remedy(
        "row/unknown-shape",
        "--prompt COLUMN --answer COLUMN",
        "--prompt a --answer b",
        rows({"a": 1, "b": 2}),
    ),
    Remedy("row/wrong-type", "--prompt COLUMN --answer COLUMN", "--prompt prompt --answer completion"),
    Remedy("chat/no-assistant", "--task rl"),
    Remedy(
        "chat/no-assistant",
        "--prompt COLUMN --answer COLUMN",
        "--prompt prompt --answer n",
        rows({"prompt": "Two and two?", "n": 4}, flags="--task sft"),
    ),
    Remedy("chat/reasoning-stripped", UNROLL),
    Remedy("chat/reasoning-stripped", PREPARE),
    ignoring("punctuation/quotes", "punctuation"),
    ignoring("punctuation/variant", "punctuation"),
    Remedy(
        "token/special-in-content",
        PREPARE,
        sample=rows(chat("What is <filename>?", "A tag."), flags=CHAT_MODEL),
    ),
    Remedy("token/special-in-content", "add --model", CHAT_MODEL, rows(chat("Ping?", "Pong<|eot_id|> now."))),
    Remedy("template/missing", "--chat-template", template("qwen2_5")),
    Remedy("template/not-applied", "`tokcheck prepare --as-chat`"),
    Remedy(
        "template/render-error",
        "--chat-template",
        template("qwen2_5"),
        rows(chat("Ping?", "Pong."), flags=CHAT_MODEL, template="{{ raise_exception('No.') }}"),
    ),
    Remedy("template/drops-content", "--chat-template", template("qwen2_5"), rows(CALLING, flags=CHAT_MODEL)),
    Remedy(
        "template/drops-content",
        "--chat-template",
        template("qwen3"),
        rows(
            {"messages": [user("Why?"), assistant("No.", reasoning_content="7 times 13.")]}, flags=CHAT_MODEL
        ),
    ),
    Remedy("template/mangles-content", "--chat-template", template("qwen2_5")),
    Remedy("template/unknown-spans", "--train-on all"),
    Remedy(
        "template/prompt-mismatch", UNROLL, sample=rows(TWO_TURNS, flags=CHAT_MODEL, template=THINKS_LAST)
    ),
    Remedy(
        "template/prompt-mismatch",
        UNROLL,
        sample=rows(TWO_TURNS, flags=CHAT_MODEL, template=NUDGES + GENERATION_PROMPT),
    ),
    Remedy(
        "tokenizer/mismatch",
        "leave out --tokenizer",
        "",
        edited=failing("tokenizer/mismatch", flags=CHAT_MODEL),
    ),
    Remedy("tokenizer/ids-mismatch", PREPARE, edited=prose("Owls hunt.", CHAT_MODEL)),
    ignoring("tokenizer/loader-drift"),
    ignoring("tokenizer/pad-is-eos"),
    Remedy("tokenizer/pad-is-eos", "--tokenizer", "--tokenizer padded", set_up=save_with_another_pad_token),
    ignoring("tokenizer/stop-not-configured"),
    Remedy("length/answer-lost", "Raise --max-length", "--max-length 64"),
    Remedy("length/answer-lost", TRUNCATE, sample=LONG_PROMPT),
    Remedy("length/answer-cut", "Raise --max-length", "--max-length 64"),
    Remedy(
        "length/answer-cut",
        TRUNCATE,
        sample=rows(chat(LONG * 2, "Pong. " * 5), flags=f"{CHAT_MODEL} --max-length 180"),
    ),
    Remedy("length/answer-cut", SPLIT, sample=rows(TWO_TURNS, flags=f"{CHAT_MODEL} --max-length 45")),
    Remedy("length/too-long", "Raise --max-length", "--max-length 64"),
    Remedy("length/too-long", TRUNCATE),
    Remedy("length/too-long", SPLIT),
    Remedy(
        "length/too-long",
        PREPARE,
        sample=reviews("a", "b", flags=f"{CHAT_MODEL} --task classification --max-length 4"),
    ),
    Remedy("length/limit-over-context", "Lower --max-length", "--max-length 8192"),
    Remedy("length/trainer-default", "--max-length", "--max-length 2048"),
    Remedy("labels/prompt-trained", PREPARE, edited=rows(chat("Ping?", "Pong."), flags=CHAT_MODEL)),
    Remedy("labels/mask-ignored", f"{PREPARE} with --model", f"prepare {CHAT_MODEL}"),
    Remedy(
        "labels/mask-ignored",
        f"{PREPARE} with --model",
        f"prepare {CHAT_MODEL}",
        rows(chat("Well?", MARKED)),
        rows({"messages": [user("Well?"), assistant("No.", weight=0), assistant("Yes.")]}),
    ),
    Remedy(
        "preference/identical",
        "raise --max-length",
        "--max-length 64",
        rows(
            {"prompt": "Sky:", "chosen": " it is very blue", "rejected": " it is very red"},
            flags=f"{CHAT_MODEL} --max-length 4",
        ),
    ),
    ignoring("dataset/duplicate"),
    Remedy("class/invalid-label", PREPARE, sample=reviews(1, 2, 3)),
    Remedy("class/invalid-label", PREPARE, sample=reviews(0, 1, 99)),
    Remedy("class/similar-labels", PREPARE),
    ignoring("class/unnamed-labels"),
    Remedy("embedding/column-order", PREPARE),
    Remedy("rl/completion-limit", "Raise --max-completion-length", "--max-completion-length 64"),
    Remedy(
        "rl/completion-limit",
        "Lower --max-completion-length",
        "--max-completion-length 25",
        failing("rl/completion-limit", flags=f"{CHAT_MODEL} --max-length 64 --max-completion-length 60"),
    ),
    Remedy("media/missing", "--media-dir", "--media-dir photos", set_up=lambda: picture("photos/oak.jpg")),
    Remedy("task/ambiguous", "--task", "--task classification"),
    Remedy("task/other-model", "--task", "--task embedding", failing("task/other-model", flags=TAGGER)),
    Remedy("target/needs-prepare", PREPARE),
    Remedy("target/unsupported", "another --target", "--target trl"),
    Remedy(
        "target/unsupported",
        "`tokcheck prepare --target vertex -o DIR`",
        "prepare",
        rows(*PINGS, flags="--target vertex"),
    ),
    Remedy(
        "target/limit",
        "Lower --epochs",
        "--epochs 2",
        rows(*PINGS, flags="--target fireworks --epochs 3"),
        set_up=lambda: write("tokcheck.toml", "[targets.fireworks.service.limits]\nmax_row_epochs = 50\n"),
    ),
    Remedy(
        "serve/template-differs",
        f"{PREPARE} without --serve",
        "prepare",
        edited=failing("serve/template-differs", modelfile=None),
    ),
    Remedy("cost/over-budget", "Lower --epochs", "--epochs 0.5"),
    Remedy("cost/over-budget", "raise --budget", "--budget 4"),
]

# These are not run here, so a hint may name them only if they exist.
NOT_RUN = {
    # It needs a tokenizer of Mistral's.
    "token": ["a --tokenizer that has no tekken.json"],
    # It starts another check, and does not claim to clear this one.
    "tokenizer": ["--extend-select tokenizer/untrained-token"],
}
# These only display something.
INSPECTING = {"stats", "cost", "show", "terms", "compare"}
OTHER_PROGRAMS = ("git ", "ollama ")
FLAG = r"(?<![\w-])--[a-z][a-z-]*"


@pytest.mark.parametrize("remedy", REMEDIES, ids=lambda each: f"{each.rule} {each.words}")
def test_a_remedy_clears_its_finding(tokcheck, remedy):
    def findings(*arguments):
        return tokcheck("lint", *arguments, "--format", "json").json["findings"]

    if remedy.set_up:
        remedy.set_up()
    rule = RULES[remedy.rule]
    sample = remedy.sample or rule.failing
    before = findings(write(remedy.name, sample.data), *sample_flags(sample))
    hint = next(each["hint"] for each in before if each["rule"] == rule.id)
    # A row's format may word the rule's hint with the row's own columns.
    assert remedy.words in hint or (remedy.words in rule.hint and remedy.action in hint)

    sample = remedy.edited or sample
    path, flags = write(remedy.name, sample.data), sample_flags(sample)
    action = shlex.split(
        remedy.words.strip("`").removeprefix("tokcheck") if remedy.action is None else remedy.action
    )
    if action[:1] == ["prepare"]:
        assert tokcheck(*action, path, *flags, "-o", "out").status == 0
        assert Path("out/rejects.jsonl").read_text() == ""
        path, action = "out", ["--serve", "out/Modelfile"] * (rule.family == "serve")
    elif action[:1] == ["fix"]:
        assert tokcheck(*action, path, *flags).status == 0
        action = []
    after = findings(path, *flags, *action)
    assert [each for each in after if each["rule"] == rule.id or each["severity"] == "error"] == []


def sentences_in(node):
    """Yield each string of the code that has a whole sentence, which a hint has and a message has not."""
    if isinstance(node, ast.JoinedStr | ast.Constant):
        parts = node.values if isinstance(node, ast.JoinedStr) else [node]
        text = "".join(str(each.value) if isinstance(each, ast.Constant) else "{}" for each in parts)
        yield from [text] if re.search(r"\.(?: |$|\{\})", text) else []
    elif not (isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)):  # A docstring.
        for child in ast.iter_child_nodes(node):
            yield from sentences_in(child)


def hints():
    """Yield each rule's hint, and each that a check may give instead, with the rules that it may be for."""
    for rule in RULES.values():
        yield rule.hint, [rule]
    for file in sorted((CHECKOUT / "tokcheck/checks").rglob("*.py")):
        own = [rule for rule in CHECKS if rule.check.__module__.endswith(f".{file.stem}")]
        for text in sentences_in(ast.parse(file.read_text(encoding="utf-8"))):
            yield text, own


def commands_in(hint):
    """Yield each span of code that is a tokcheck command, with the command that it names or None."""
    for span in re.findall(r"`([^`]+)`", hint):
        words = span.removeprefix("tokcheck ").split()
        command = app.commands.get(words[0])
        if command or span.startswith("tokcheck ") or re.search(FLAG, span):
            if hasattr(command, "commands"):
                command = command.commands.get(words[1])
            yield from [] if span.startswith(OTHER_PROGRAMS) else [(span, command)]


def flags_of(command):
    return {flag for each in command.params for flag in (*each.opts, *each.secondary_opts)}


def test_every_flag_and_command_in_a_hint_exists():
    # A flag that stands alone has to suit whichever of these gave the finding.
    shared = flags_of(app.commands["lint"]) & flags_of(app.commands["prepare"])
    for hint, _ in hints():
        for span, command in commands_in(hint):
            assert command, hint
            assert set(re.findall(FLAG, span)) <= flags_of(command), hint
        assert set(re.findall(FLAG, re.sub(r"`[^`]+`", "", hint))) <= shared, hint


def test_every_flag_and_command_in_a_hint_has_a_remedy():
    untried = []
    for hint, rules in hints():
        # The vocab rules give advice on the model, which leaves the data and its findings as they are.
        if rules and all(rule.family == "vocab" for rule in rules):
            continue
        tried = [each.words for each in REMEDIES if each.rule in {rule.id for rule in rules}]
        tried += (words for rule in rules for words in NOT_RUN.get(rule.family, ()))
        rest = hint.replace("--target {}", "--target vertex")
        for words in sorted(tried, key=len, reverse=True):
            rest = rest.replace(words, "")
        names = [span for span, command in commands_in(rest) if not (command and command.name in INSPECTING)]
        untried += ((name, hint) for name in names + re.findall(FLAG, re.sub(r"`[^`]+`", "", rest)))
    assert untried == []
