"""A credential of a known form reaches no dataset, no rejects file and no report."""

import base64
import json
import random
import string
from pathlib import Path

import pytest
from helpers import chat, read_lines, text_rows, write
from hypothesis import given
from hypothesis import strategies as st

from tokcheck.analysis.secrets import row_without_secrets


def noise(length, alphabet=string.ascii_letters + string.digits):
    return "".join(random.Random(length).choices(alphabet, k=length))


# They are put together here, so that no scanner finds one in this file.
KEYS = {
    "OpenAI": "sk-" + "proj-" + noise(120),
    "Anthropic": "sk-" + "ant-api03-" + noise(90),
    "AWS": "AK" + "IA7Q" + noise(14, string.ascii_uppercase + "234567"),
    "AWS secret": "aws_secret_access_key=" + noise(38) + "/7",
    "GitHub": "gh" + "p_" + noise(36),
    "Hugging Face": "h" + "f_" + noise(34, string.ascii_letters),
    "Google": "AI" + "za" + noise(35),
    "Groq": "gs" + "k_" + noise(52),
    "SendGrid": f"SG.{noise(22)}.{noise(43)}",
    "private, in code": '"-----BEGIN '
    + f'PRIVATE KEY-----\\n" +\n"{noise(65)}\\n" +\n"-----END PRIVATE KEY-----"',
    "private": "-----BEGIN " + f"PRIVATE KEY-----\n{noise(64)}\n{noise(63)}/\n-----END PRIVATE KEY-----",
    "address": f"postgres://app:{noise(21)}@db.internal/app",
}
KEY = KEYS["GitHub"]
GOOD = [chat(f"Ping {n}?", "Pong.") for n in range(3)]


def leaked(key, *texts):
    """The pieces of the key's random part that the files in `out`, or these texts, hold."""
    everything = b"".join(path.read_bytes() for path in Path("out").rglob("*") if path.is_file())
    everything += "".join(texts).encode()
    secret = max(key.replace("\n", " ").replace(":", " ").replace("=", " ").split(), key=len)[6:].partition(
        "@"
    )[0]
    return [piece for at in range(len(secret) - 7) if (piece := secret[at : at + 8]).encode() in everything]


@pytest.mark.parametrize("key", KEYS.values(), ids=KEYS)
@pytest.mark.parametrize("escaped", [False, True])
def test_a_key_is_an_error_and_its_row_is_rejected_masked(lint, prepare, key, escaped):
    rows = [*GOOD, chat("Key?", f"Use\n{key}\nfor it."), chat("Other?", "No.", meta={"log": f"sent {key}"})]
    data = "\n".join(json.dumps(row).replace("/", "\\/" if escaped else "/") for row in rows)
    findings = lint(data, "--select", "content").json["findings"]
    assert [(each["severity"], each["row"], each["field"]) for each in findings] == [
        ("error", 4, "messages[1].content"),
        ("error", 5, "meta.log"),
    ]
    dataset, rejects, report = prepare(data)
    assert (len(dataset), leaked(key, json.dumps(report))) == (3, [])
    assert json.loads(rejects[0]["raw"])["messages"][1]["content"].endswith("\nfor it.")


@pytest.mark.parametrize(
    ("name", "data"),
    [
        ("a.jsonl", b'{"text": "Owls."}\n{"text": "Use %s and so'),
        ("a.jsonl", b'{"text": "Owls."}\n{"text": "Use %s \xff"}'),
        ("a.jsonl", b'{"text": "Owls."}\n{"%s": 1}'),
        (
            "a.jsonl",
            b'{"text": "Owls."}\n{"text": "AK' + b"IA7Q2MXV9LPR4TZC8N,%.0s" + KEY[4:].encode() + b'"}',
        ),
        ("a.csv", b"text\nOwls.\nUse %s now.\n"),
    ],
)
def test_a_key_is_masked_whatever_the_row_was_rejected_for(prepare, name, data):
    _, (reject,), _ = prepare(data % KEY.encode(), name=name)
    assert leaked(KEY, base64.b64decode(reject.get("raw_base64", "")).decode(errors="replace")) == []


@pytest.mark.parametrize(
    "placeholder",
    [
        "AK" + "IAIOSFODNN7EXAMPLE",
        "AK" + "IA1234567890ABCDEF",
        "sk-" + "1234567890abcdef1234567890abcdef",
        "sk-" + "toggleable__label-arrow",
        "sk-" + "REPLACE_WITH_REAL_KEY_2024",
        "sk-" + "II-facial-treatment-essence-230ml",
        "sk-" + "INSERT-API-KEY-HERE-PLEASE",
        "gh" + "p_16C7e42F292c6912E7710c838347Ae178B4a",
        "gh" + "p_aBcDeFgHiJkLmNoPqRsTuVwXyZ0123456789",
        "h" + "f_" + "x" * 34,
        "AI" + "zaSyDaGmWKa4JsXZ-HjGw7ISLn_3namBGewQe",
        "xo" + "xb-1234-56789abcdefghijklmnop",
        "secretAccessKey: process.env.AWS_SECRET_ACCESS_KEY",
    ],
)
def test_a_placeholder_is_quiet(lint, placeholder):
    assert lint([chat("Key?", f"Use {placeholder} there.")], "--select", "content").found == []


def test_a_password_that_may_be_made_up_only_warns(lint):
    (finding,) = lint([chat("How?", "Open mongodb://admin:admin12345@localhost there.")]).json["findings"]
    assert (finding["rule"], finding["severity"]) == ("content/secret", "warning")


def test_a_tokenizer_learns_no_piece_of_a_key(tokcheck):
    write(
        "data.jsonl", text_rows([f"Use {KEY} there."] * 50 + [f"Owls hunt by night {n}." for n in range(50)])
    )
    assert tokcheck("vocab", "train", "data.jsonl", "--size", 400, "-o", "out").status == 0
    assert leaked(KEYS["GitHub"].replace("_", " ")) == []


def test_a_row_that_fix_removes_is_saved_masked(tokcheck):
    tokcheck("fix", write("data.jsonl", text_rows([f"Use {KEY} there."] * 2)), "--unsafe")
    assert KEY not in read_lines("data.jsonl.rejects.jsonl")[0]["raw"]


@given(st.text(), st.text(), st.sampled_from(list(KEYS.values())), st.booleans())
def test_a_masked_row_is_still_json_with_its_other_values(before, other, key, only_ascii):
    plain = json.dumps({"a": before, "b": other}, ensure_ascii=only_ascii).encode()
    assert row_without_secrets(plain) == plain
    raw = json.dumps({"a": f'{before} {key}"', "b": other}, ensure_ascii=only_ascii).encode()
    record = json.loads(row_without_secrets(raw))
    assert (key in record["a"], record["a"].startswith(before), record["b"]) == (False, True, other)
