"""Check what a row or a template may ask for, and that sane ones are left alone."""

import datetime
import tracemalloc

import numpy as np
import pytest
from helpers import (
    BERT,
    GPT2,
    INSTRUCT,
    T5,
    TRL_TEMPLATES,
    assistant,
    auto_tokenizer,
    chat,
    in_process_of_its_own,
    manual_texts,
    user,
    write,
)

from tokcheck.model.loading.cache import load_spec
from tokcheck.model.loading.spec import Reference
from tokcheck.model.model import Model
from tokcheck.model.templates.renderer import RenderError, RenderLimitError
from tokcheck.model.templates.template import Template
from tokcheck.model.tokenizers import stretches

NOW = datetime.datetime(2026, 1, 1)
TURNS = [user("Ping?\nWell?"), assistant("Pong.")]
BIG = 2 * 10**9
LOOPS = "{% for i in range(100000) %}{% for j in range(100000) %}{% endfor %}{% endfor %}"
CAP = "import resource; resource.setrlimit(resource.RLIMIT_AS, (2 << 30, 2 << 30))"


def repeated(start, step):
    return (
        f"{{% set ns = namespace(x={start}) %}}"
        f"{{% for i in range(64) %}}{{% set ns.x = {step} %}}{{% endfor %}}{{{{ ns.x }}}}"
    )


def printed(*expressions):
    return [f"{{% set text = messages[0].content %}}{{{{ {each} }}}}" for each in expressions]


RUNAWAYS = [
    LOOPS,
    "{% for a in 'x' * 999 %}{% for b in 'x' * 999 %}{% for c in 'x' * 999 if false %}" + "{% endfor %}" * 3,
    "{% for a in range(999) %}{{ range(100000) | sum }}{% endfor %}",
    "{% for a in range(999) %}" + "Words. " * 999 + "{% endfor %}",
    "{% set all %}{% for a in range(999) %}{{ 'x' * 9999 }}{% endfor %}{% endset %}",
    "{% macro f(n) %}{% if n %}{{ f(n - 1) }}{{ f(n - 1) }}{% endif %}{% endmacro %}{{ f(60) }}",
    "{% macro f(x) %}{{ f(x ~ x) }}{% endmacro %}{{ f('x') }}",
    "{% for a in [1, 2] recursive %}{% if loop.depth < 60 %}{{ loop([1, 2]) }}{% endif %}{% endfor %}",
    *(repeated("'x'", step) for step in ("ns.x + ns.x", "ns.x ~ ns.x", "ns.x + '' + ns.x", "ns.x | tojson")),
    *(
        repeated("'x'", step)
        for step in ("[ns.x, ns.x] | join", "'%s%s' % (ns.x, ns.x)", "ns.x | list | string")
    ),
    *(
        repeated("[1]", step)
        for step in ("ns.x + ns.x", "[ns.x, ns.x]", "{'a': ns.x, 'b': ns.x}", "ns.x * 2")
    ),
    *(repeated("[1]", step) for step in ("dict(a=ns.x, b=ns.x)", "[ns.x, ns.x] | sum(start=[])")),
    repeated("3", "ns.x * ns.x"),
    *printed("text * 5000000", f"{BIG} * 'x'", f"[text] * {BIG}", f"9 ** {BIG}", f"'%{BIG}s' % text"),
    *printed(f"text | center({BIG})", f"'x' | center({BIG})", f"text | indent({BIG})", f"text.zfill({BIG})"),
    *printed(f"text.ljust({BIG})", f"'\t'.expandtabs({BIG})", f"messages | tojson(indent={BIG})"),
    *printed(
        f"'{{:{BIG}}}'.format(text)", f"'{{:{{}}}}'.format(text, {BIG})", f"'%*s' | format({BIG}, text)"
    ),
    *printed(
        "range(99999) | join('x' * 9999)", "('x' * 9999).join('y' * 9999)", f"[1] | batch({BIG}, 0) | list"
    ),
    *printed("('x' * 9999).replace('x', 'y' * 9999)", "('x' * 9999) | replace('', 'y' * 9999)"),
    *printed(f"[text] | map('center', {BIG}) | first", f"text | slice({BIG}) | list", f"(1).to_bytes({BIG})"),
]


@pytest.mark.parametrize("source", RUNAWAYS, ids=lambda source: source[-70:])
def test_a_template_that_runs_away_is_stopped_in_little_memory(source):
    tracemalloc.start()
    try:
        with pytest.raises(RenderLimitError):
            Template(source, {}, NOW).render(TURNS, {})
        assert tracemalloc.get_traced_memory()[1] < 8 << 20
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize(
    "source",
    [
        *printed("'=' * 40 ~ text | indent(4) ~ 2 ** 10 ~ 7 % 4", "'%5s|%d' % (text, 1700000000)"),
        *printed("'{:>8}{}'.format('a', 10 ** 12)", "messages | map(attribute='role') | join(', ')"),
        *printed("', '.join(messages | map(attribute='role'))", "[1, 2, 3] | batch(2, 0) | list + [4]"),
        *printed("text.replace('i', 'o') | center(30)", "messages | tojson(indent=2)", "(1, 2) + (text,)"),
        "{% autoescape true %}<b>{{ '<' ~ messages[0].role }}{{ '<' | safe + '<' }}{% endautoescape %}",
        "{% for i in range(100000) %}{% if i > 3 %}{% break %}{% endif %}{{ i + 1 }}{% endfor %}",
        "{% for k, v in messages[0].items() if k != 'role' %}{{ loop.length }}{{ v }}{% endfor %}",
    ],
)
def test_within_the_limits_a_template_writes_what_it_does_in_transformers(source):
    expected = auto_tokenizer(INSTRUCT).apply_chat_template(TURNS, chat_template=source, tokenize=False)
    assert Template(source, {}, NOW).render(TURNS, {}) == expected


@pytest.mark.parametrize("name", ["deepseekv4_1_flash", "gemma4_v5", "idefics3", "mistral_v2"])
def test_the_hungriest_real_templates_have_room_for_long_rows(name):
    template = Template(
        (TRL_TEMPLATES / f"{name}.jinja").read_text(), {"bos_token": "", "eos_token": ""}, NOW
    )
    for turns in (TURNS * 150, [user("Word " * 10_000), assistant("Yes.")]):
        assert template.render(turns, {})


def test_what_one_row_used_is_not_held_against_the_next():
    template = Template("{{ messages[0].content * (messages | length) ** 20 }}", {}, NOW)
    with pytest.raises(RenderError):
        template.render(TURNS, {})
    assert template.render(TURNS[:1], {}) == TURNS[0]["content"]


@pytest.mark.parametrize("runaway", [LOOPS, "{{ m.content * 5000000 }}"])
def test_only_the_row_on_which_a_template_runs_away_is_lost(prepare, runaway):
    template = write(
        "t.jinja",
        f"{{% for m in messages %}}{{% if m.content == 'Go.' %}}{runaway}{{% endif %}}"
        "<|im_start|>{{ m.role }}\n{{ m.content }}<|im_end|>{% endfor %}",
    )
    rows = [chat("Ping?", "Pong."), chat("Ping?", "Go."), chat("Well?", "Fine.")]
    dataset, rejects, _ = prepare(rows, "-m", INSTRUCT, "--chat-template", template)
    assert list(dataset["source_row"]) == [1, 3]
    assert [(each["source_row"], each["reasons"][0]["rule"]) for each in rejects] == [
        (2, "template/render-error")
    ]


def test_a_template_that_runs_away_on_the_probes_too_is_reported_once(lint):
    rows = [chat(f"Ping {n}?", "Pong.") for n in range(1000)]
    (finding,) = lint(rows, "-m", INSTRUCT, "--chat-template", write("t.jinja", LOOPS)).json["findings"]
    assert (finding["rule"], "more steps" in finding["message"]) == ("template/render-error", True)


@pytest.mark.parametrize("source", ["{% for a in [1] %}" * 30 + "{% endfor %}" * 30, "{{ " + "(" * 999])
def test_a_template_that_is_nested_too_deep_is_named(lint, source):
    result = lint([chat("Ping?", "Pong.")], "-m", INSTRUCT, "--chat-template", write("t.jinja", source))
    assert (result.status, "t.jinja" in result.err, "too deep" in result.err) == (2, True, True)


def test_a_huge_answer_gets_a_finding_within_two_gigabytes(tokcheck):
    write("data.jsonl", [chat("Ping?", "Pong."), chat("Count.", "1,2," * 7_500_000), chat("Well?", "")])
    load_spec(Reference(INSTRUCT))
    run = in_process_of_its_own("lint", "data.jsonl", "-m", INSTRUCT, "--jobs", 1, before=CAP)
    assert (run.returncode, run.stderr) == (1, "")
    assert "data.jsonl:2  The row has 30,000,006 bytes of text" in run.stdout
    assert "data.jsonl:3" in run.stdout


@pytest.mark.parametrize(
    "row",
    [
        {"prompt": "Go.", "completion": "é" * (1 << 21)},
        {"prompt": "a " * (1 << 20), "chosen": "Yes.", "rejected": "No."},
        {"text": "a " * (1 << 23) + "b"},
        {"input_ids": [1, 2], **chat("Go.", "a " * (1 << 21))},
    ],
    ids=["bytes", "pair", "text", "beside ids"],
)
def test_too_much_text_is_found_with_no_model(lint, row):
    assert lint([row]).found == [("file/row-too-large", 1)]


@pytest.mark.parametrize("name", [INSTRUCT, GPT2, BERT, T5])
def test_plain_text_has_the_same_ids_in_stretches(monkeypatch, name):
    monkeypatch.setattr(stretches, "STRETCH", 1000)
    monkeypatch.setattr(stretches, "MAX_TEXT_BYTES", 1000)
    spec = load_spec(Reference(name))
    model, texts = Model(spec, spec, None, NOW), ["Short.", "\n\n".join(manual_texts()[:150])]
    ours = stretches.encode_any_length(texts, model.reference, model.wrapping)
    assert list(map(np.ndarray.tolist, ours)) == auto_tokenizer(name)(texts)["input_ids"]


def test_plain_text_over_the_limit_of_other_rows_is_still_split(prepare):
    text = "Owls hunt in the woods at night.\n\n" * 130_000
    dataset, rejects, _ = prepare([{"text": text}], "-m", INSTRUCT, "--columns", "text")
    assert (rejects, sum(part.count("Owls") for part in dataset["text"])) == ([], 130_000)
