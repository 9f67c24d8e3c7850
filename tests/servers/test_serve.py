"""--serve compares training with a folder, a GGUF file or a Modelfile, and `prepare` writes their files."""

import json
import re
import shutil
from contextlib import suppress
from pathlib import Path

import pytest
from ggufs import write_gguf
from helpers import (
    BASE,
    INSTRUCT,
    SPAWN,
    TRL_TEMPLATES,
    assistant,
    auto_tokenizer,
    call,
    chat,
    in_process_of_its_own,
    manual_texts,
    system,
    text_rows,
    user,
    write,
)
from hypothesis import given
from hypothesis import strategies as st
from transformers import AutoTokenizer, GenerationConfig

from tokcheck.targets.servers.go_rendering import render
from tokcheck.targets.servers.go_syntax import GoTemplateError, parse

ROWS = [
    chat("Why?", "Because."),
    chat("Why?", "So.", "Truly?", "Yes."),
    {"messages": [system("Be brief."), user("Hi."), assistant("Yo.")]},
]
CHATML = 'TEMPLATE """{{ range .Messages }}<|im_start|>{{ .Role }}\n{{ .Content }}<|im_end|>\n{{ end }}'
CHATML += '<|im_start|>assistant\n"""'
SYSTEM = "SYSTEM You are a helpful AI assistant named SmolLM, trained by Hugging Face"
STOP = "PARAMETER stop <|im_end|>"


@pytest.fixture
def served(lint):
    def call(path, rows=ROWS, *flags):
        findings = lint(rows, "-m", INSTRUCT, "--serve", path, "--select", "serve", *flags).json["findings"]
        return [(each["rule"].removeprefix("serve/"), each["message"]) for each in findings]

    return call


def modelfile(*lines):
    return write("Modelfile", "\n".join(("FROM ./tuned.gguf", *lines)))


def saved(name=INSTRUCT, stops=(2,), change=lambda tokenizer: None):
    tokenizer = AutoTokenizer.from_pretrained(name)
    change(tokenizer)
    tokenizer.save_pretrained("tuned")
    write(
        "tuned/config.json",
        json.dumps({"model_type": "llama", "vocab_size": 49152, "eos_token_id": list(stops)}),
    )
    return "tuned"


def test_a_folder_that_is_saved_as_it_was_trained_passes(served):
    assert served(saved()) == served(INSTRUCT) == []


def test_a_folder_with_the_base_models_files(served):
    assert [rule for rule, _ in served(saved(BASE, stops=[0]))] == ["missing-stop", "template-differs"]
    assert "It has no chat template (3 rows, from data.jsonl:1)" in dict(served("tuned")).values()
    assert served("tuned", text_rows(["Owls hunt."]), "-m", BASE) == []


def test_an_adapter_is_served_with_its_base(served):
    write(
        "adapter/adapter_config.json", json.dumps({"base_model_name_or_path": INSTRUCT, "peft_type": "LORA"})
    )
    assert served("adapter") == []
    ((rule, message),) = served("adapter", ROWS, "--chat-template", TRL_TEMPLATES / "qwen2_5.jinja")[:1]
    assert (rule, "default system prompt" in message, "2 rows" in message) == ("template-differs", True, True)


def test_a_saved_tokenizer_that_ends_every_text(served):
    ((_, message),) = served(saved(change=lambda tokenizer: setattr(tokenizer, "add_eos_token", True)))
    assert "ends every text with <|im_end|>" in message


def test_tokens_that_vocab_extend_added(tokcheck, served):
    tokcheck(
        "vocab",
        "extend",
        write("texts.jsonl", text_rows(manual_texts())),
        "-m",
        INSTRUCT,
        "--add",
        20,
        "-o",
        "extended",
    )
    flags = "--tokenizer", "extended"
    assert served(write_gguf("new.gguf", AutoTokenizer.from_pretrained("extended")), ROWS, *flags) == []
    write_gguf("tuned.gguf")
    for stale in ("tuned.gguf", modelfile(CHATML, SYSTEM, STOP), saved()):
        ((rule, message),) = served(stale, ROWS, *flags)
        assert (rule, "lacks 20 tokens" in message) == ("vocabulary-differs", True)


def test_a_gguf_file_is_read_without_its_weights_and_again_once_it_changes(served):
    whole = write_gguf("tuned.gguf", weights=True).read_bytes()
    assert served(write("tuned.gguf", whole[:-1_000_000])) == []
    assert [rule for rule, _ in served(write_gguf("tuned.gguf", chat_template=None))] == ["template-differs"]


@pytest.mark.parametrize(
    ("lines", "expected"),
    [
        ((CHATML, SYSTEM, STOP), {}),
        ((), {"missing-stop": "names no stop token", "template-differs": "no TEMPLATE"}),
        ((CHATML, SYSTEM, "PARAMETER stop </s>"), {"missing-stop": "stops only at </s>"}),
        ((CHATML, STOP), {"template-differs": "default system prompt"}),
        (
            (CHATML.replace("Role }}\n", "Role }} "), SYSTEM, STOP),
            {"template-differs": "3 rows, from data.jsonl:1"},
        ),
        (
            (CHATML.removesuffix('<|im_start|>assistant\n"""') + '"""', SYSTEM, STOP),
            {"template-differs": "differ"},
        ),
        ((CHATML.replace('"""{{', '"""<|im_start|>{{'), SYSTEM, STOP), {"template-differs": "BOS"}),
        ((CHATML, SYSTEM, STOP, 'PARAMETER stop "caus"'), {"early-stop": '"caus"'}),
    ],
)
def test_a_modelfile(served, lines, expected):
    found = dict(served(modelfile(*lines)))
    assert found.keys() == expected.keys()
    assert all(expected[rule] in found[rule] for rule in found)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_modelfile_as_windows_saves_it(served, encoding):
    text = modelfile("", "# Ours.", CHATML, SYSTEM, STOP.replace("PARAMETER", "parameter")).read_text()
    assert served(write("Modelfile", text.encode(encoding))) == []


@pytest.mark.parametrize(
    "line",
    ['TEMPLATE "{{ toTypeScriptType .Prompt }}"', 'TEMPLATE "{{ if .Prompt }}"', "RENDERER qwen3-coder"],
)
def test_a_template_that_cannot_be_rendered_is_a_check_that_could_not_run(lint, line):
    result = lint(ROWS, "-m", INSTRUCT, "--serve", modelfile(line, STOP))
    assert (result.status, result.found) == (1, [])
    assert "serve/template-differs" in {each["rule"] for each in result.json["skipped"]}


def test_a_model_that_is_not_there_yet_is_listed_as_unchecked(lint):
    result = lint(ROWS, "-m", INSTRUCT, "--serve", modelfile(CHATML, SYSTEM, STOP))
    assert (result.status, [each["rule"] for each in result.json["skipped"]]) == (
        0,
        ["serve/vocabulary-differs"],
    )


def test_without_a_model_nothing_is_compared_and_the_run_fails(lint):
    assert lint(ROWS, "--serve", modelfile(CHATML, STOP)).status == 1


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("absent", None, "Cannot read absent for --serve"),
        ("a.gguf", b"version https://git-lfs", "not a complete GGUF file"),
        ("a.gguf", b"", "not a complete GGUF file"),
        ("a.bin", b"GGUF\3\0\0\0" + b"\1" * 30, "not a complete GGUF file"),
        (
            "Modelfile",
            'FROM a\nTEMPLATE """{{ .Prompt }}',
            "Modelfile:2 cannot be read as a Modelfile: its quotes",
        ),
        ("Modelfile", "FROM a\n\nPROMPT hi", 'Modelfile:3 cannot be read as a Modelfile: "PROMPT hi" is no'),
        ("Modelfile", "SYSTEM hi", "no FROM line"),
    ],
)
def test_a_path_that_cannot_be_read_is_named_with_its_cause(tokcheck, name, content, cause):
    path = name if content is None else write(name, content)
    result = tokcheck("lint", write("data.jsonl", ROWS), "-m", INSTRUCT, "--serve", path)
    assert (result.status, cause in result.err) == (2, True), result.err


def test_rows_that_are_rendered_or_tokenized_are_compared_too(served):
    tokenizer = auto_tokenizer(INSTRUCT)
    texts = [tokenizer.apply_chat_template(row["messages"], tokenize=False) for row in ROWS]
    for rows in (text_rows(texts), [{"input_ids": tokenizer.encode(text)} for text in texts]):
        assert served(modelfile(CHATML, SYSTEM, STOP), rows) == []
        assert [
            rule for rule, _ in served(modelfile('TEMPLATE "[INST] {{ .Prompt }} [/INST]"', STOP), rows)
        ] == ["template-differs"]


def test_a_prompt_format_of_ones_own_needs_a_template_like_it(served):
    rows = text_rows(["### Instruction:\nName a tree.\n\n### Response:\nAn oak."])
    assert (
        served(modelfile('TEMPLATE """### Instruction:\n{{ .Prompt }}\n\n### Response:\n"""', STOP), rows)
        == []
    )
    assert [rule for rule, _ in served(saved(), rows)] == ["template-differs"]


@pytest.mark.parametrize(
    "name", "smollm2 qwen2_5 qwen3 qwen3_5_think llama3 llama3_1 gemma gemma3 phi3 phi4".split()
)
def test_the_modelfile_that_prepare_writes_passes(prepare, lint, name):
    flags = "-m", INSTRUCT, "--chat-template", TRL_TEMPLATES / f"{name}.jinja"
    rows = ROWS[: 2 if name == "gemma" else 3]
    prepare(rows, *flags)
    findings = lint(rows, *flags, "--serve", "out/Modelfile", "--select", "serve").json["findings"]
    assert [each for each in findings if each["severity"] != "info"] == []


def test_the_files_that_prepare_writes_mend_a_base_models_folder(prepare, served, tokcheck):
    flags = "-m", BASE, "--chat-template", TRL_TEMPLATES / "smollm2.jinja"
    prepare(ROWS, *flags)
    assert GenerationConfig.from_pretrained("out").eos_token_id == [2, 0]
    assert served(saved(BASE, stops=[0]), ROWS, *flags) != []
    for name in ("chat_template.jinja", "generation_config.json"):
        shutil.copy(Path("out", name), "tuned")
    assert served("tuned", ROWS, *flags) == []
    write("out/Modelfile", Path("out/Modelfile").read_text().replace("model.gguf", "mine.gguf"))
    assert tokcheck("lint", "out", *flags, "--serve", "out").status == 0


def test_rows_with_tools_get_no_modelfile_and_plain_text_no_files(tokcheck):
    row = {"messages": [user("Tide?"), assistant("", tool_calls=[call({})])], "tools": [{"name": "tide"}]}
    flags = "-m", INSTRUCT, "--chat-template", TRL_TEMPLATES / "qwen2_5.jinja"
    assert "no Modelfile, since" in tokcheck("prepare", write("data.jsonl", [row]), *flags, "-o", "out").out
    assert (Path("out/chat_template.jinja").exists(), Path("out/Modelfile").exists()) == (True, False)
    tokcheck("prepare", write("data.jsonl", text_rows(["Owls."])), *flags, "-o", "out", "--overwrite")
    assert not Path("out/chat_template.jinja").exists()


def test_prepare_writes_nothing_for_a_server_that_differs(tokcheck):
    result = tokcheck(
        "prepare", write("data.jsonl", ROWS), "-m", INSTRUCT, "--serve", modelfile(CHATML, STOP), "-o", "out"
    )
    assert (result.status, "cannot fix serve/template-differs" in result.out) == (1, True)


@pytest.mark.slow
def test_workers_count_the_same_rows(tokcheck):
    data = write("data.jsonl", [chat(f"{text} {at}", "Yes.") for at in range(12) for text in manual_texts()])
    command = (
        "lint",
        data,
        "-m",
        INSTRUCT,
        "--serve",
        modelfile(CHATML, STOP),
        "--select",
        "serve",
        "--format",
        "json",
    )
    assert in_process_of_its_own(*command, "-j", 2, before=SPAWN).stdout == tokcheck(*command, "-j", 1).out


@given(
    st.lists(
        st.sampled_from(
            [
                *"{{ }} {{- -}} if else end range with $x := = . .A ( ) | , 1 len eq and slice".split(),
                '"',
                "x",
            ]
        ),
        max_size=14,
    )
)
def test_no_template_raises_anything_else(pieces):
    with suppress(GoTemplateError):
        assert isinstance(render(parse(" ".join(pieces)), {"A": ["a", "b"]}, {}), str)


def test_a_template_that_runs_away_is_stopped():
    nodes = parse('{{ $x := "a" }}{{ range .A }}{{ $x = print $x $x }}{{ end }}')
    with pytest.raises(GoTemplateError, match="far more"):
        render(nodes, {"A": [0] * 99}, {})


def test_the_modelfile_keeps_earlier_reasoning_out_and_follows_the_switch(prepare, served):
    flags = "--chat-template", TRL_TEMPLATES / "qwen3.jinja"
    rows = [
        chat("Why?", "<think>\nHmm.\n</think>\n\nSo.", "Truly?", "<think>\nWell.\n</think>\n\nYes."),
        chat("Hi.", "Hello.", chat_template_kwargs={"enable_thinking": False}),
    ]
    prepare(rows, "-m", INSTRUCT, *flags)
    assert ["not support tools" in message for _, message in served("out/Modelfile", rows, *flags)] == [True]


def test_a_modelfile_of_another_day_still_passes(prepare, served):
    source = "Today is {{ strftime_now('%d %b %Y') }}. " + (TRL_TEMPLATES / "smollm2.jinja").read_text()
    flags = "--chat-template", write("dated.jinja", source)
    prepare(ROWS, "-m", INSTRUCT, *flags)
    earlier, changes = re.subn(r"\d\d \w+ 20\d\d", "01 Jan 2025", Path("out/Modelfile").read_text())
    assert (changes > 0, served(write("Modelfile", earlier), ROWS, *flags)) == (True, [])


def test_a_marker_inside_an_answer_is_no_stop(prepare, served):
    tokenizer = AutoTokenizer.from_pretrained(INSTRUCT)
    markers = [f"<|{each}|>" for each in "start end message channel return call".split()]
    tokenizer.add_special_tokens({"additional_special_tokens": markers, "eos_token": "<|return|>"})
    tokenizer.chat_template = (TRL_TEMPLATES / "gptoss.jinja").read_text()
    tokenizer.save_pretrained("model")
    rows = [{"messages": [*chat("Hi.", "Yo.", "Why?")["messages"], assistant("So.", thinking="Hmm.")]}]
    prepare(rows, "-m", "model", "--max-length", 512)
    assert GenerationConfig.from_pretrained("out").eos_token_id == [tokenizer.eos_token_id]
    text = Path("out/Modelfile").read_text() + "PARAMETER stop <|end|>"
    assert "early-stop" in dict(served(write("Modelfile", text), rows, "-m", "model"))


def test_an_adapter_whose_base_was_on_another_machine(served):
    write(
        "tuned/adapter_config.json",
        json.dumps({"base_model_name_or_path": "/content/base", "peft_type": "LORA"}),
    )
    assert served("tuned") == []
    AutoTokenizer.from_pretrained(BASE).save_pretrained("tuned")
    assert [rule for rule, _ in served("tuned")] == ["template-differs"]
