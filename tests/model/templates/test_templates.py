"""Every template that trl ships: its rendering against transformers, and its spans against TRL's."""

import datetime
import re
from types import SimpleNamespace

import pytest
from helpers import INSTRUCT, TRL_TEMPLATES, assistant, auto_tokenizer, call, chat, system, user
from hypothesis import given
from hypothesis import strategies as st

from tokcheck.core.row import Row
from tokcheck.formats.mapping import ColumnMapping
from tokcheck.formats.row_format import FormatOptions
from tokcheck.model.templates.jinja import JinjaRenderer
from tokcheck.model.templates.renderer import Rendered
from tokcheck.model.templates.spans import SpansUnknownError
from tokcheck.model.templates.template import RenderError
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
    "image": {"messages": [user(IMAGE), assistant("Reply one")]},
}


@pytest.fixture(autouse=True)
def _stopped_clock(monkeypatch):
    monkeypatch.setattr("transformers.utils.chat_template_utils.datetime", SimpleNamespace(now=lambda: NOW))


def source_of(name):
    return (TRL_TEMPLATES / f"{name}.jinja").read_text(encoding="utf-8")


def rendered_cases(renderer):
    for label, row in CASES.items():
        conversation = build_conversation(row)
        try:
            yield label, conversation, renderer.render(conversation)
        except RenderError:
            yield label, conversation, None


def test_trl_ships_its_templates():
    assert len(PLAIN) > 100


@pytest.mark.parametrize("name", NAMES)
def test_rendering_equals_apply_chat_template(name):
    source, tokenizer = source_of(name), auto_tokenizer(INSTRUCT)
    for label, _, text in rendered_cases(JinjaRenderer(source, tokenizer.special_tokens_map, NOW)):
        row = CASES[label]
        arguments = {
            "tools": row.get("tools"),
            **row.get("chat_template_kwargs", {}),
        }
        try:
            expected = tokenizer.apply_chat_template(
                row["messages"], chat_template=source, tokenize=False, **arguments
            )
        except Exception:
            expected = None
        assert text == expected, label


@pytest.mark.parametrize("name", PLAIN)
def test_spans_hold_every_answer_and_no_other_turn(name):
    renderer = JinjaRenderer(source_of(name), SPECIAL, NOW)
    for label, conversation, text in rendered_cases(renderer):
        if text is None:
            continue
        try:
            spans = renderer.answer_spans(conversation, text)[0]
        except SpansUnknownError:
            lost = any(
                each["content"] not in text
                for each in conversation.messages
                if each["role"] != "assistant" and label != "image"
            )
            assert lost or label in ("opens on answer", "image"), label
            continue
        supervised = "\n".join(text[start:end] for start, end in dict.fromkeys(spans))
        assert supervised.count("Reply") == text.count("Reply"), label
        assert not re.search("Ask (one|two|nicely)|High at", supervised), label


def comparable(text, spans):
    """Without trailing whitespace, a trailing EOS, or think tags and the newlines around them."""
    stretches = (re.sub(r"\s*</?think>\s*", "", text[start:end]) for start, end in dict.fromkeys(spans))
    return "".join(stretch.strip() for stretch in stretches).removesuffix("</s>").strip()


# Where the spans differ from the training variant's in more than that. docs/tokens.md says why.
OWN_BLOCKS = {"laguna", "laguna_v2", "laguna_v3", "laguna_v4", "muse_spark", "muse_spark_v3"}
EXCEPTIONS = {
    ("qwen3_5_nothink", "think tags"),
    ("qwen3_5_nothink", "reasoning"),
    ("gemma4_v10", "reasoning"),
}


@pytest.mark.parametrize("name", [name for name in PLAIN if f"{name}_training" in NAMES])
def test_spans_match_the_training_variant(name):
    plain = JinjaRenderer(source_of(name), SPECIAL, NOW)
    training = JinjaRenderer(source_of(f"{name}_training"), SPECIAL, NOW)
    assert (name in OWN_BLOCKS) == bool(re.search(r"\{%-? *generation", source_of(name)))
    differing = set()
    for (label, conversation, text), (_, _, theirs) in zip(
        rendered_cases(plain), rendered_cases(training), strict=True
    ):
        if text is None or text != theirs or name in OWN_BLOCKS:
            continue
        try:
            spans = plain.answer_spans(conversation, text)[0]
        except SpansUnknownError:
            continue  # The test above allows this only where the template loses a turn.
        if comparable(text, spans) != comparable(text, training.answer_spans(conversation, text)[0]):
            differing.add((name, label))
    assert differing == {pair for pair in EXCEPTIONS if pair[0] == name}


@pytest.mark.parametrize("name", [name for name in NAMES if name.endswith("_training")])
def test_generation_blocks_are_those_that_transformers_finds(name):
    from transformers.utils.chat_template_utils import render_jinja_template

    renderer = JinjaRenderer(source_of(name), SPECIAL, NOW)
    for label, conversation, text in rendered_cases(renderer):
        if text is None or not conversation.plain or conversation.template_kwargs:
            continue
        _, (blocks,) = render_jinja_template(
            [conversation.messages],
            chat_template=source_of(name),
            return_assistant_tokens_mask=True,
            **SPECIAL,
        )
        ours = renderer.answer_spans(conversation, text)[0]
        assert {at for span in ours for at in range(*span)} == {
            at for span in blocks for at in range(*span)
        }, label


CONTENT = st.lists(
    st.sampled_from(["word", " ", "\n", "é", "<think>", "</think>", "{}", "<b>"]), max_size=5
).map("".join)


@pytest.mark.parametrize(
    "name", ["smollm2", "llama3_1", "qwen3", "qwen3_5_think", "gemma3", "glm4moe", "deepseekv3", "mistral"]
)
def test_the_cached_layout_equals_the_search(name):
    renderer = JinjaRenderer(source_of(name), SPECIAL, NOW)

    @given(st.lists(CONTENT.map("A{}".format) | CONTENT.map("{}Z".format), min_size=2, max_size=6))
    def check(contents):
        conversation = build_conversation(chat(*contents))
        text = renderer.render(conversation)
        found, searched = (
            renderer.answer_spans(conversation, text)[0],
            renderer.search(conversation, text),
        )
        assert [text[a:b].rstrip() for a, b in found] == [text[a:b].rstrip() for a, b in searched]

    check()


@pytest.mark.parametrize("name", NAMES)
def test_a_layout_that_spares_jinja_gives_jinjas_text(name):
    renderer = JinjaRenderer(source_of(name), SPECIAL, NOW)
    is_used = renderer.lay_out(build_conversation(chat("A?", "One"))) is not None
    assert is_used or name != "smollm2"

    @given(st.lists(CONTENT | st.text(max_size=5), min_size=2, max_size=5), st.booleans())
    def check(contents, has_system):
        conversation = build_conversation(chat(*contents, system="Be brief." * has_system))
        if whole := renderer.lay_out(conversation):
            text = renderer.render(conversation)
            assert whole == Rendered(text, *renderer.spans_from_layout(conversation, text))

    if is_used:
        check()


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
    assert JinjaRenderer(source, SPECIAL, NOW).lay_out(build_conversation(chat("A?", "One"))) is None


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
    renderer = JinjaRenderer(source, SPECIAL, NOW)
    conversation = build_conversation(chat("A?", "One", "B?", "Two"))
    text = renderer.render(conversation)
    assert [text[start:end] for start, end in renderer.answer_spans(conversation, text)[0]] == expected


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
