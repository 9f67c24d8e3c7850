"""Bytes become text by a byte-order mark, by --encoding, or as UTF-8, and never by a guess."""

import json
from pathlib import Path

import pytest
from helpers import GPT2, text_rows, write
from savers import content, dump

TEXTS = ["猫头鹰在夜里捕食。", "Совы охотятся ночью.", "Owls hunt at night.", "Café crème."]
LEGACY = [
    ("mac-roman", "It’s at the café."),
    ("cp1252", "It’s at the café."),
    ("latin-1", "Café crème."),
    ("cp1250", "Zażółć gęślą jaźń."),
    ("cp1251", TEXTS[1]),
    ("gb18030", TEXTS[0]),
    ("shift_jis", "フクロウは夜に狩りをする。"),
    ("cp437", "Café crème."),
]
WIDE = ["utf-16-le", "utf-16-be", "utf-32-le", "utf-32-be"]


@pytest.mark.parametrize(
    ("codec", "text"), [*LEGACY, ("iso2022_jp", "夜の狩り。"), *((c, TEXTS[0]) for c in WIDE)]
)
def test_a_named_encoding_is_read(prepare, codec, text):
    dataset, _, report = prepare(
        f"text\n{text}\n".encode(codec), "--encoding", codec, "--no-fix", name="a.csv"
    )
    assert list(dataset["text"]) == [text]
    assert report["summary"]["errors"] == 0


@pytest.mark.parametrize(("codec", "text"), LEGACY)
def test_a_code_page_is_never_guessed(lint, codec, text):
    (finding,) = lint(f"text\nOwls hunt.\n{text}\n".encode(codec), name="a.csv").json["findings"]
    assert (finding["rule"], finding["severity"], finding["row"]) == ("file/encoding", "error", 2)
    assert "--encoding" in finding["message"]


@pytest.mark.parametrize("name", ["klingon", "rot13", "idna"])
def test_a_name_that_is_no_encoding(lint, name):
    assert "is not an encoding" in lint("text\nOwls.\n", "--encoding", name, name="a.csv").err


@pytest.mark.parametrize("name", ["lines.jsonl", "array.json", "minified.json", "commas.csv", "tabs.tsv"])
def test_a_stray_byte_costs_only_its_row(prepare, name):
    data = content(name, text_rows(TEXTS)).replace(b"Owls ", b"Owls\xa0")
    dataset, (reject,), _ = prepare(data, "--no-fix", name=name)
    assert list(dataset["text"]) == [*TEXTS[:2], TEXTS[3]]
    assert "0xA0" in reject["reasons"][0]["message"]


@pytest.mark.parametrize(
    ("codec", "bad", "named"),
    [("cp1252", b"\x81", "0x81"), ("cp1253", b"\xd2\xaa", "0xD2"), ("utf-16-le", b"\0\xd8", "0x00 0xD8")],
)
def test_a_byte_that_the_named_encoding_lacks(lint, codec, bad, named):
    data = "Owls…\nBats ".encode(codec) + bad + " hunt.\nMoths.\n".encode(codec)
    report = lint(data, "--encoding", codec, name="a.txt").json
    (error,) = (each for each in report["findings"] if each["severity"] == "error")
    assert (error["row"], report["summary"]["rows"]) == (2, 3)
    assert named in error["message"]


def test_a_stray_byte_in_a_header_is_named_and_costs_no_row(lint, prepare):
    report = lint(b"question,answer\xa0\n" + "Кто?,Совы.\n".encode(), "--ignore", "target", name="a.csv").json
    (finding,) = report["findings"]
    assert (finding["rule"], finding["severity"], finding["row"]) == ("file/encoding", "error", None)
    assert "header has 0xA0" in finding["message"]
    assert (report["files"][0]["shape"], report["summary"]["rows"]) == ("question/answer", 1)
    assert prepare(Path("a.csv").read_bytes(), name="a.csv")[0][0]["messages"][1]["content"] == "Совы."


@pytest.mark.parametrize("codec", WIDE)
@pytest.mark.parametrize(
    ("name", "text"),
    [("a.jsonl", dump({"text": TEXTS[2]})), ("a.csv", "text\nOwls.\n"), ("a.txt", "\n".join(TEXTS[:2] * 3))],
)
def test_wide_text_with_no_mark_is_refused_with_the_flag(lint, codec, name, text):
    (finding,) = lint(text.encode(codec), name=name).json["findings"]
    assert (finding["rule"], "--encoding utf-16-le" in finding["hint"]) == ("file/unreadable", True)


@pytest.mark.parametrize("codec", ["utf-8-sig", "utf-16", "utf-32"])
def test_a_mark_overrules_the_named_encoding(prepare, codec):
    dataset, _, _ = prepare("\n".join(TEXTS).encode(codec), "--encoding", "cp1252", name="a.txt")
    assert list(dataset["text"]) == TEXTS


@pytest.mark.parametrize(("named", "codec"), [("mac-roman", "mac-roman"), ("utf-16", "utf-16")])
def test_a_config_may_keep_its_encoding_after_fix(fix, prepare, named, codec):
    write("tokcheck.toml", f'encoding = "{named}"')
    fixed, _ = fix(dump({"text": TEXTS[3]}).encode(codec))
    assert json.loads(fixed.decode("utf-8-sig")) == {"text": TEXTS[3]}
    dataset, _, report = prepare(fixed, "--no-fix")
    assert (list(dataset["text"]), report["findings"]) == ([TEXTS[3]], [])


@pytest.mark.parametrize(
    ("named", "text"), [("cp1252", TEXTS[3]), ("mac-roman", TEXTS[3]), ("utf-16", TEXTS[2])]
)
def test_utf8_is_not_garbled_by_a_named_encoding(tokcheck, lint, named, text):
    (finding,) = lint(text, "--encoding", named, name="a.txt").json["findings"]
    assert (finding["severity"], "valid UTF-8" in finding["message"]) == ("error", True)
    tokcheck("fix", "a.txt", "--encoding", named)
    assert Path("a.txt").read_bytes() == text.encode()


def test_ascii_needs_no_conversion(fix):
    fixed, report = fix(TEXTS[2], "--encoding", "cp1252", name="a.txt")
    assert (fixed, report["findings"]) == (TEXTS[2].encode(), [])


def test_fix_keeps_a_row_that_does_not_decode_as_it_is(fix):
    data = b'{"text": "Owls  hunt."}\n{"text": "Caf\x8e  au lait."}\n'
    assert fix(data, "--unsafe")[0] == data.replace(b"Owls  ", b"Owls ")


@pytest.mark.parametrize(
    ("data", "said"),
    [(b"owl\ncaf\x8e\n", "terms.txt:2 has 0x8E"), ("сова\n".encode("utf-16-le"), "NUL bytes")],
)
def test_a_glossary_that_is_not_utf8_is_refused(tokcheck, data, said):
    result = tokcheck("terms", write("a.txt", "Owls."), "-m", GPT2, "--terms", write("terms.txt", data))
    assert (result.status, said in result.err) == (2, True)
