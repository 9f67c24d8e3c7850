"""Find a model's files, whether in a folder, in the Hugging Face cache or on the Hub.

Only `find_snapshot` reads the cache's layout by hand, because every warm run calls it. Importing
huggingface_hub's `try_to_load_from_cache` takes 0.12 s, which would add 20% to the hook's 0.60 s.
"""

import contextlib
import json
import os
from pathlib import Path
from typing import Any

from tokcheck.model.loading.spec import Reference

_HUB_SECONDS = 5


def find_snapshot(reference: Reference) -> Path | None:
    """Find the downloaded files of a Hub model. Their folder is named after their commit."""
    environ = os.environ
    home = environ.get("HF_HOME") or Path(environ.get("XDG_CACHE_HOME") or "~/.cache", "huggingface")
    hub = environ.get("HF_HUB_CACHE") or environ.get("HUGGINGFACE_HUB_CACHE") or Path(home, "hub")
    repository = Path(os.path.expandvars(hub)).expanduser() / f"models--{reference.name.replace('/', '--')}"
    commit = reference.revision or "main"
    with contextlib.suppress(OSError, ValueError):  # A commit hash has no ref.
        commit = (repository / "refs" / commit).read_text(encoding="ascii").strip()
    snapshot = repository / "snapshots" / commit
    return snapshot if snapshot.is_dir() and not reference.is_local else None


def may_have_moved(reference: Reference, commit: str) -> bool:
    """Ask the Hub if the revision is now another commit. One that refuses or is down counts as a no."""
    if reference.revision == commit:
        return False
    from huggingface_hub import errors, get_hf_file_metadata, hf_hub_url

    url = hf_hub_url(reference.name, "config.json", revision=reference.revision)
    try:
        return bool(get_hf_file_metadata(url, timeout=_HUB_SECONDS).commit_hash != commit)
    except errors.HfHubHTTPError as error:
        # A missing file comes with the commit. What else is missing is for transformers to say.
        answer = error.response
        return bool(answer.status_code == 404 and answer.headers.get("X-Repo-Commit") != commit)
    except Exception:  # Which transport errors there are depends on the Hub client's version.
        return False


def read_json(reference: Reference, name: str, offline: bool = False) -> dict[str, Any]:
    """Read one of the model's JSON files. One that is missing, or offline was never fetched, is empty."""
    from huggingface_hub import errors, hf_hub_download

    file = Path(reference.name, name)
    if not reference.is_local:
        try:
            file = hf_hub_download(
                reference.name, name, revision=reference.revision, local_files_only=offline
            )
        except errors.EntryNotFoundError:
            return {}
    document: dict[str, Any] = json.loads(Path(file).read_bytes()) if Path(file).is_file() else {}
    return document
