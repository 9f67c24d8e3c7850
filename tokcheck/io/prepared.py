"""Read what a prepared folder's manifest tells a later run about its rows."""

import shlex
from dataclasses import dataclass
from pathlib import Path

from msgspec.structs import replace

from tokcheck.core.layout import MANIFEST
from tokcheck.core.settings.declared import MAPPING, FileSettings
from tokcheck.io.manifest import Fingerprints, ManifestError, changes_in, read_manifest

_TOKENIZER_SETTINGS = ("model", "revision", "tokenizer", "chat_template")


@dataclass(frozen=True)
class PreparedFolder:
    """This holds what is known of a source because `prepare` wrote it."""

    # What is no longer as it was written, each as a sentence.
    changes: tuple[str, ...]
    model: str | None = None
    fingerprints: Fingerprints | None = None
    target: str | None = None
    # None in a folder that does not record it, which is for sft, preference or kto.
    task: str | None = None
    # The values of MAPPING that its rows were built by, for each input.
    mappings: tuple[tuple[str | None, ...], ...] = ()
    reference: str | None = None
    classes: tuple[str, ...] = ()
    # --max-repeats wrote some of its rows more than once.
    has_repeats: bool = False
    # The rows that `prepare` tokenized still have their text. Any others came with their ids.
    keeps_text: bool = False
    # The settings that chose its tokenizer and template, with their values.
    tokenizer_settings: tuple[tuple[str, str], ...] = ()
    # A folder can hold several sources, and only the first speaks for it.
    is_first: bool = True

    @staticmethod
    def read(folder: Path) -> "PreparedFolder":
        try:
            manifest = read_manifest(folder)
        except ManifestError as error:
            return PreparedFolder((f"{MANIFEST} cannot be used: {error}",))
        settings = manifest.settings
        layers = (settings | each.settings for each in manifest.inputs)
        return PreparedFolder(
            changes=tuple(changes_in(folder, manifest)),
            model=manifest.model,
            fingerprints=manifest.fingerprints,
            target=settings.get("target"),
            task=settings.get("task"),
            mappings=tuple(tuple(layer.get(name) or None for name in MAPPING) for layer in layers),
            reference=settings.get("reference")
            or (settings.get("answer") if settings.get("task") == "rl" else None),
            classes=tuple(manifest.classes),
            has_repeats=manifest.ledger.repeats > 0,
            keeps_text=settings.get("columns") == "both"
            and settings.get("target") in ("trl", "transformers"),
            tokenizer_settings=tuple(
                (name, str(settings[name])) for name in _TOKENIZER_SETTINGS if settings.get(name)
            ),
        )

    @property
    def flags(self) -> str:
        """Write out the flags that chose its tokenizer and template."""
        return " ".join(
            f"--{name.replace('_', '-')} {shlex.quote(value)}" for name, value in self.tokenizer_settings
        )

    @property
    def patterns(self) -> tuple[str, ...]:
        """List the columns and patterns that the rows were mapped by."""
        return tuple(
            dict.fromkeys(each for mapping in self.mappings for each in mapping if isinstance(each, str))
        )

    def unmapped(self, settings: FileSettings) -> FileSettings:
        """Drop the mapping from the settings if these rows have been through it already."""
        is_done = tuple(getattr(settings, name) or None for name in MAPPING) in self.mappings
        settings = replace(settings, **dict.fromkeys(MAPPING)) if is_done else settings
        # Their labels have the usual name too. A reference has stayed where it was.
        return replace(settings, label=None, reference=settings.reference or self.reference)
