"""What the whitespace and punctuation fixes change, and what they must never touch."""

import ast
import json
import random
import re
import sysconfig
from pathlib import Path

import pytest
from doubtful import CODE, KEPT, LANGUAGES, LAYOUTS, TIDIED
from helpers import REUSES_FIXTURES, assistant, call, chat, user
from hypothesis import given, settings
from hypothesis import strategies as st

ONLY = "--select", "whitespace,punctuation"
WITH_TEXT = "--select", "text,whitespace,punctuation"


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("  Hello  there ,  world . \n", "Hello there, world."),
        ("This  line  has   many  gaps.", "This line has many gaps."),
        ("One.\r\nTwo. \r\n\r\n\r\n\r\n\r\nThree.", "One.\nTwo.\n\nThree."),
        ("One.\n \n\n\nTwo.", "One.\n\nTwo."),
        ("Park.\u00a0 Then\u2009go\u3000on.\u2028Done", "Park. Then go on.\nDone"),
        ("It’s “fine”… well\u2011made，ＯＫ", 'It\'s "fine"... well-made, OK'),
        ("In 2020\u00a0we moved. It is the end , at last.", "In 2020 we moved. It is the end, at last."),
        ("Too  many  owls and “barn cats” .", 'Too many owls and "barn cats".'),
        ("Is it so ? It is!", "Is it so? It is!"),
        ("Run  `a  b`  now:\n```\nx  = “y” \n```\nDone .", "Run `a  b` now:\n```\nx  = “y” \n```\nDone."),
        ("It costs $5  or $6 , and $a  +  b$ is maths.", "It costs $5 or $6, and $a  +  b$ is maths."),
        ("First line.\n Second line.", "First line.\nSecond line."),
        ("<think>Two  steps.</think>Done  now.", "<think>Two steps.</think>Done now."),
    ],
)
def test_prose_is_tidied(prepare, before, after):
    dataset, _, _ = prepare([chat("Tell me.", before)])
    assert dataset[0]["messages"][1]["content"] == after


PROTECTED = [
    "```python\nx  =  “a” ,\r\n\n\n\n\ny = 1 \n```\n",
    "~~~\na  b\n~~~",
    "Unclosed:\n```\na  b ",
    "Example:\n\n    indented  code ,\n\n\n\n\n    more  code",
    "    return  x\n",
    'def f(a,  b):\n    """It’s…\n\nnot  indented ."""\n    return a \n\n\n\n\nx  =  1\n',
    "greeting = 'two  spaces'",
    "print(“hi” ,  2)",
    "for (int i = 0;  i < n ; i++) {\n  total  += i;\n}\n",
    "SELECT name ,  age FROM people WHERE note = 'it’s' ",
    "select name ,  age from people;",
    "diff --git a/x b/x\n@@ -1 +1 @@\n context  line \n\n-old ,\n+new .\n",
    '{"quote":  "she said “yes” ."}\n',
    '["a  b",  "…"]',
    "name:   Owl\nnote:   it’s  late\n",
    "<note>\n  <to>It’s  me .</to>\n</note>\n",
    "$$\na  +  b ,\n\n\n\n\nc\n$$",
    r"So \( a  + b , \) and \[ c  . \] hold.",
    "\\begin{align}\na  &= b ,\n\\end{align}",
    "See https://example.com/it’s…here",
    "| Bird  | Time  |\n|-------|-------|\n| Owl   | night |",
    "Item      Price\nTea        3.50\nBiscuits  12.00",
    "Owl\tnight  time",
    "A hard break  \nfollows.",
    "-   Item\n    - Nested\n  - Other\n 1. One",
    "git log  --oneline .",
    "find . -name  x",
    "Bonjour ! Comment allez-vous ? Voici\u00a0: «\u00a0oui\u00a0»\u202f; c’est l’été.",
    "Vraiment ?",
    "It is 10\u00a0km, or 10\u202f000\u00a0m, at 5\u00a0%.",
    "他说：“你好！”\u3000然后……（走了）",
    "Er sagte „gut“ und ‚nein‘.",
    "Он сказал «да, “конечно”».",
    "می\u200cخواهم \u200fبروم",
    "5′10″ tall – or so — at 10² m² in Hawai‘i.",
    "Use .NET or .5 ... and so on . . . to the end.",
    'Split "a  b" on spaces, and end with a ? mark.',
    "  1   4\n+ 2   5\n-------",
    "<｜User｜>Hello",
    "Steps:\n1. git init\n2. git add .\n3. git commit -m init",
    "ruff check .",
    "npx eslint . --fix",
    "Run git add . and then commit.",
    "Then run pip install -e .",
    "compose f g = f . g",
    "The wildcard is . and the optional marker is ? in most engines.",
    "X . O\n. X .\nO . X",
    "Replace ’ with ' in the text.",
    "Remarque\u00a0: voir page 3.",
    '(defn f [x]\n  (str x  "…"))',
    "echo “hello”  world",
    "id,name\n1,“Bob”\n2,O’Neil",
    "GET / HTTP/1.1\r\nHost: example.com\r\n\r\n",
    "0  5  *  *  *  /usr/bin/backup",
    "Item  Qty\nApple  3\nFig  12",
    "The grid is 0  0 1  0.",
    "Family is ‘ohana in Hawai‘i.",
    "So $a \neq b$ holds.",
    "title: 'Ann’s book'",
    "Output: ['Ann’s book', 'Bob’s pen']",
    "Match [“”‘’] and replace them.",
    "O‘zbekiston tog‘ va bog‘ yurti",
    "COPY requirements.txt .",
    "In the terminal, type code .",
    "10 20 SWAP .",
    "name\tage\tcity\nAnn\t3\t\nBob\t\t\nCy\t\t",
    "Full Name,Note\nAnn Lee,red，green\nBob Ray,“blue”",
    "about: |\n  It’s  one.\n\n  It’s  two.",
    '[1.5, "x\u00a0y", "wait…"]',
    'Call [{"note": "it’s…", "arguments": {"q": "a"}}]',
    ".... ..   -.-- --- ..-",
    "JOHN      SMITH     NY",
    "whistles          far          and wee",
    "d41d8cd98f00b204e9800998ecf8427e  empty.txt",
    "DESCRIPTION:This is a lo\n ng description",
]


@pytest.mark.parametrize("text", PROTECTED)
def test_protected_text_is_never_flagged(lint, text):
    assert lint([chat("Go", text), {"text": text}], *ONLY).found == []


PROSE = st.lists(
    st.sampled_from(["It’s  so ,", "Then… go .", "Owls\u00a0hunt", "We wait."]), min_size=1, max_size=3
)
# These mark themselves out, whatever stands around them.
BLOCKS = [
    text for text in PROTECTED if text.startswith(("```", "~~~", "$$", "\\begin", "| Bird", "See https"))
]


@settings(REUSES_FIXTURES, max_examples=40)
@given(st.lists(st.tuples(PROSE.map(" ".join), st.sampled_from(BLOCKS)), min_size=1, max_size=4))
def test_protected_text_among_prose_never_changes(fix, paragraphs):
    text = "\n\n".join(f"{prose}\n\n{block.strip()}" for prose, block in paragraphs)
    fixed = json.loads(fix([chat("Go", text)], "--unsafe")[0])["messages"][1]["content"]
    for _, block in paragraphs:
        assert fixed.count(block.strip()) == text.count(block.strip())
    assert "Owls\u00a0hunt" not in fixed


@pytest.mark.parametrize(
    "row",
    [
        {"prompt": "Colour: ", "completion": "  blue \n\n"},
        {"text": "A document.\n", "note": " not  trained "},
        {
            "messages": [
                user("Go"),
                assistant("", tool_calls=[call({"q": "a  b ,"})]),
                {"role": "tool", "content": " c  d "},
            ]
        },
        chat([{"type": "text", "text": "One "}, {"type": "text", "text": " two"}], "Yes."),
        chat("Translate to French: what a horror, is it not?", "Horrible !"),
        chat("What is the sign for?", "Attention\u00a0: danger\u00a0!"),
        {"prompt": "Complete:\n```haskell\nf = ", "completion": "Show  “a” , Length\n```"},
        chat('Convert to curly quotes: "hi"', "“hi”"),
        chat(
            "Proofread:\n\nThe dog ,  big , ran .", "Here it is: The dog, big, ran. I removed stray spaces."
        ),
        chat("Tidy: hello ,  world .", "Hello, world."),
        chat("Proofread this.\nteh  cat sat on teh mat .", "The cat sat on the mat."),
        chat(
            "Correct: " + "the  owl hunts quietly , under pale autumn moonlight . " * 9,
            "The owl hunts quietly, under pale autumn moonlight. " * 9,
        ),
    ],
)
def test_rows_whose_spacing_has_a_purpose(lint, row):
    assert lint([row], *ONLY).found == []


def test_an_answer_that_echoes_its_question_is_not_proofreading(prepare):
    dataset, _, _ = prepare([chat("What  is the capital of France ?", "The capital of France is Paris.")])
    assert dataset[0]["messages"][0]["content"] == "What is the capital of France?"


@pytest.mark.parametrize(
    "offsets", [{"answers": {"answer_start": [9]}}, {"answerStart": "9"}, {"ner": [[9, 13, "LOC"]]}]
)
def test_no_fix_moves_text_that_offsets_point_into(prepare, offsets):
    dataset, _, report = prepare([{"text": "It’s  in Oslo.", **offsets}], "--task", "sft")
    assert dataset[0]["text"] == "It’s  in Oslo."
    assert [each["fix"] for each in report["findings"]] == ["unsafe", None]
    assert (
        prepare([{"text": "It’s  in Oslo.", **offsets}], "--task", "sft", "--unsafe")[0][0]["text"]
        == "It's  in Oslo."
    )


def test_an_answer_goes_on_matching_its_choices(fix):
    row = {"question": "Which ?", "choices": ["It’s A", "B"], "answer": "It’s A"}
    fixed, report = fix([row], *ONLY)
    assert json.loads(fixed) == row | {"question": "Which?"}
    assert "one of the row's choices" in report["findings"][0]["hint"]


def test_ignoring_punctuation_keeps_typography(prepare):
    assert prepare([{"text": "It’s  fine…"}], "--ignore", "punctuation")[0][0]["text"] == "It’s fine…"


@pytest.mark.parametrize(("flags", "least"), [((), 200), (("--unsafe",), 1000)])
def test_fixing_twice_equals_fixing_once_and_keeps_every_word(prepare, flags, least):
    pieces = [
        *'The owl is a et 5 km ’ “ ” … ， . , ? ` ``` $ " | - ( ) 你'.split(),
        *" " * 9,
        *"\n\n\n\r\t\u00a0\u2028\u3000",
    ]
    generator = random.Random(0)
    texts = [f"{''.join(generator.choices(pieces, k=generator.randint(1, 30)))}" for _ in range(3000)]
    once, _, _ = prepare([{"text": text} for text in texts], *ONLY, *flags)
    assert sum(map(str.__ne__, texts, once["text"])) > least
    for before, after in zip(texts, once["text"], strict=True):
        assert re.findall(r"\w+", before) == re.findall(r"\w+", after)
    twice, _, report = prepare([{"text": text} for text in once["text"]], *ONLY, *flags)
    assert {each["fix"] for each in report["findings"]} <= (set() if flags else {"unsafe"})
    assert list(twice["text"]) == list(once["text"])


def parse_rows(data):
    return [json.loads(line) for line in data.split(b"\n") if line]


def test_safe_fixes_leave_all_that_is_not_clearly_prose(fix):
    fixed, report = fix(KEPT, *WITH_TEXT)
    assert parse_rows(fixed) == KEPT
    assert {each["fix"] for each in report["findings"]} == {"unsafe", None}
    assert report["summary"]["errors"] == 0
    # Only what is damage wherever it stands is more than an info.
    loud = {each["rule"] for each in report["findings"] if each["severity"] != "info"}
    assert loud == {"text/invisible-character", "text/mojibake"}


def test_prepare_leaves_it_too(prepare):
    texts = [row["text"] for row in KEPT if list(row) == ["text"]]
    assert list(prepare([{"text": text} for text in texts], *WITH_TEXT)[0]["text"]) == texts


def test_ordinary_prose_of_any_script_is_still_tidied(fix):
    for make_row in (lambda text: {"text": text}, lambda text: chat("Tell me.", text)):
        fixed, report = fix([make_row(before) for before, _ in TIDIED], *WITH_TEXT)
        assert (parse_rows(fixed), report["findings"]) == ([make_row(after) for _, after in TIDIED], [])


def test_a_doubtful_fix_is_reported_as_unsafe_and_made_when_asked(tokcheck, lint, fix):
    rows = [{"text": "Owls  hunt."}, {"text": "the film is slow , but never dull ."}]
    assert [each["fix"] for each in lint(rows).json["findings"]] == ["safe", "unsafe"]
    report = tokcheck("lint", "data.jsonl", "--max-findings", 2).out
    assert "blank lines. `tokcheck fix data.jsonl` fixes this." in report
    assert "may be deliberate. `tokcheck fix --unsafe data.jsonl` fixes this." in " ".join(report.split())
    assert parse_rows(fix(rows)[0]) == [{"text": "Owls hunt."}, rows[1]]
    assert parse_rows(fix(rows, "--unsafe")[0])[1] == {"text": "the film is slow, but never dull."}


def test_the_report_does_not_promise_a_safe_fix_for_findings_that_it_leaves_out(tokcheck, lint):
    lint([*({"text": f"Owl {n}  hunts."} for n in range(4)), {"text": "Mon  Tue  Wed"}])
    assert "fixes this where that is safe." in " ".join(
        tokcheck("lint", "data.jsonl", "--select", "whitespace").out.split()
    )


def test_the_prose_of_a_field_is_fixed_and_its_verse_is_left(fix):
    prose = (
        "She read it to us on the last night of the trip, when the boat lay still in the bay.  We listened."
    )
    text = f"{prose}\n\nso much hangs on the    rain\nand the lamp"
    fixed, report = fix([{"text": text}])
    assert parse_rows(fixed) == [{"text": text.replace(".  ", ". ")}]
    assert [each["fix"] for each in report["findings"]] == ["unsafe"]


def test_a_copy_changes_with_its_source(fix):
    asked = "They say that Ann’s owl hunts in the old barn at the end of the lane. Which bird hunts?"
    assert parse_rows(fix([chat(asked, "Ann’s owl")])[0]) == [chat(asked.replace("’", "'"), "Ann's owl")]


def test_a_mention_in_a_long_text_holds_only_the_text_near_it(fix):
    filler = "The boats came in at dusk, and the gulls followed them.\n\n" * 90
    parts = ["It is  late.", "Typists put two spaces here.  Like so.", "It is  dark."]
    fixed, _ = fix([{"text": f"\n\n{filler}".join(parts)}], *ONLY)
    assert parse_rows(fixed) == [{"text": f"\n\n{filler}".join(["It is late.", parts[1], "It is dark."])}]


@pytest.mark.parametrize("text", [CODE[0], CODE[1], LAYOUTS[0], LANGUAGES[0]])
def test_what_is_plainly_not_english_prose_gets_no_finding(lint, text):
    assert lint([{"text": text}], *WITH_TEXT).found == []


def test_unfenced_python_keeps_its_syntax_tree(prepare):
    sources = []
    for file in sorted(Path(sysconfig.get_path("stdlib")).glob("[a-h]*.py")):
        text = file.read_text(encoding="utf-8")
        lines = text.split("\n")
        sources += [
            text,
            *("\n".join(lines[node.lineno - 1 : node.end_lineno]) for node in ast.parse(text).body[1:]),
        ]
    dataset, _, _ = prepare([chat("Show the code.", source) for source in sources], *ONLY)
    assert len(sources) > 1000
    for source, messages in zip(sources, dataset["messages"], strict=True):
        fixed = messages[1]["content"]
        assert fixed == source or ast.dump(ast.parse(fixed)) == ast.dump(ast.parse(source))
