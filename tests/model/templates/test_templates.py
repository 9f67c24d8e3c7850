"""Check every template that trl ships: its text against transformers', and its spans against TRL's."""

import datetime
import random
import re
from contextlib import suppress
from functools import cache
from itertools import count, islice
from types import SimpleNamespace

import pytest
from helpers import INSTRUCT, TRL_TEMPLATES, assistant, auto_tokenizer, call, chat, system, user
from hypothesis import given
from hypothesis import strategies as st

from tokcheck.core.row import Row
from tokcheck.formats.mapping import ColumnMapping
from tokcheck.formats.row_format import FormatOptions
from tokcheck.model.loading.cache import load_spec
from tokcheck.model.loading.spec import MessageHabits, Reference
from tokcheck.model.templates.jinja import JinjaRenderer
from tokcheck.model.templates.renderer import RenderError
from tokcheck.model.templates.template import Template
from tokcheck.tasks.detection import Converter

NAMES = sorted(path.stem for path in TRL_TEMPLATES.glob("*.jinja"))
PLAIN = [name for name in NAMES if not name.endswith("_training")]
NOW = datetime.datetime(2030, 1, 2)
SPECIAL = {"bos_token": "<s>", "eos_token": "</s>"}

PARAMETERS = {"type": "object", "properties": {"port": {"type": "string", "description": "Où? <&>"}}}
TOOLS = [
    {"type": "function", "function": {"name": "tide", "description": "Tides.", "parameters": PARAMETERS}}
]
RESULT = {"role": "tool", "content": "High at 6", "tool_call_id": "call00001", "name": "tide"}
ARGUMENTS = {"port": "Brest", "step": 1e-7}
IMAGE = [{"type": "image"}, {"type": "text", "text": "Ask one"}]


def with_call(arguments, *rest, content=""):
    return {
        "messages": [user("Ask one"), assistant(content, tool_calls=[call(arguments)]), *rest],
        "tools": TOOLS,
    }


CASES = {
    "one exchange": chat("Ask one", "Reply one"),
    "several": {
        "messages": [
            system("Ask nicely"),
            *chat(" Ask one\n", "Reply é", "Ask two", "Reply two.\n")["messages"],
        ]
    },
    "edge whitespace": chat("\x1cAsk one ", "  Reply one\x1f"),
    "empty prompt": chat("", "Reply one"),
    "think tags": chat("Ask one", "<think>\nHmm\n</think>\n\nReply one"),
    "reasoning": {"messages": [user("Ask one"), assistant("Reply one", reasoning="Hmm", tool_calls=None)]},
    "ends on user": chat("Ask one", "Reply one", "Ask two"),
    "opens on answer": {"messages": [assistant("Reply one"), user("Ask one"), assistant("Reply two")]},
    "two answers": {"messages": [user("Ask one"), assistant("Reply one"), assistant("Reply two")]},
    "late system": {
        "messages": [
            *chat("Ask one", "Reply one")["messages"],
            system("Ask nicely"),
            user("Ask two"),
            assistant("Reply two"),
        ]
    },
    "call": with_call(ARGUMENTS),
    "call with null content": with_call(ARGUMENTS, content=None),
    "result": with_call(ARGUMENTS, RESULT, assistant("Reply one")),
    "string arguments": with_call('{"port": "Brest"}', RESULT, assistant("Reply one")),
    "no thinking": chat("Ask one", "Reply one", chat_template_kwargs={"enable_thinking": False}),
    "image with no answer": {"messages": [user(IMAGE)]},
    "image": {"messages": [user(IMAGE), assistant("Reply one")]},
}
# Every template must render these, except LLaVA's, which take only lists of parts.
ORDINARY = {"one exchange", "edge whitespace", "think tags", "reasoning", "ends on user", "no thinking"}
# These must render every case.
TAKE_EVERYTHING = {"gemma4", "lfm2_v3", "llama3_1", "qwen2_5_vl", "qwen3", "qwen3_vl"}


def must_render(name):
    if name.startswith("llava_next"):
        return {"image with no answer"}
    # Templates raise on these unless transformers tidies the messages first.
    untidy = set() if installed_habits() == MessageHabits() else {"reasoning", "call with null content"}
    return (set(CASES) if name in TAKE_EVERYTHING else ORDINARY) - untidy


@pytest.fixture(scope="module", params=NAMES)
def each_template(request):
    """Run the tests of one template together, while transformers still has it compiled."""
    return request.param


@pytest.fixture(autouse=True)
def _stopped_clock(monkeypatch):
    monkeypatch.setattr("transformers.utils.chat_template_utils.datetime", SimpleNamespace(now=lambda: NOW))


def read_template(name):
    return (TRL_TEMPLATES / f"{name}.jinja").read_text(encoding="utf-8")


@cache
def installed_habits():
    return load_spec(Reference(INSTRUCT)).tokenizer.habits


@cache
def load_renderer(name):
    return JinjaRenderer(read_template(name), SPECIAL, NOW, habits=installed_habits())


@cache
def rendered_cases(name):
    """Render each case that the template takes."""
    rendered = {}
    for label, row in CASES.items():
        with suppress(RenderError):
            rendered[label] = load_renderer(name).render_with_spans(build_conversation(row))
    assert rendered.keys() >= must_render(name)
    return rendered


def trace(steps):
    """An agent's calls and their results, with a new request now and then."""
    turns = [user("Ask one")]
    for step in range(steps):
        id = f"call{step:05}"
        turns += [assistant("", tool_calls=[call(ARGUMENTS) | {"id": id}]), RESULT | {"tool_call_id": id}]
        turns += [assistant("Reply one"), user("Ask two")] * (step % 7 == 6)
    return build_conversation({"messages": [*turns, assistant("Reply two")], "tools": TOOLS})


# Mistral's older templates write a call's id after its result.
ID_AFTER_RESULT = (
    "{% for m in messages %}{% if m.role == 'user' %}[INST]{{ m.content }}[/INST]"
    "{% elif m.role == 'tool' %}[RESULT]{{ m.content }} {{ m.tool_call_id }}[/RESULT]"
    "{% else %}{{ m.content }}{{ m.tool_calls or '' }}</s>{% endif %}{% endfor %}"
)


@pytest.mark.parametrize("name", ["qwen3", "llama3_1", "gptoss", "gemma4", "glm4moe", "id after result"])
def test_a_long_trace_takes_linear_work_and_gets_the_spans_of_its_whole_prompts(name, monkeypatch):
    source = ID_AFTER_RESULT if " " in name else read_template(name)
    renderer, render, turns = JinjaRenderer(source, SPECIAL, NOW), Template.render, []
    monkeypatch.setattr(Template, "render", lambda *given: turns.append(len(given[1])) or render(*given))

    def rendered(steps):
        turns.clear()
        return renderer.render_with_spans(trace(steps)), sum(turns)

    (quick, work), (_, more_work) = rendered(60), rendered(240)
    monkeypatch.setattr("tokcheck.model.templates.spans._FEW_TURNS", 1000)
    assert (quick, len(quick.spans), more_work < 4.5 * work) == (rendered(60)[0], 69, True)


def test_trl_ships_its_templates():
    assert len(PLAIN) > 100
    assert set(PLAIN) >= TAKE_EVERYTHING


def test_rendering_equals_apply_chat_template(each_template):
    source, expected = read_template(each_template), {}
    for label, row in CASES.items():
        arguments = {"tools": row.get("tools"), **SPECIAL, **row.get("chat_template_kwargs", {})}
        with suppress(Exception):
            expected[label] = auto_tokenizer(INSTRUCT).apply_chat_template(
                row["messages"], chat_template=source, tokenize=False, **arguments
            )
    renderer = load_renderer(each_template)
    assert {label: each.text for label, each in rendered_cases(each_template).items()} == expected
    assert {label: renderer.render(build_conversation(CASES[label])) for label in expected} == expected


@pytest.mark.parametrize("name", PLAIN)
def test_spans_hold_every_answer_and_no_other_turn(name):
    for label, rendered in rendered_cases(name).items():
        text, spans = rendered.text, rendered.spans
        if rendered.why_no_spans:
            lost = any(
                each["content"] not in text
                for each in CASES[label]["messages"]
                if each["role"] != "assistant" and "image" not in label
            )
            assert lost or label == "opens on answer" or "image" in label, label
            continue
        supervised = "\n".join(text[start:end] for start, end in dict.fromkeys(spans))
        assert supervised.count("Reply") == text.count("Reply"), label
        assert not re.search("Ask (one|two|nicely)|High at", supervised), label


def comparable(rendered):
    """Join the spans, less trailing whitespace, a trailing EOS, and think tags with their newlines."""
    stretches = (
        re.sub(r"\s*</?think>\s*", "", rendered.text[start:end])
        for start, end in dict.fromkeys(rendered.spans)
    )
    return "".join(stretch.strip() for stretch in stretches).removesuffix("</s>").strip()


# Where the spans differ from the training variant's in more than that. docs/reference/tokens.md says why.
OWN_BLOCKS = {"laguna", "laguna_v2", "laguna_v3", "laguna_v4", "muse_spark", "muse_spark_v3"}
EXCEPTIONS = {
    ("qwen3_5_nothink", "think tags"),
    ("qwen3_5_nothink", "reasoning"),
    ("gemma4_v10", "reasoning"),
}


@pytest.mark.parametrize("name", [name for name in PLAIN if f"{name}_training" in NAMES])
def test_spans_match_the_training_variant(name):
    assert (name in OWN_BLOCKS) == bool(re.search(r"\{%-? *generation", read_template(name)))
    training, differing = rendered_cases(f"{name}_training"), set()
    for label, ours in rendered_cases(name).items():
        # The test above allows unknown spans only where the template loses a turn.
        if label not in training or ours.text != training[label].text or ours.why_no_spans:
            continue
        assert training[label].why_no_spans is None, label
        if name not in OWN_BLOCKS and comparable(ours) != comparable(training[label]):
            differing.add((name, label))
    assert differing == {pair for pair in EXCEPTIONS if pair[0] == name}


def test_generation_blocks_are_those_that_transformers_finds(each_template):
    from transformers.utils.chat_template_utils import render_jinja_template

    source = read_template(each_template)
    for label, rendered in rendered_cases(each_template).items() if each_template not in PLAIN else ():
        conversation = build_conversation(CASES[label])
        if not conversation.plain or conversation.template_kwargs:
            continue
        _, (blocks,) = render_jinja_template(
            [conversation.messages], chat_template=source, return_assistant_tokens_mask=True, **SPECIAL
        )
        ours, theirs = ({at for span in each for at in range(*span)} for each in (rendered.spans, blocks))
        assert (ours, rendered.why_no_spans) == (theirs, None), label


PIECES = ["word", " ", "\n", "é", "<think>", "</think>", "{}", "<b>"]
CONTENT = st.lists(st.sampled_from(PIECES), max_size=5).map("".join)


@pytest.mark.parametrize(
    "name", ["smollm2", "llama3_1", "qwen3", "qwen3_5_think", "gemma3", "glm4moe", "deepseekv3", "mistral"]
)
def test_the_cached_layout_equals_the_search(name):
    renderer = load_renderer(name)

    @given(st.lists(CONTENT.map("A{}".format) | CONTENT.map("{}Z".format), min_size=2, max_size=6))
    def check(contents):
        conversation = build_conversation(chat(*contents))
        text = renderer.render(conversation)
        found, searched = renderer.render_with_spans(conversation).spans, renderer.search(conversation, text)
        assert [text[a:b].rstrip() for a, b in found] == [text[a:b].rstrip() for a, b in searched]

    check()


def spares_jinja(renderer):
    layout = renderer.find_layout(build_conversation(chat("A?", "One")))
    return bool(layout and layout.is_exact)


@cache
def awkward_conversations():
    generator, pieces = random.Random(0), [*PIECES, *"'\"\\&%\0\t\r\x1c\x85\xa0\u2028A0你👍"]
    texts = ("".join(generator.choices(pieces, k=generator.randint(0, 5))) for _ in count())
    rows = (chat(*islice(texts, 2 + at % 4), system="Be brief." * (at % 3 == 0)) for at in range(150))
    return list(map(build_conversation, rows))


@pytest.mark.parametrize("name", NAMES)
def test_a_layout_that_spares_jinja_gives_jinjas_text(name):
    renderer = load_renderer(name)
    assert spares_jinja(renderer) or name != "smollm2"
    for conversation in awkward_conversations() if spares_jinja(renderer) else ():
        layout = renderer.find_layout(conversation)
        if layout and layout.is_exact:
            assert renderer.render_with_spans(conversation).text == renderer.render(conversation)


@pytest.mark.parametrize(
    "body",
    [
        "{{ m.content | trim }}",
        "{{ m.content[:50] }}",
        "{{ m.content }}{% if m.content == 'x' %}!{% endif %}",
        "{{ m.content }}{% if 'x' in m['content'] %}!{% endif %}",
        "{{ m.content }}{% if m == messages[-1] %}!{% endif %}",
        "{% set c = m.content %}{{ c }}",
        "{{ m.content }}{% for key in m %}{% if m[key] == 'x' %}!{% endif %}{% endfor %}",
        "{{ m.content }}{% if ('%(content)s' % m) == 'x' %}!{% endif %}",
        "{{ m.content or 'nothing' }}",
        "{{ m }}",
    ],
)
def test_a_template_that_may_look_at_content_is_always_rendered(body):
    source = "{% for m in messages %}<|{{ m.role }}|>" + body + "</s>{% endfor %}"
    assert not spares_jinja(JinjaRenderer(source, SPECIAL, NOW))


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        (
            "{% for m in messages %}### {{ m.role }}\n{{ m.content }}\n\n{% endfor %}"
            "{% if add_generation_prompt %}### assistant\n{% endif %}",
            ["One", "Two"],
        ),
        ("{% for m in messages %}{{ m.role | upper }}: {{ m.content }}\n{% endfor %}", ["One", "Two"]),
        (
            "{% for m in messages %}<|{{ m.role }}|>\n{{ m.content }}</s>\n{% endfor %}",
            ["One</s>", "Two</s>"],
        ),
    ],
)
def test_templates_with_no_marker_or_no_generation_prompt(source, expected):
    conversation = build_conversation(chat("A?", "One", "B?", "Two"))
    rendered = JinjaRenderer(source, SPECIAL, NOW).render_with_spans(conversation)
    assert [rendered.text[start:end] for start, end in rendered.spans] == expected


@pytest.mark.parametrize(
    "source",
    [
        "{{ messages[0].__class__.__mro__ }}",
        "{{ messages.append(1) }}",
        "{% for m in messages %}{{ loop._iterator.x }}{% endfor %}",
    ],
)
def test_templates_run_in_the_sandbox(source):
    with pytest.raises(RenderError, match="unsafe"):
        JinjaRenderer(source, SPECIAL, NOW).render(build_conversation(chat("A?", "One")))


def build_conversation(record):
    row = Row(1, 1, b"", record)
    Converter(ColumnMapping(), FormatOptions()).convert_rows([row])
    return row.example
