import pytest
from helpers import GPT2, INSTRUCT, auto_tokenizer, in_process_of_its_own, write

FLAWED = [{"text": "It’s  so."}, {"text": "It’s  so."}]


def rules_of(result):
    return set(result.json["summary"]["by_rule"])


@pytest.mark.parametrize(
    ("flags", "expected"),
    [
        (["--select", "whitespace, dataset/duplicate"], {"whitespace/repeated", "dataset/duplicate"}),
        (["--ignore", "whitespace", "--ignore", "dataset"], {"punctuation/quotes"}),
        (["--select", "punctuation/quotes", "--ignore", "punctuation"], {"punctuation/quotes"}),
        (["--select", "punctuation", "--ignore", "punctuation/quotes"], set()),
    ],
)
def test_selection(lint, flags, expected):
    assert rules_of(lint(FLAWED, *flags)) == expected


def test_what_fails_the_run(lint):
    assert lint(FLAWED).status == 0
    assert lint(FLAWED, "--fail-on", "warning").status == 1
    assert lint("{", "--fail-on", "never").status == 0
    assert lint(FLAWED, "--fail-on-skip").status == 1
    assert lint(FLAWED, "--fail-on-skip", "-m", GPT2).status == 0


def test_flags_beat_variables_which_beat_the_config(lint, monkeypatch):
    write("tokcheck.toml", f'model = "{GPT2}"\nmax-length = 100')
    assert lint(FLAWED).json["model"]["max_length"] == 100
    monkeypatch.setenv("TOKCHECK_MAX_LENGTH", "200")
    assert lint(FLAWED).json["model"]["max_length"] == 200
    assert lint(FLAWED, "--max-length", 300).json["model"]["max_length"] == 300


def test_each_file_takes_the_nearest_config_and_its_overrides(tokcheck):
    overrides = '[[tool.tokcheck.overrides]]\npaths = ["long/*.jsonl"]\nmax_length = 512'
    write("pyproject.toml", f'[tool.tokcheck]\nmodel = "{GPT2}"\nmax-length = 64\n{overrides}')
    write("long/pyproject.toml", '[project]\nname = "unrelated"')
    write("chat/tokcheck.toml", 'model = "local"')
    auto_tokenizer(INSTRUCT).save_pretrained("chat/local")
    paths = [write(path, [{"text": path}]) for path in ("a.jsonl", "long/b.jsonl", "chat/deep/c.jsonl")]
    files = tokcheck("lint", *paths, "--format", "json").json["files"]
    assert [(each["model"]["name"], each["model"]["max_length"]) for each in files] == [
        (GPT2, 64),
        (GPT2, 512),
        ("chat/local", None),
    ]


@pytest.mark.parametrize(
    ("config", "message"),
    [
        ("max-lenght = 5", 'unknown key "max-lenght". Did you mean "max-length"?'),
        ('ignore = ["whitespace/repeted"]', 'Did you mean "whitespace/repeated"?'),
        ('ignore = ["duplicate"]', 'Did you mean "dataset/duplicate"?'),
        ("max-length = 0", "max-length cannot be 0: expected a whole number >= 1"),
        ('train-on = "user"', "choose from assistant, last, all"),
        ("trust-remote-code = true", "only accepted on the command line"),
        ('[[overrides]]\npaths = ["other"]\nmodle = "x"', 'Did you mean "model"?'),
        ('[[overrides]]\nmodel = "x"', "needs paths"),
        ("model = ", "not valid TOML"),
    ],
)
def test_a_faulty_config_is_named(lint, config, message):
    write("tokcheck.toml", config)
    result = lint(FLAWED)
    assert result.status == 2
    assert "tokcheck.toml" in result.err
    assert message in result.err


@pytest.mark.parametrize(
    "flags",
    [
        ["--epochs", 0],
        ["--epochs", "nan"],
        ["--jobs", 0],
        ["--select", "nope"],
        ["--target", "nope"],
        ["--ignore", "chat", "--select", "chat"],
        ["--nope"],
    ],
)
def test_a_faulty_flag_exits_with_2(lint, flags):
    result = lint(FLAWED, *flags)
    assert (result.status, result.out) == (2, "")
    assert flags[0].lstrip("-") in result.err


def test_a_rule_is_ignored_for_one_path_or_for_given_rows(tokcheck):
    rows = [{"text": f"It’s  number {n}."} for n in range(1, 7)]
    write("a.jsonl", rows)
    write("b.jsonl", [{"text": "It’s  another."}])
    for_rows = '[[overrides]]\npaths = ["a.jsonl"]\nrows = [1, "3-5"]\nignore = ["whitespace"]'
    for_path = '[[overrides]]\npaths = ["b.jsonl"]\nignore = ["whitespace/repeated"]'
    write("tokcheck.toml", f'ignore = ["punctuation"]\n{for_rows}\n{for_path}')
    result = tokcheck("lint", "a.jsonl", "b.jsonl", "--format", "json")
    assert result.found == [("whitespace/repeated", 2), ("whitespace/repeated", 6)]
    assert result.json["summary"]["by_rule"] == {"whitespace/repeated": 2}


def test_an_ignored_row_is_neither_fixed_nor_rejected_in_any_chunk(prepare):
    rows = [{"text": f"The owl  hunts in barn {n}.", "padding": "x" * 1000} for n in range(1, 1500)]
    write(
        "tokcheck.toml",
        '[[overrides]]\npaths = ["*"]\nrows = [1400, 1500]\nignore = ["whitespace", "dataset"]',
    )
    dataset, rejects, _ = prepare([*rows, rows[1399], rows[0]])
    assert [row["source_row"] for row in dataset if "  " in row["text"]] == [1400, 1500]
    assert [reject["source_row"] for reject in rejects] == [1501]


@pytest.mark.parametrize(
    "keys",
    [
        'rows = [0]\nignore = ["chat"]',
        'rows = ["5-2"]\nignore = ["chat"]',
        'rows = ["a"]\nignore = ["chat"]',
        "rows = [1]\nmax-length = 5",
    ],
)
def test_faulty_rows_are_named(lint, keys):
    write("tokcheck.toml", f'[[overrides]]\npaths = ["*"]\n{keys}')
    result = lint(FLAWED)
    assert result.status == 2
    assert "tokcheck.toml" in result.err
    assert "rows" in result.err


def test_ignores_add_up_and_a_selection_from_above_brings_a_rule_back(lint):
    write("tokcheck.toml", 'ignore = ["punctuation"]\n[[overrides]]\npaths = ["*"]\nignore = ["dataset"]')
    assert rules_of(lint(FLAWED, "--ignore", "vocab")) == {"whitespace/repeated"}
    assert rules_of(lint(FLAWED, "--select", "punctuation")) == {"punctuation/quotes"}


def test_a_config_may_come_through_a_pipe(tokcheck):
    data = write("a.jsonl", [{"text": "Owls."}])
    assert (
        in_process_of_its_own("lint", data, "--config", "/dev/stdin", input="fail-on-skip = true").returncode
        == 1
    )
