"""Copy files as they are at a commit of the repository that holds them."""

import os
import subprocess
from pathlib import Path
from typing import IO

from tokcheck.core.errors import TokcheckError


def copy_at(reference: str, path: Path, copy: Path) -> bool:
    """Copy a file or a folder, and tell whether the commit has it. Raises TokcheckError."""
    real = path.resolve()
    if not real.exists():
        raise TokcheckError(
            f"Cannot read {path}: --against needs a file or folder that exists, not a pattern. "
            "To see the rows of deleted files, name their folder."
        )
    folder, name = (real, ".") if real.is_dir() else (real.parent, real.name)
    failure = f"{reference} is not a commit in a git repository that holds {path}"
    commit = (
        _git(folder, failure, "rev-parse", "--verify", "--end-of-options", f"{reference}^{{commit}}")
        .decode()
        .strip()
    )
    listing = _git(folder, failure, "--literal-pathspecs", "ls-tree", "-r", "-z", commit, "--", name)
    # A link or a submodule has no content of its own there.
    files = [
        os.fsdecode(each.partition(b"\t")[2]) for each in listing.split(b"\0") if each.startswith(b"100")
    ]
    for file in files:
        target = copy / file if real.is_dir() else copy
        if ".." in Path(file).parts:
            raise TokcheckError(f"{reference} has a file outside its own tree: {file}.")
        target.parent.mkdir(parents=True, exist_ok=True)
        with target.open("wb") as opened:  # With its filters, so that Git LFS gives the data.
            _git(
                folder,
                f"git cannot read {file} at {reference}",
                "cat-file",
                "--filters",
                f"{commit}:./{file}",
                output=opened,
            )
    return bool(files)


def _git(folder: Path, failure: str, *arguments: str, output: IO[bytes] | int = subprocess.PIPE) -> bytes:
    # In a hook these point at the repository from its root, and not from the folder.
    environment = {
        key: value
        for key, value in os.environ.items()
        if key not in ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE")
    }
    try:
        done = subprocess.run(
            ["git", *arguments], cwd=folder, env=environment, stdout=output, stderr=subprocess.PIPE
        )
    except FileNotFoundError:
        raise TokcheckError("--against needs git, which is not installed.") from None
    if done.returncode:
        said = done.stderr.decode(errors="replace").strip().splitlines() or ["it failed"]
        raise TokcheckError(f"{failure} ({said[-1].removeprefix('fatal: ')}).")
    return done.stdout
