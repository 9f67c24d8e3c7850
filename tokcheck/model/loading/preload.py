"""Build the fast tokenizer on a thread, while this process is still importing everything else.

It is the longest step of start-up, and runs outside the GIL. This module must stay light to import.
"""

from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

from tokcheck.model.loading.spec import TokenizerSpec
from tokcheck.model.tokenizers.metaspace import for_fastokens

_started: dict[str, Future[Any]] = {}


def start_loading(spec: TokenizerSpec) -> None:
    if spec.backend and spec.backend not in _started:
        thread = ThreadPoolExecutor(1)
        _started[spec.backend] = thread.submit(_load, spec)
        thread.shutdown(wait=False)


def finish_loading() -> None:
    """Wait for the threads. Call this before a fork, or a child would wait for them for ever."""
    for future in _started.values():
        future.result()


def fast_tokenizer(spec: TokenizerSpec) -> Any | None:
    """Give the fastokens tokenizer, or None if fastokens refuses this one."""
    return _started[spec.backend].result() if spec.backend in _started else _load(spec)


def _load(spec: TokenizerSpec) -> Any | None:
    if spec.backend is None or spec.unigram or spec.is_wordwise or spec.split_special_tokens:
        return None
    try:
        import fastokens

        return fastokens.Tokenizer.from_json_str(for_fastokens(spec))
    except (ImportError, ValueError):
        return None
