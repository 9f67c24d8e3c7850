"""The tool/* rules check definitions, calls and results."""

import pytest
from helpers import assistant, call, chat, user

SCHEMA = {
    "type": "object",
    "properties": {"port": {"enum": ["Brest", "Cork"]}, "days": {"type": "integer", "minimum": 1}},
    "required": ["port"],
    "additionalProperties": False,
}


def result(id="call00001"):
    return {"role": "tool", "content": "06:00", "tool_call_id": id}


def calling(arguments, *rest, schema=SCHEMA):
    tools = [{"type": "function", "function": {"name": "tide", "parameters": schema}}]
    return {"messages": [user("Tide?"), assistant("", tool_calls=[call(arguments)]), *rest], "tools": tools}


def with_turns(*turns):
    return {"messages": [user("Tide?"), *turns, assistant("At six.")]}


PARALLEL = assistant("", tool_calls=[call({}) | {"id": "a"}, call({}) | {"id": "b"}])


@pytest.mark.parametrize(
    ("row", "rule", "words"),
    [
        (calling({"days": 1}), "schema-violation", "port"),
        (calling({"port": "Oslo"}), "schema-violation", "Oslo"),
        (calling('{"port": "Cork", "days": "2"}'), "schema-violation", "days"),
        (calling({"port": "Cork", "moon": True}), "schema-violation", "moon"),
        (calling('{"port": "Cork"'), "invalid-arguments", "do not parse"),
        (calling(["Cork"]), "invalid-arguments", "a list"),
        (calling({"port": "Cork"}, schema={"type": "dict"}), "invalid-definition", "dict"),
        (calling({"port": "Cork"}, schema="port: text"), "invalid-definition", "not a JSON Schema"),
        (chat("Hi", "Yo", tools=[{"description": "Tides."}]), "invalid-definition", "no name"),
        (with_turns(result()), "orphan-result", "No unanswered call comes"),
        (with_turns(PARALLEL, result("a"), result("a")), "orphan-result", '"a"'),
    ],
)
def test_a_faulty_tool_row_gets_one_finding_that_names_the_fault(lint, row, rule, words):
    (finding,) = lint([row], "--select", "tool").json["findings"]
    assert finding["rule"] == f"tool/{rule}"
    assert words in finding["message"]


@pytest.mark.parametrize(
    "row",
    [
        calling({"port": "Cork", "days": 2.0}),
        calling("", schema={"type": "object", "properties": {}}),
        calling({}, schema=None),
        calling({"port": "Cork"}, schema={"type": "OBJECT", "properties": {"port": {"type": "STRING"}}}),
        with_turns(PARALLEL, result("b"), result("a")),
        with_turns(assistant('<tool_call>{"name": "tide"}</tool_call>'), result(None)),
        chat("Hi", "Yo", tools=[{"type": "code_interpreter"}]),
    ],
)
def test_a_good_tool_row_is_quiet(lint, row):
    assert lint([row], "--select", "tool").found == []


def test_a_schema_never_makes_tokcheck_fetch_its_references(lint, monkeypatch):
    fetched = []
    monkeypatch.setattr("urllib.request.urlopen", lambda *arguments, **_: fetched.append(arguments))
    schema = {"type": "object", "properties": {"port": {"$ref": "http://schemas.invalid/port"}}}
    findings = lint([calling({"port": "Cork"}, schema=schema)], "--select", "tool").json["findings"]
    assert fetched == []
    assert not any("The check failed" in each["message"] for each in findings)


@pytest.mark.parametrize(("kind", "found"), [("Point", []), ("point", [("tool/schema-violation", 1)])])
def test_data_and_names_in_a_schema_are_not_taken_for_keywords(lint, kind, found):
    properties = {"shape": {"enum": [{"type": "Point"}]}, "$schema": {"type": "STRING"}}
    parameters = {"type": "object", "properties": properties, "additionalProperties": False}
    turns = [user("Draw."), assistant("", tool_calls=[call({"shape": {"type": kind}, "$schema": "a"})])]
    tools = [{"type": "function", "function": {"name": "tide", "parameters": parameters}}]
    assert lint([{"messages": turns, "tools": tools}]).found == found
