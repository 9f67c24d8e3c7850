"""Pattern packs: the shipped ones, a team's own, and faulty ones."""

import json
import re
import tomllib

import pytest
from helpers import (
    CHECKOUT,
    GPT2,
    INSTRUCT,
    SPAWN,
    TRL_TEMPLATES,
    assistant,
    blocks_in,
    call,
    chat,
    in_process_of_its_own,
    user,
    write,
)

from tokcheck.checks.support.packs import pack_rules

SHIPPED = sorted((CHECKOUT / "rules" / "packs").glob("*.toml"))
DECLARED = [rule for file in SHIPPED for rule in tomllib.loads(file.read_text(encoding="utf-8"))["rules"]]
TEAM = blocks_in("reference/settings", "Pattern packs", "toml")[0]
KEY = "s" + "k-7fQ2mXv9LpR4tZc8NwB3hYd6"


def with_pack(pack):
    write("team/pack.toml", pack)
    write("tokcheck.toml", 'packs = ["team/pack.toml"]')


@pytest.mark.parametrize("file", SHIPPED, ids=lambda file: file.name)
def test_a_shipped_pack_passes_what_is_asked_of_a_teams(file):
    assert list(pack_rules(str(file), is_shipped=False))


@pytest.mark.parametrize("rule", DECLARED, ids=lambda rule: rule["id"])
def test_every_example_of_a_shipped_rule_holds_in_a_run(lint, rule):
    rows = [{"text": text} for text in (*rule["failing"], *rule["passing"])]
    found = lint(rows, "-m", INSTRUCT, "--select", rule["id"]).found
    assert found == [(rule["id"], row) for row in range(1, len(rule["failing"]) + 1)]


def test_the_documented_pack_runs_in_its_scope(lint, tokcheck):
    with_pack(TEAM)
    rows = [
        chat("Is Nightjar out?", "Yes."),
        chat("News?", "Nightjar is out."),
        chat("How?", "Run `Nightjar`."),
    ]
    result = lint(rows)
    assert (result.status, result.found) == (1, [("acme/code-name", 2)])
    assert lint(rows, "--ignore", "acme").found == []
    assert "acme/code-name" in tokcheck("rules").out
    assert "Use the product's public name." in tokcheck("rules", "acme/code-name").out


def test_an_anchored_pattern_holds_for_each_field(lint):
    pack = TEAM.replace(r"'\bNightjar\b'", "'^Nightjar'")
    with_pack(re.sub(r"failing = .*", 'failing = ["Nightjar is out."]', pack))
    rows = [chat("A?", "See Nightjar."), chat("B?", "Nightjar is out.")]
    assert lint(rows).found == [("acme/code-name", 2)]


def test_spawned_workers_know_a_teams_pack(tokcheck):
    with_pack(TEAM)
    rows = [chat(f"Item {n}?", f"Owl {n}. " + "x" * 2000) for n in range(1700)]
    write("data.jsonl", [*rows, chat("News?", "Nightjar is out.")])
    flags = "--select", "acme", "--jobs", 2, "--format", "json"
    done = in_process_of_its_own("lint", "data.jsonl", *flags, before=SPAWN)
    assert [each["row"] for each in json.loads(done.stdout)["findings"]] == [1701]


@pytest.mark.parametrize(
    ("old", "new", "named"),
    [
        ('severity = "error"', 'severity = "fatal"', "rules[0].severity"),
        ("skip-code", "skip-cod", "skip-cod"),
        ('roles = ["assistant"]', 'roles = ["bot"]', "rules[0].roles[0]"),
        (r"'\bNightjar\b'", "'(Nightjar'", "rules[0].patterns[0].regex"),
        (r"'\bNightjar\b'", "'(?<!a)Nightjar'", "rules[0].patterns[0].regex"),
        (r"'\bNightjar\b'", "'x*'", "rules[0].patterns[0].regex"),
        (r"'\bNightjar\b'", "'Swift'", "rules[0].failing[0]"),
        (r"'\bNightjar\b'", "'(?i)nightjar'", "rules[0].passing[0]"),
        ("acme/code-name", "CodeName", "rules[0].id"),
        ("acme/code-name", "text/mojibake", "text/mojibake"),
        ("hint =", "# hint =", "hint"),
        ("version = 1", "version = 2", "version"),
        ("version = 1", "version = ", "line 1"),
    ],
)
def test_a_faulty_pack_is_an_error_that_names_the_file_and_key(lint, old, new, named):
    assert old in TEAM
    with_pack(TEAM.replace(old, new))
    result = lint([{"text": "Owls."}])
    assert result.status == 2
    assert "pack.toml" in result.err
    assert named in result.err


def test_a_pack_that_is_not_there_is_an_error(lint):
    write("tokcheck.toml", 'packs = ["gone.toml"]')
    result = lint([{"text": "Owls."}])
    assert result.status == 2
    assert "gone.toml" in result.err


@pytest.mark.parametrize("report", ["text", "json"])
def test_no_rules_excerpt_shows_a_secret(tokcheck, report):
    write("data.jsonl", [{"text": f"My key is {KEY} and  it works."}])
    out = tokcheck("lint", "data.jsonl", "--format", report, "--max-findings", 0).out
    assert "content/secret" in out
    assert "whitespace/repeated" in out
    assert KEY[6:14] not in out
    assert KEY[-8:] not in out


def test_personal_data_is_looked_for_only_by_its_id(lint):
    rows = [{"text": "Write to orders@owl-supplies.net today."}]
    assert lint(rows, "--select", "content").found == []
    assert lint(rows, "--extend-select", "content/personal-data").found == [("content/personal-data", 1)]


def test_a_marker_is_foreign_only_to_a_model_that_lacks_it(lint):
    rows = [
        {"text": "Owls hunt."},
        {"text": "<|im_start|>user\nPing?<|im_end|>"},
        {"text": "[INST] Hi [/INST]"},
    ]
    only = "--select", "template/foreign-marker"
    assert [row for _, row in lint(rows, "-m", GPT2, *only).found] == [2, 3]
    assert [row for _, row in lint(rows, "-m", INSTRUCT, *only).found] == [3]
    mistral = "--chat-template", TRL_TEMPLATES / "mistral.jinja"
    assert [row for _, row in lint(rows, "-m", GPT2, *mistral, *only).found] == [2]


def test_a_secret_is_found_after_an_escaped_newline_in_a_call(lint):
    for arguments in ({"body": f"token:\n{KEY}"}, json.dumps({"body": f"token:\n{KEY}"})):
        result = lint([{"messages": [user("Send it."), assistant("", tool_calls=[call(arguments)])]}])
        assert result.found == [("content/secret", 1)]
        assert KEY[-8:] not in result.out


def test_the_assistants_role_covers_a_completion(lint):
    with_pack(TEAM)
    rows = [{"prompt": "Nightjar:", "completion": " soon"}, {"prompt": "Next:", "completion": " Nightjar"}]
    assert lint(rows).found == [("acme/code-name", 2)]
