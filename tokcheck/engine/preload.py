"""Choose the engine from the size of the input, before anything heavy is imported."""

import contextlib
from collections.abc import Sequence
from pathlib import Path

from tokcheck.core.settings.config import Configuration
from tokcheck.core.settings.declared import RunSettings
from tokcheck.model.loading.cache import cached_spec
from tokcheck.model.loading.preload import start_loading
from tokcheck.model.loading.spec import references

# Below this size, loading the fast engine takes longer than it saves.
_FAST_ENGINE_BYTES = 1 << 20


def wants_fast_engine(settings: RunSettings, content_bytes: int) -> bool:
    return settings.engine == "fast" or (settings.engine == "auto" and content_bytes > _FAST_ENGINE_BYTES)


def preload_model(paths: Sequence[str], configuration: Configuration) -> None:
    """Begin loading the fast engine, if the run will want it. The results are the same without this."""
    settings = configuration.settings_for(Path(paths[0]))
    if settings.run.is_on_ray:
        return
    with contextlib.suppress(OSError):  # The run itself reports a path that cannot be read.
        named = references(settings)
        size = sum(Path(path).stat().st_size for path in paths)
        if named and wants_fast_engine(settings.run, size) and (spec := cached_spec(named[1])):
            start_loading(spec.tokenizer)
