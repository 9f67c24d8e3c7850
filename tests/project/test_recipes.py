"""The recipes of docs/how-to/gate.md, as they are written. The hook itself is in test_install.py."""

import json
import sys
from pathlib import Path

import junitparser
import pytest
import yaml
from helpers import INSTRUCT, blocks_in, chat, with_tokcheck_on_path, write

GOOD, HELD_OUT = [chat("Ping?", "Pong.")], [chat("Why?", "Because.")]


def shell(script, **environment):
    return with_tokcheck_on_path("sh", "-ec", script, environment=environment)


pytestmark = pytest.mark.slow


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    """With a config, and a training row that is also held out."""
    monkeypatch.chdir(tmp_path)
    write("train.jsonl", GOOD + HELD_OUT), write("test.jsonl", HELD_OUT)
    write("tokcheck.toml", f'model = "{INSTRUCT}"\npaths = ["train.jsonl"]\neval = ["test.jsonl"]')


def test_init_and_then_a_baseline():
    Path("tokcheck.toml").unlink()
    first = shell(blocks_in("how-to/gate", "Stop bad data before training", "sh")[0])
    assert (first.returncode, "dataset/leakage" in first.stdout) == (1, True)
    assert shell(blocks_in("how-to/gate", "Baselines", "sh")[0]).returncode == 0


def test_the_hook_that_init_prints_sees_leakage_when_only_the_held_out_file_changes(tokcheck, tmp_path):
    write("train.jsonl", GOOD)
    write(".pre-commit-config.yaml", "".join(tokcheck("init", "--overwrite").out.partition("repos:")[1:]))
    hook = f"git init -q; git add .; {sys.executable} -m pre_commit run --files test.jsonl"
    home = {"PRE_COMMIT_HOME": str(tmp_path / ".pre-commit")}
    assert "Passed" in shell(hook, **home).stdout
    write("test.jsonl", GOOD)
    done = shell(hook, **home)
    assert (done.returncode, "dataset/leakage" in done.stdout) == (1, True)


def test_github_actions():
    steps = yaml.safe_load(blocks_in("how-to/gate", "GitHub Actions", "yaml")[0])["jobs"]["tokcheck"]["steps"]
    scripts = [step["run"] for step in steps if step.get("run", "").startswith("tokcheck")]
    gate, reports = (shell(script, GITHUB_STEP_SUMMARY="summary") for script in scripts)
    assert (gate.returncode, reports.returncode) == (1, 0)
    assert gate.stdout.startswith("::error file=train.jsonl,line=2,title=dataset/leakage::")
    assert "`dataset/leakage`" in Path("summary").read_text()
    assert json.loads(Path(steps[-1]["with"]["sarif_file"]).read_text())["runs"][0]["results"]


def test_gitlab():
    job = yaml.safe_load(blocks_in("how-to/gate", "GitLab", "yaml")[0])["tokcheck"]
    reports = job["artifacts"]["reports"]
    assert shell("\n".join(job["script"])).returncode == 1
    assert "dataset/leakage" in {
        each["check_name"] for each in json.loads(Path(reports["codequality"]).read_text())
    }
    assert junitparser.JUnitXml.fromfile(reports["junit"]).failures == 1


def test_the_job_is_submitted_only_when_the_data_passes():
    config = {"model_name_or_path": INSTRUCT, "datasets": [{"path": "json", "data_files": "train.jsonl"}]}
    write("train.yaml", yaml.safe_dump(config))
    script = "sbatch() { touch submitted; }\n" + blocks_in("how-to/gate", "A shell or Slurm job", "sh")[0]
    assert (shell(script).returncode, Path("submitted").exists()) == (1, False)
    write("train.jsonl", GOOD)
    assert (shell(script).returncode, Path("submitted").exists()) == (0, True)
