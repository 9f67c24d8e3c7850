"""Set up the process that tokcheck runs in: its signals, memory, threads and libraries."""

import gc
import logging
import os
import signal
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

# On these a run cleans up and ends. Windows has no SIGHUP.
ENDING_SIGNALS = tuple(getattr(signal, name) for name in ("SIGTERM", "SIGHUP") if hasattr(signal, name))


def tune_memory() -> None:
    # A chunk makes many objects and no cycles, so frequent collections would find nothing.
    gc.set_threshold(100_000)
    # glibc sizes its heap's slack by the largest block freed so far. Without this it hands each chunk's
    # arrays back to the kernel and faults them in again, which costs 7% of a run.
    bytes(31 << 20)


def use_one_thread() -> None:
    os.environ.update(TOKENIZERS_PARALLELISM="false", RAYON_NUM_THREADS="1", FASTOKENS_BPE_THREADS="1")


def quieten_libraries() -> None:
    """Keep the Hugging Face libraries' advice out of the report. Call it before they are imported."""
    os.environ.setdefault("TRANSFORMERS_VERBOSITY", "critical")
    os.environ.setdefault("TRANSFORMERS_NO_ADVISORY_WARNINGS", "1")
    os.environ.setdefault("HF_HUB_VERBOSITY", "error")
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
    os.environ.setdefault("HF_UPDATE_DOWNLOAD_COUNTS", "0")
    if not os.isatty(2):
        os.environ.setdefault("HF_HUB_DISABLE_PROGRESS_BARS", "1")
        os.environ.setdefault("HF_DATASETS_DISABLE_PROGRESS_BARS", "1")


@contextmanager
def libraries_quiet() -> Iterator[None]:
    """Quieten them for one call of a script. The variables would silence its own later work too."""
    with ExitStack() as restore:
        restore.enter_context(warnings.catch_warnings(action="ignore"))
        restore.callback(logging.disable, logging.root.manager.disable)
        logging.disable(logging.CRITICAL)
        import datasets
        import huggingface_hub.utils

        for library in (datasets, huggingface_hub.utils):
            if not library.are_progress_bars_disabled():
                library.disable_progress_bars()
                restore.callback(library.enable_progress_bars)
        yield
