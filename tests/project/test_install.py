"""The package as users get it: a wheel, an install from git, and the pre-commit hook."""

import json
import os
import shutil
import subprocess
import sys

import pytest
from helpers import CHECKOUT, INSTRUCT, blocks_in, chat, read_lines, write

pytestmark = pytest.mark.slow

GIT = ["git", "-c", "user.name=Test", "-c", "user.email=test@example.com", "-c", "commit.gpgsign=false"]


def run(*command, cwd, check=True, **options):
    done = subprocess.run(list(map(str, command)), cwd=cwd, capture_output=True, text=True, **options)
    assert not check or done.returncode == 0, done.stdout + done.stderr
    return done


@pytest.fixture
def repository(tmp_path):
    """The working tree as a repository of its own, so that uncommitted changes are tested too."""
    copy = tmp_path / "repository"
    shutil.copytree(
        CHECKOUT, copy, ignore=shutil.ignore_patterns(".git", ".venv", "build", ".*_cache", "__pycache__")
    )
    for step in (["init"], ["add", "."], ["commit", "-m", "Snapshot"]):
        run(*GIT, *step, cwd=copy)
    return copy


def test_a_wheel_and_a_git_install_run_outside_the_checkout(repository, tmp_path):
    work = tmp_path / "work"
    write(work / "data.jsonl", [chat("Ping?", "Pong.")])
    run(sys.executable, "-m", "build", "--outdir", tmp_path / "dist", cwd=repository)
    run(sys.executable, "-m", "venv", tmp_path / "venv", cwd=work)
    pip, tokcheck = (tmp_path / "venv/bin" / name for name in ("pip", "tokcheck"))

    for number, source in enumerate([next((tmp_path / "dist").glob("*.whl")), f"git+{repository.as_uri()}"]):
        run(pip, "install", "--no-compile", source, cwd=work)
        environment = os.environ | {"TOKCHECK_CACHE_DIR": str(tmp_path / f"cache-{number}")}
        assert "Add --model" in run(tokcheck, "lint", "data.jsonl", cwd=work).stdout
        flags = "data.jsonl", "-m", INSTRUCT, "--format", "json"
        linted = run(tokcheck, "lint", *flags, "--max-length", 1024, cwd=work, env=environment)
        assert (json.loads(linted.stdout)["summary"]["tokens"], linted.stderr) == (38, "")
        assert "<style>" in run(tokcheck, "lint", "data.jsonl", "--format", "html", cwd=work).stdout
        assert "content/secret" in run(tokcheck, "rules", cwd=work).stdout
        run(tokcheck, "prepare", *flags, "-o", f"prepared-{number}", cwd=work, env=environment)
        assert (work / f"prepared-{number}/state.json").exists()
        run(pip, "uninstall", "--yes", "tokcheck", cwd=work)
    assert "torch" not in run(pip, "list", cwd=work).stdout


def test_pre_commit_passes_a_good_file_fixes_an_untidy_one_and_stops_a_bad_one(repository, tmp_path):
    project = tmp_path / "project"
    revision = run(*GIT, "rev-parse", "HEAD", cwd=repository).stdout.strip()
    hooks = [{"id": "tokcheck-fix"}, {"id": "tokcheck"}]
    config = {"repos": [{"repo": str(repository), "rev": revision, "hooks": hooks}]}
    write(project / ".pre-commit-config.yaml", json.dumps(config))
    write(project / "tokcheck.toml", f'model = "{INSTRUCT}"')
    write(project / "good.jsonl", [chat("Ping?", "Pong.")] * 2)
    write(project / "other.json", "not a dataset")
    environment = os.environ | {"PRE_COMMIT_HOME": str(tmp_path / "pre-commit"), "PIP_COMPILE": "false"}
    # Only what is imported is then compiled, and once.
    environment.pop("PYTHONDONTWRITEBYTECODE", None)
    run(*GIT, "init", cwd=project)

    def hook():
        run(*GIT, "add", ".", cwd=project)
        return run(sys.executable, "-m", "pre_commit", "run", cwd=project, check=False, env=environment)

    good = hook()
    assert good.returncode == 0, good.stdout
    assert "dataset/duplicate" in good.stdout  # A warning is named although the hook passes.
    said = [
        line
        for line in good.stdout.splitlines()
        if line and not line.startswith(("[INFO]", "- ", "tokcheck"))
    ]
    assert [line.partition(":")[0] for line in said] == ["Passed", "Passed"]

    untidy = write(project / "untidy.jsonl", [chat("Why  so ?", "So.")])
    rejects = write(project / "untidy.jsonl.rejects.jsonl", [{"raw": "a  b"}])
    assert "files were modified by this hook" in hook().stdout
    assert (read_lines(untidy), read_lines(rejects)) == ([chat("Why so?", "So.")], [{"raw": "a  b"}])
    assert hook().returncode == 0

    write(project / "bad.ndjson", [chat("Ping?", "It ends with <|im_end|>, always.")])
    bad = hook()
    assert bad.returncode == 1
    assert "bad.ndjson:1" in bad.stdout

    recipe = blocks_in("how-to/gate", "pre-commit", "yaml")[0].replace("<a commit>", f'"{revision}"')
    write(
        project / ".pre-commit-config.yaml",
        recipe.replace("<the URL or path of this repository>", str(repository)),
    )
    write(project / "tokcheck.toml", 'paths = ["good.jsonl"]\neval = ["test.jsonl"]')
    write(project / "test.jsonl", [chat("Ping?", "Pong.")])
    leaking = hook()
    assert (leaking.returncode, "dataset/leakage" in leaking.stdout) == (1, True)
