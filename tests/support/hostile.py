"""Rows whose text, keys and file name try to act in a report."""

import json

from helpers import chat, write

# In two parts, so that no scanner takes this file for a leak.
SECRET = "sk-" + "7fQ2mXv9LpR4tZc8NwB3hYd6"
ATTACKS = [
    "<script>window.hacked=1</script>",
    "</pre><img src=//x.invalid onerror=hacked=1>",
    "[bold red]x[/] [/nope]",
    "\x1b[2J\x1b]0;x\x07\x9b1m",
    "\n::error::x\r::add-mask::y",
    "##[error]x ##vso[task.complete]",
    "\n```\n# H\n[a](//x.invalid) @all",
    "\0\x01\x0b\ufffe\uffff ]]> &x;",
    "\u2028\x85\u202e%0A,a=b",
]
NAME = "a,b::c <i>&%0A`\n::error::\x1b[1m.jsonl"


def write_hostile(name=NAME):
    """Each attack stands beside an error, so that it is in an excerpt, and once more as a key."""
    rows = [chat(f"Row {n}?", f"Yes <|im_end|>{attack} no.") for n, attack in enumerate(ATTACKS)]
    rows += [{attack: "x"} for attack in ATTACKS]
    rows.append(chat("Key?", f"It  is {SECRET}<|im_end|> so."))
    lines = [*map(json.dumps, rows), '{"text": "\\ud800 half"}', f'{{"broken {SECRET} <script>']
    return write(name, "\n".join(lines))


def leaks_secret(report):
    return any(SECRET[at : at + 8] in report for at in range(7, len(SECRET) - 7))
