"""The docs: their examples, commands, output and links."""

import json
import re
import shlex
import shutil
import subprocess

import pytest
from helpers import (
    CHECKOUT,
    INSTRUCT,
    TRL_TEMPLATES,
    assistant,
    call,
    chat,
    manual_texts,
    user,
    write,
)
from savers import content, workbook

from tokcheck.core.settings.declared import OPTIONS
from tokcheck.tasks.catalogue import ROW_FORMATS

PAGES = {
    file.relative_to(CHECKOUT).as_posix(): file.read_text(encoding="utf-8")
    for pattern in ("*.md", "docs/**/*.md", "rules/*.md")
    for file in sorted(CHECKOUT.glob(pattern))
}


def examples_under(heading, page="docs/reference/input.md"):
    section = PAGES[page].partition(heading)[2].partition("\n#")[0]
    return re.findall(r"^\| ([^|]+) \| `([^|]+)` \|", section, re.MULTILINE)


@pytest.mark.parametrize(("shape", "row"), examples_under("## Shapes"))
def test_the_manuals_shapes(lint, shape, row):
    report = lint(row, "-m", INSTRUCT, "--ignore", "target,template/not-applied").json
    assert (report["files"][0]["shape"], report["findings"]) == (shape, [])


TASK_HEADINGS = {
    "Reinforcement learning": "rl",
    "Classification": "classification",
    "Tagging": "tagging",
    "Embeddings": "embedding",
}


@pytest.mark.parametrize("heading", TASK_HEADINGS)
def test_the_manuals_tasks(lint, heading):
    reports = [lint(row).json for _, row in examples_under(f"## {heading}", "docs/how-to/tasks.md")]
    assert {(each["summary"]["task"], each["summary"]["errors"]) for each in reports} == {
        (TASK_HEADINGS[heading], 0)
    }


def test_the_manual_has_every_shape():
    assert {shape.name for shape in ROW_FORMATS} <= {name for name, _ in examples_under("## Shapes")}


@pytest.mark.parametrize(("kind", "example"), examples_under("## Formats"))
def test_the_manuals_formats(lint, kind, example):
    name = {"Markdown": "a.md", "Plain text": "a.txt"}.get(kind, "a")
    report = lint(example.replace("⏎", "\n"), "--ignore", "target", name=name).json
    assert report["files"][0]["format"].replace("jsonl", "json").replace("text", name[2:]) in (
        kind.lower().replace("markdown", "md").replace("plain text", "txt")
    )
    assert report["findings"] == []


def blocks(page, language):
    return re.findall(rf"(?s)```{language}\n(.*?)```", PAGES[page])


def commands_in(page):
    """Of its shell blocks, with their variables filled in."""
    script = "".join(blocks(page, "sh")).replace("\\\n", "")
    for name, value in re.findall(r"(?m)^([A-Z]+)='?(.*?)'?$", script):
        script = script.replace(f"${name}", value)
    return [shlex.split(each, comments=True) for each in re.findall(r"(?m)^tokcheck (.*)", script)]


@pytest.fixture
def files_of_the_manual(tokcheck):
    texts = manual_texts()[:300]
    rows = [{"context": text, "question": f"Topic {n}?", "answer": "Python."} for n, text in enumerate(texts)]
    write("data.jsonl", rows), write("data.csv", content("commas.csv", rows[:20]))
    write(
        "sheet.xlsx",
        workbook(Sheet=[["Customer question", "Ideal answer"], *([each, "Yes."] for each in texts)]),
    )
    write("nli.tsv", "premise\thypothesis\tlabel\nOwls hunt.\tBirds hunt.\tyes\n")
    write("molecules.csv", "smiles,active\nCCO,0\n")
    write("logs.jsonl", [{"request": {"turns": [{"text": "Why?"}]}, "reply": {"text": "So."}}])
    calling = [user("Tide?"), assistant("", tool_calls=[call({"port": "Brest"})])]
    write("tools.jsonl", [{"messages": calling}])
    shutil.copytree(TRL_TEMPLATES, "templates/trl/chat_templates")
    shutil.copytree(CHECKOUT / "examples", "examples")
    write("train.jsonl", [chat("Ping?", "Pong.")]), write("new.jsonl", [chat("Why?", "So.")])
    job = {"model_name_or_path": INSTRUCT, "datasets": [{"path": "json", "data_files": "train.jsonl"}]}
    write("train.yaml", json.dumps(job))
    git = "git", "-c", "user.name=A", "-c", "user.email=a@example.com"
    for command in (("init", "-b", "main"), ("add", "data.jsonl"), ("commit", "-m", "Add data")):
        subprocess.run([*git, *command], check=True, capture_output=True)


# test_recipes.py runs those of the first, and test_ray.py the like of the second's.
@pytest.mark.parametrize(
    "page",
    [
        page
        for page in PAGES
        if commands_in(page) and page not in ("docs/how-to/gate.md", "docs/reference/performance.md")
    ],
)
@pytest.mark.usefixtures("files_of_the_manual")
@pytest.mark.slow
def test_the_commands_run_as_they_are_written(tokcheck, page):
    for command in commands_in(page):
        result = tokcheck(*command)
        # The example has errors on purpose, and a file that is not in a service's form is refused.
        fails = command[0] in ("lint", "fix") and ("examples/" in command[1] or "gpt-4.1-mini" in command)
        assert result.status == fails, (command, result.err)


@pytest.mark.parametrize(
    ("command", "shown"),
    [each.split("\n", 1) for page in PAGES for each in blocks(page, "console") if "examples/" in each],
    ids=lambda text: text[:30],
)
def test_the_output_is_what_is_printed(tokcheck, command, shown):
    shutil.copytree(CHECKOUT / "examples", "examples")
    printed = tokcheck(*shlex.split(command.removeprefix("$ tokcheck"))).out
    assert re.fullmatch("(?s:.*)".join(map(re.escape, shown.split("[...]\n"))), printed), printed


@pytest.mark.parametrize("page", PAGES)
def test_every_flag_of_a_command_exists(page):
    flags = json.loads((CHECKOUT / "tests/stored/interface.json").read_text())
    for command in commands_in(page):
        known = flags[" ".join(["tokcheck", *command[: 1 + (command[0] == "vocab")]])]
        assert {each for each in command if each.startswith("-")} <= set(known)


@pytest.mark.parametrize("page", PAGES)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!http)([\w./-]*)(?:#([\w-]+))?\)", PAGES[page]):
        target = (CHECKOUT / page).parent / path if path else CHECKOUT / page
        assert target.exists(), path
        headings = re.findall(r"(?m)^#+ (.*)", target.read_text(encoding="utf-8")) if anchor else []
        assert not anchor or anchor in [
            re.sub(r"[^\w -]", "", each).lower().replace(" ", "-") for each in headings
        ]


def test_the_readme_lists_every_page_and_the_settings_page_every_setting():
    assert {
        page for page in PAGES if page.startswith("docs/") and f"]({page})" not in PAGES["README.md"]
    } == set()
    assert [
        name
        for name in OPTIONS
        if not re.search(rf"`(--)?{name.replace('_', '-')}`", PAGES["docs/reference/settings.md"])
    ] == []
