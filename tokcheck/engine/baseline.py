"""A baseline has the findings that a team has accepted, so that only new ones fail."""

import json
import os
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

import msgspec
from msgspec import Meta, Struct

from tokcheck.analysis.dedup.fingerprints import fingerprint
from tokcheck.core.errors import TokcheckError, os_cause
from tokcheck.core.finding import Finding
from tokcheck.core.rule import Rule
from tokcheck.core.settings.declared import RunSettings
from tokcheck.engine.findings import CRASH_HINT
from tokcheck.io.own_files import is_baseline
from tokcheck.io.writers.single import FileKind, check_replaceable

VERSION = 1
BASELINE = FileKind(is_baseline, "--write-baseline would replace {}, which is not a baseline.")

# A rule, a fingerprint and, for a finding about a whole file, its path from the baseline's folder.
Key = tuple[str, str, str]


class _Entry(Struct, omit_defaults=True):
    rule: str
    fingerprint: str
    path: str = ""
    count: Annotated[int, Meta(ge=1)] = 1


class _Versioned(Struct):
    tokcheck_baseline: bool
    version: int


class _Document(_Versioned):
    findings: list[_Entry]


@dataclass(frozen=True)
class Baseline:
    file: Path
    # None when it is being written, and so accepts all that it can.
    entries: Counter[Key] | None


@dataclass(frozen=True)
class Accepted:
    """This says what a baseline did in a run."""

    file: Path
    is_written: bool
    by_rule: Counter[str]
    # Its entries that the run did not meet.
    unmet: int
    # How many of the findings that it accepted are errors.
    errors: int


def open_baseline(settings: RunSettings, is_new: bool = False) -> Baseline | None:
    return (_new if is_new else _read)(Path(settings.baseline)) if settings.baseline else None


def _read(file: Path) -> Baseline:
    try:
        content = file.read_bytes().removeprefix(b"\xef\xbb\xbf")
        version = msgspec.json.decode(content, type=_Versioned).version
        if version != VERSION:
            raise TokcheckError(f"The baseline {file} has version {version}: upgrade tokcheck to read it.")
        document = msgspec.json.decode(content, type=_Document)
    except OSError as error:
        advice = f"Write it with `tokcheck lint --write-baseline {file}`."
        raise TokcheckError(f"Cannot read the baseline {file}: {os_cause(error)}. {advice}") from None
    except (msgspec.DecodeError, ValueError, RecursionError) as error:
        cause = str(error).replace("`", "")
        raise TokcheckError(
            f"{file} is not a baseline ({cause}): restore it, or write it again with --write-baseline."
        ) from None
    entries: Counter[Key] = Counter()
    for entry in document.findings:
        # The entries of a file that is gone follow it to its new name.
        path = entry.path if os.path.lexists(file.parent / entry.path.partition("[")[0]) else ""
        entries[entry.rule, entry.fingerprint, path] += entry.count
    return Baseline(file, entries)


def _new(file: Path) -> Baseline:
    """Begin a baseline, but not over a data file, which a mistyped flag would name."""
    check_replaceable(file, BASELINE)
    return Baseline(file, None)


class BaselineFilter:
    """The filter tells new findings from accepted ones. It counts, so it must see them in input order."""

    def __init__(self, baseline: Baseline, rules: Mapping[str, Rule[Any]]) -> None:
        self._baseline, self.file = baseline, baseline.file
        self._rules = rules
        self._met: Counter[Key] = Counter()
        self._accepted: Counter[str] = Counter()
        self._errors = 0

    def accepts_row(self, finding: Finding, shared_cause: str | None = None) -> bool:
        """Judge a row's finding. A cause in the model is accepted for all rows, unless it is an error."""
        if shared_cause is None or finding.severity == "error":
            return self._take(finding, "")
        return self._has(finding, [fingerprint(finding.rule, finding.severity, shared_cause)], is_one=True)

    def accepts_as(self, finding: Finding, identity: int) -> bool:
        """Judge a row's finding as if the row still had the identity that it had before an edit."""
        earlier = fingerprint(finding.rule, finding.severity, identity)
        return self._take(msgspec.structs.replace(finding, fingerprint=earlier), "")

    def accepts_pair(self, finding: Finding, partner: int) -> bool:
        """Judge a finding about two rows. Both are recorded, since their order decides which has it."""
        return self._has(finding, [finding.fingerprint, fingerprint(finding.rule, finding.severity, partner)])

    def accepts_general(self, finding: Finding) -> bool:
        """Judge a finding about the model, the job or the dataset as a whole."""
        return self._has(finding, [finding.fingerprint])

    def accepts_file(self, finding: Finding) -> bool:
        return self._take(finding, self._relative(finding.path or "")) or self._take(finding, "")

    def _take(self, finding: Finding, path: str) -> bool:
        """Use up an entry. It stands for one finding, so a second copy of a faulty row is new."""
        entries, key = self._baseline.entries, (finding.rule, finding.fingerprint, path)
        if self._always_counts(finding) or (entries is not None and self._met[key] >= entries[key]):
            return False
        self._met[key] += 1
        self._accepted[finding.rule] += 1
        self._errors += finding.severity == "error"
        return True

    def _has(self, finding: Finding, fingerprints: list[str], is_one: bool = False) -> bool:
        """Accept these however often they come. With `is_one`, a report would fold them into one finding."""
        entries, keys = self._baseline.entries, [(finding.rule, each, "") for each in fingerprints]
        if self._always_counts(finding) or (entries is not None and not all(key in entries for key in keys)):
            return False
        self._accepted[finding.rule] += not (is_one and keys[0] in self._met)
        self._errors += finding.severity == "error"
        for key in keys:
            self._met[key] = 1
        return True

    def _always_counts(self, finding: Finding) -> bool:
        """Tell a finding that says data was not checked. To accept it would accept whatever that holds."""
        return self._rules[finding.rule].essential or finding.hint == CRASH_HINT

    def accepted(self) -> Accepted:
        file, entries = self._baseline.file, self._baseline.entries
        unmet = (entries - self._met).total() if entries else 0
        return Accepted(file, entries is None, self._accepted, unmet, self._errors)

    def as_baseline(self) -> Baseline:
        """Give a baseline of what was met, for a run on another version of the same files."""
        entries: Counter[Key] = Counter()
        for (rule, mark, _), number in self._met.items():
            entries[rule, mark, ""] += number
        return Baseline(self.file, entries)

    def gone(self) -> Counter[str]:
        """Count, by rule, the entries that the run did not meet."""
        gone: Counter[str] = Counter()
        for (rule, _, _), number in ((self._baseline.entries or Counter()) - self._met).items():
            gone[rule] += number
        return gone

    def document(self) -> str:
        """Give a new baseline's text. Its entries are sorted, a line each, to keep diffs short."""
        entries = (msgspec.to_builtins(_Entry(*key, count)) for key, count in sorted(self._met.items()))
        lines = ",".join(f"\n    {json.dumps(entry)}" for entry in entries)
        return f'{{\n  "tokcheck_baseline": true,\n  "version": {VERSION},\n  "findings": [{lines}\n  ]\n}}\n'

    def _relative(self, path: str) -> str:
        is_local = "://" not in path and not path.startswith("<")
        return Path(os.path.relpath(path, self._baseline.file.parent)).as_posix() if is_local else path
