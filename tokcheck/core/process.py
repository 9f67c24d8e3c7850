"""Set up a process that belongs to tokcheck: the command line, or a worker."""

import gc
import os
import signal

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
