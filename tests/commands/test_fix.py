"""`fix` changes the edits, and not one byte more."""

import codecs
import csv
import gzip
import json
import os
from pathlib import Path

import pytest
from helpers import (
    INSTRUCT,
    ROBERTA,
    TRL_TEMPLATES,
    assistant,
    auto_tokenizer,
    chat,
    read_lines,
    snapshot,
    user,
    write,
)
from savers import COMPRESSORS, SAVERS, content

from tokcheck.dataset.inplace import rewrite
from tokcheck.io.compression import detect_compression, unpacked_blocks

DIRTY = [chat("It’s  here ?", "Café…", id=1), chat("Ping?", "Pong.", id=2), chat("Go  on.", "Yes. ", id=3)]
CLEAN = [chat("It's here?", "Café...", id=1), chat("Ping?", "Pong.", id=2), chat("Go on.", "Yes.", id=3)]
TEXTUAL = [name for name in SAVERS if name.endswith((".json", ".jsonl", ".ndjson", ".csv", ".tsv"))]


@pytest.mark.parametrize("name", TEXTUAL)
def test_the_file_is_what_its_writer_would_have_made_of_the_fixed_rows(fix, name):
    assert fix(content(name, DIRTY), name=name)[0] == content(name, CLEAN)


@pytest.mark.parametrize("name", [name for name in TEXTUAL if not name.startswith(("keyed", "pandas"))])
@pytest.mark.parametrize("copies", [[0, 0, 1, 2], [0, 1, 2, 2], [0, 1, 0, 1, 2, 0, 1]])
def test_a_removed_row_leaves_no_trace(fix, name, copies):
    fixed, report = fix(content(name, [DIRTY[at] for at in copies]), "--unsafe", name=name)
    assert fixed.rstrip() == content(name, CLEAN).rstrip()
    assert report["fixes"]["rows_removed"] == len(read_lines(f"{name}.rejects.jsonl")) == len(copies) - 3


@pytest.mark.parametrize(
    ("name", "before", "after"),
    [
        (
            "a.json",
            '{"a": {"text": "A"}, "b": {"text": "A"}, "c": {"text": "C"}}',
            '{"a": {"text": "A"}, "c": {"text": "C"}}',
        ),
        (
            "a.json",
            '{"text": {"0": "A", "1": "B  b", "2": "A"}, "n": {"0": 1, "1": 2, "2": 3}}',
            '{"text": {"0": "A", "1": "B b"}, "n": {"0": 1, "1": 2}}',
        ),
        ("a.json", '["A  a", "A a"]', '["A a"]'),
        ("a.md", "One.\r\n\r\nOne.\r\n\r\n\r\nTwo.\r\n", "One.\r\n\r\nTwo.\r\n"),
        ("a.txt", "One.\nOne.\n\nTwo.", "One.\n\nTwo."),
    ],
)
def test_removal_from_other_layouts(fix, name, before, after):
    assert fix(before, "--unsafe", name=name)[0].decode() == after


@pytest.mark.parametrize(
    ("before", "after"),
    [
        (
            r'{ "z":1.10, "text" :"A \/\u00C9  \ud83e\udd89 it\u2019s.","a":[1E5,0.100000000000000001] }',
            r"""{ "z":1.10, "text" :"A \/\u00C9 \ud83e\udd89 it's.","a":[1E5,0.100000000000000001] }""",
        ),
        (r'{"text": "Her fianc\u00C3\u00A9 came."}', r'{"text": "Her fianc\u00E9 came."}'),
        ('{"text": "Her fiancÃ© said “so”."}', r'{"text": "Her fiancé said \"so\"."}'),
        (
            r'{"messages": "[{\"role\": \"human\", \"content\": \"A  b\"},\n '
            r'{\"role\": \"gpt\", \"content\": \"C\", \"n\": 1.50}]"}',
            '{"messages": [{"role": "user", "content": "A b"},'
            '{"role": "assistant", "content": "C", "n": 1.50}]}',
        ),
        (
            """{"messages":"[{'role': 'user', 'content': 'A  b'}, {'role': 'assistant', 'content': 'C'}]"}""",
            '{"messages":[{"role":"user","content":"A b"},{"role":"assistant","content":"C"}]}',
        ),
        (
            '{"conversations": [{"from": "human", "value": "A  b"}, {"from": "gpt", "value": "C"}]}',
            '{"conversations": [{"from": "human", "value": "A b"}, {"from": "gpt", "value": "C"}]}',
        ),
    ],
)
def test_a_changed_row_keeps_its_spelling(fix, before, after):
    assert fix(before)[0].decode() == after


def test_an_ignored_fix_is_not_made_on_the_way_to_another(fix):
    stored = {"messages": json.dumps(chat("It’s  so?", "Yes.")["messages"])}
    fixed, _ = fix([stored], "--ignore", "row/stringified,punctuation")
    assert json.loads(fixed) == {"messages": json.dumps(chat("It’s so?", "Yes.")["messages"])}


def test_recoded_arguments_keep_their_numbers(fix):
    call = r'{"type": "function", "function": {"name": "tide", "arguments": "{\"at\": 1.50}"}, "cost": 2.0e0}'
    row = f'{{"messages": [{json.dumps(user("Tide?"))}, {{"role": "assistant", "tool_calls": [{call}]}}]}}'
    fixed, _ = fix(row, "-m", INSTRUCT, "--chat-template", TRL_TEMPLATES / "qwen2_5.jinja")
    assert fixed.decode() == row.replace(r'"{\"at\": 1.50}"', '{"at": 1.50}')


def test_rows_that_cannot_be_read_stay_byte_for_byte(fix):
    others = [
        b"{",
        b"",
        b"  ",
        b'{"text": "a  b", "text": "c  d"}',
        b'{"text": "\xff  x"}',
        b'"a  b"',
        b"[" * 200,
    ]
    before = codecs.BOM_UTF8 + b"\r\n".join(
        [b'{"text": "\xc3\xa9  \xc3\xa9"}', *others, b' {"text": "c  d"} \n{"text": "e  f"}']
    )
    fixed, report = fix(before, "--unsafe")
    assert fixed == before.replace(b"\xa9  ", b"\xa9 ").replace(
        b' {"text": "c  d"} ', b' {"text": "c d"} '
    ).replace(b"e  f", b"e f")
    assert report["summary"]["errors"] == 5


@pytest.mark.parametrize(
    ("name", "before", "after"),
    [
        (
            "a.csv",
            'Title\r\n\r\nquestion,answer,n\r\n"Who ?",He said “no”.,"007"\r\n',
            'Title\r\n\r\nquestion,answer,n\r\n"Who?","He said ""no"".","007"\r\n',
        ),
        (
            "a.csv",
            'question,answer\r\nA?,"One.  Two.\r\nThree."\r\nB?,Yes，no\r\n',
            'question,answer\r\nA?,"One. Two.\r\nThree."\r\nB?,"Yes, no"\r\n',
        ),
        ("a.csv", "sep=;\rquestion;answer\rA  b?;1,5\rC?;D  e", "sep=;\rquestion;answer\rA b?;1,5\rC?;D e"),
        ("a.csv", 'question, answer\nA  b?, "C, d  e"\n', 'question, answer\nA b?, "C, d e"\n'),
        ("a.tsv", "question\tanswer\nSay “a”?\t“B” it is\n", 'question\tanswer\nSay "a"?\t“B” it is\n'),
        ("a.tsv", 'question\tanswer\n"A" or B?\tIt  is\n', 'question\tanswer\n"A" or B?\tIt is\n'),
        (
            "a.csv",
            "messages\n\"[{'role': 'user', 'content': 'It’s  so?'}\n"
            " {'role': 'assistant', 'content': 'Yes.'}]\"\n",
            "messages\n\"[{'role': 'user', 'content': \"\"It's so?\"\"}\n"
            " {'role': 'assistant', 'content': 'Yes.'}]\"\n",
        ),
        ("a.txt", "One  two. \r\n\r\n\r\nIt’s so.\nEnd", "One two.\r\n\r\n\r\nIt's so.\nEnd"),
        ("a.txt", "Code:\n```\nit’s  kept\n```\nIt’s not.\n", "Code:\n```\nit’s  kept\n```\nIt's not.\n"),
        (
            "a.txt",
            "def f(x):\n  if x:\n    return 1\n  return 2\n\nSo.\n  Stray.",
            "def f(x):\n  if x:\n    return 1\n  return 2\n\nSo.\nStray.",
        ),
        ("a.txt", "Name    Age\nAnn     3\n\nToo   wide.", "Name    Age\nAnn     3\n\nToo wide."),
        ("a.md", "$$\na\n\nb  c , d\n\n$$\n\nThe  end.", "$$\na\n\nb  c , d\n\n$$\n\nThe end."),
        ("a.txt", "One\u2028two  three\n\u200b\nFour\n", "One\u2028two three\n\u200b\nFour\n"),
        (
            "a.md",
            "- Item\r\n\r\n  More  of it.\r\n  And more.\n\nEnd .",
            "- Item\r\n\r\n  More of it.\r\n  And more.\n\nEnd.",
        ),
        (
            "a.json",
            '{"system": "Be  brief.", "data": [{"question": "A  b?", "answer": "C"}]}',
            '{"system": "Be  brief.", "data": [{"question": "A b?", "answer": "C"}]}',
        ),
        (
            "a.json",
            '{"columns": ["question", "answer"], "data": [["A?", "B  c"]]}',
            '{"columns": ["question", "answer"], "data": [["A?", "B c"]]}',
        ),
        (
            "a.json",
            '[\r {\r  "text": "A  b"\r },\r {"text": oops},\r {"text": "C  d"}\r]',
            '[\r {\r  "text": "A b"\r },\r {"text": oops},\r {"text": "C d"}\r]',
        ),
    ],
)
def test_tables_text_and_documents_keep_their_layout(fix, name, before, after):
    fixed, report = fix(before, name=name)
    assert (fixed.decode(), report["fixes"]["not_fixed"]) == (after, [])


FORMULAS = [
    " =1+1",
    "＝2+2",
    " @Ann said so.",
    "\u200b+44 is the code.",
    " \u200b-5 is cold.",
    "\u00a0\u200b ＠Ann said so.",
    "&#61;1+1 is two.",
    "\x1b=1+1 is two.",
    "\u200b\tOwls hunt.",
]


@pytest.mark.parametrize("flags", [(), ("--unsafe",)])
@pytest.mark.parametrize(("name", "delimiter"), [("a.csv", ","), ("a.tsv", "\t")])
def test_no_fix_makes_a_formula_of_a_cell(fix, name, delimiter, flags):
    cells = [*FORMULAS, "- It was  one before.", " Owls hunt."]
    lines = [f"question{delimiter}answer", *(f'Q{at}?{delimiter}"{cell}"' for at, cell in enumerate(cells))]
    fixed, report = fix("\n".join(lines), *flags, name=name)
    *formulas, kept, plain = (
        row[1] for row in csv.reader(fixed.decode().split("\n")[1:], delimiter=delimiter)
    )
    assert [cell for cell in formulas if cell[0] in "=+-@\t\r"] == []
    assert (len(formulas), kept, plain) == (len(FORMULAS), "- It was one before.", "Owls hunt.")
    assert {each["fix"] for each in report["findings"]} <= ({None} if flags else {None, "unsafe"})
    assert fix(fixed, *flags, name=name)[0] == fixed


def test_lint_promises_no_fix_that_would_make_a_formula(lint, fix):
    (finding,) = lint(
        "question,answer\nWho?, @Ann said so.\nWhy?,So.\n", "--select", "whitespace", name="a.csv"
    ).json["findings"]
    assert (finding["fix"], "formula" in finding["hint"]) == (None, True)
    assert json.loads(fix([{"text": " @Ann said so."}])[0]) == {"text": "@Ann said so."}


def test_removing_a_token_makes_no_formula_either(fix):
    data = 'text\n"<s>=1+1"\n"<s>Owls hunt."\n'
    fixed, _ = fix(data, "-m", ROBERTA, "--select", "token/doubled-special", name="a.csv")
    assert fixed.decode() == data.replace("<s>Owls", "Owls")


def test_a_whole_file_as_one_row(fix):
    fixed, _ = fix("One.\r\n\r\n\r\n\r\n\r\nTwo  three.\r\n", "--text-unit", "file", name="a.txt")
    assert fixed == b"One.\r\n\r\nTwo three.\r\n"


@pytest.mark.parametrize("suffix", COMPRESSORS)
def test_a_compressed_file_stays_so(fix, suffix):
    packed, name = COMPRESSORS[suffix](content("commas.csv", DIRTY)), f"data.csv.{suffix}"
    kind = detect_compression(fix(packed, name=name)[0], name)
    assert kind == detect_compression(packed, name)
    with Path(name).open("rb") as file:
        assert b"".join(unpacked_blocks(file, kind)) == content("commas.csv", CLEAN)


def test_a_cut_off_archive_is_left(fix):
    cut = gzip.compress(content("lines.jsonl", DIRTY))[:-6]
    fixed, report = fix(cut)
    assert (fixed, report["summary"]["by_rule"]["file/unreadable"]) == (cut, 1)
    assert "cut off" in report["fixes"]["not_fixed"][0]["reason"]


def test_encodings(fix):
    dirty, clean = (content("commas.csv", rows).decode() for rows in (DIRTY, CLEAN))
    assert fix(dirty.encode("utf-16"), name="a.csv")[0] == clean.encode("utf-8-sig")
    assert fix(content("lines.jsonl", CLEAN).decode().encode("utf-16"))[0] == content("lines.jsonl", CLEAN)
    assert fix(dirty.encode("utf-16"), "--ignore", "file/encoding", name="a.csv")[0] == clean.encode("utf-16")

    legacy = dirty.encode("cp1252")
    assert fix(legacy, "--encoding", "cp1252", "--ignore", "file/encoding", name="a.csv")[0] == clean.encode(
        "cp1252"
    )
    for data in (
        legacy,
        clean.encode("utf-8-sig"),
    ):  # The second run must not take the UTF-8 for the code page.
        fixed, report = fix(data, "--encoding", "cp1252", name="a.csv")
        assert (fixed, "file/encoding" in report["summary"]["by_rule"]) == (clean.encode("utf-8-sig"), False)

    damaged = dirty.replace("Ping", "\ud800").encode("utf-16", "surrogatepass")
    assert fix(damaged, name="a.csv")[0] == damaged


def test_permissions_and_links_stay_and_a_clean_file_is_not_touched(tokcheck):
    write("store/real.jsonl", DIRTY).chmod(0o640)
    Path("link.jsonl").symlink_to("store/real.jsonl")
    assert tokcheck("fix", "link.jsonl").status == 0
    assert (Path("link.jsonl").is_symlink(), read_lines("store/real.jsonl")) == (True, CLEAN)
    status = Path("store/real.jsonl").stat()
    assert status.st_mode & 0o777 == 0o640
    assert "Fixed     nothing" in tokcheck("fix", "link.jsonl").out
    assert Path("store/real.jsonl").stat().st_ino == status.st_ino
    assert sorted(map(str, snapshot())) == ["link.jsonl", "store", "store/real.jsonl"]


def test_a_read_only_file_is_refused(tokcheck, monkeypatch):
    write("data.jsonl", DIRTY)
    monkeypatch.setattr(os, "access", lambda path, mode: mode != os.W_OK)  # Root may write anything.
    assert "read-only" in tokcheck("fix", "data.jsonl").err
    assert (tokcheck("fix", "data.jsonl", "--diff").status, read_lines("data.jsonl")) == (0, DIRTY)


def test_diff_changes_nothing_and_reports_what_fix_then_does(tokcheck):
    secret = "sk-proj-" + "Ab3dE6gH9j" * 5
    rows = [chat("Hi\u00a0there \x1b[2J", "Yes.<|im_end|>"), *[chat(f"Use {secret}  now.", "Yes.")] * 2]
    flags = write("data.jsonl", rows), "-m", INSTRUCT, "--unsafe", "--ignore", "text/control-character"
    before = snapshot()
    shown = tokcheck("fix", *flags, "--diff")
    assert shown.out.splitlines()[:3] == [
        "data.jsonl:1 messages[0].content  whitespace/unusual-space",
        "  - Hi<U+00A0>there <U+001B>[2J",
        "  + Hi·there <U+001B>[2J",
    ]
    assert "**··now." in shown.out
    assert secret[-10:] not in shown.out
    planned = tokcheck("fix", *flags, "--diff", "--format", "json").json
    assert snapshot() == before

    done = tokcheck("fix", *flags, "--format", "json").json
    assert len(planned["fixes"]["edits"]) == sum(done["fixes"]["edits_by_rule"].values()) == 4
    assert planned | {"fixes": planned["fixes"] | {"applied": True, "edits": None}} == done


def test_the_report_is_that_of_linting_the_result(tokcheck, fix, lint):
    rows = [*DIRTY, chat("Hi", "Yo<|im_end|>"), chat("Why ?", "")]
    as_read = lint(rows, "-m", INSTRUCT).json["summary"]
    before = as_read["tokens"]
    fixed, report = fix(rows, "-m", INSTRUCT)
    fixes = report.pop("fixes")
    after = lint(fixed, "-m", INSTRUCT).json
    for count in ("tokens", "supervised_tokens"):
        assert (report["summary"].pop(count), fixes[count]) == (as_read[count], after["summary"].pop(count))
    for end in ("tokens_low", "tokens_high"):
        assert (report["summary"].pop(end), after["summary"].pop(end)) == (before, fixes["tokens"])
    assert report == after
    encoded = auto_tokenizer(INSTRUCT).apply_chat_template(
        [row["messages"] for row in read_lines("data.jsonl")]
    )
    assert fixes["tokens_saved"] == before - sum(map(len, encoded["input_ids"])) > 0
    assert tokcheck("fix", write("data.jsonl", rows), "-m", INSTRUCT).status == 1
    assert tokcheck("fix", write("data.jsonl", rows[:-1]), "-m", INSTRUCT).status == 0


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ({"messages": [user("A?"), assistant("B."), user("C?"), user("D?")]}, chat("A?", "B.")),
        (chat("A?", "B.", "<image>?", images=["a.png"]),) * 2,
        (
            {"text": "Owls\x00hunt\x01 at night.\n```\na\x0cb\n```"},
            {"text": "Owls hunt at night.\n```\na\x0cb\n```"},
        ),
        ({"text": "So $\frac{1}{2} \times \beta$."}, {"text": r"So $\frac{1}{2} \times \beta$."}),
        ({"text": "Owls &amp;amp; bats&nbsp;hunt &#0;."}, {"text": "Owls & bats hunt &#0;."}),
        ({"text": "Done \ud83d", "start": 2},) * 2,
        ({"text": "Done \ud83d  now \udc00"}, {"text": "Done now"}),
    ],
)
def test_unsafe_fixes(fix, before, after):
    assert fix(json.dumps(before))[0] == json.dumps(before).encode() or "now" in before["text"]
    assert fix(json.dumps(before), "--unsafe")[0].decode() == json.dumps(after)


def test_removed_rows_add_up_in_the_rejects_which_are_never_taken_for_data(tokcheck):
    write("held/test.jsonl", [{"question": "ping?"}])
    for row in (DIRTY[0], DIRTY[1]):
        write("d/data.jsonl", [CLEAN[0], row])
        assert tokcheck("fix", "d", "--unsafe", "--eval", "held").status == 0
    rejects = read_lines("d/data.jsonl.rejects.jsonl")
    assert [json.loads(each["raw"]) for each in rejects] == DIRTY[:2]
    assert [each["reasons"][0]["rule"] for each in rejects] == ["dataset/duplicate", "dataset/leakage"]
    assert read_lines("d/data.jsonl") == CLEAN[:1]


def test_other_sources_are_pointed_to_prepare(tokcheck):
    for name in ("table.parquet", "book.xlsx"):
        result = tokcheck("fix", write(f"d/{name}", content(name, DIRTY)))
        assert (result.status, "`tokcheck prepare`" in result.err) == (2, True)
    write("d/data.jsonl", DIRTY)
    assert "Not fixed d/book.xlsx, d/table.parquet: only JSON" in tokcheck("fix", "d").out
    assert read_lines("d/data.jsonl") == CLEAN


def test_a_draft_that_reads_back_wrong_does_not_land(fix, monkeypatch):
    write_draft = rewrite.write_draft

    def faulty(draft, *arguments):
        write_draft(draft, *arguments)
        draft.write_bytes(draft.read_bytes().replace(b'"id": 2', b'"id": 7'))

    monkeypatch.setattr(rewrite, "write_draft", faulty)
    fixed, report = fix(DIRTY)
    assert (fixed, report["fixes"]["files"]) == (content("lines.jsonl", DIRTY), [])
    assert "row 2 would be misread" in report["fixes"]["not_fixed"][0]["reason"]
    assert report["summary"]["by_rule"]["whitespace/repeated"] == 2


def test_a_file_that_changes_meanwhile_is_not_overwritten(tokcheck, monkeypatch):
    write_draft = rewrite.write_draft

    def overtaken(*arguments):
        write_draft(*arguments)
        write("data.jsonl", DIRTY * 2)

    monkeypatch.setattr(rewrite, "write_draft", overtaken)
    result = tokcheck("fix", write("data.jsonl", DIRTY))
    assert (result.status, "changed while" in result.err, read_lines("data.jsonl")) == (2, True, DIRTY * 2)


def test_tokens_that_a_row_gains_by_becoming_encodable_are_explained(tokcheck):
    data = write("a.jsonl", '{"text": "Owls \\ud83d hunt."}')
    assert "added, since 1 more row can be encoded" in tokcheck("fix", data, "--unsafe", "-m", INSTRUCT).out
