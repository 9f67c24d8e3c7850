"""`rejects` writes the rejected rows of each source in its own format, to be mended and prepared again."""

import base64
import os
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import count as counting
from itertools import groupby
from pathlib import Path
from typing import NamedTuple, TextIO

import msgspec
from msgspec import Struct

from tokcheck.core.errors import TokcheckError, os_cause
from tokcheck.core.layout import MANIFEST, REASONS, REASONS_TITLE, REJECTS
from tokcheck.core.row import Reason
from tokcheck.core.settings.declared import FileSettings, TextUnit
from tokcheck.core.settings.origins import ORIGINS, Origin, Origins
from tokcheck.core.wording import place_in_run
from tokcheck.io.chunks import TOO_LARGE
from tokcheck.io.forms import Form, form_of
from tokcheck.io.sources.inputs import Inputs
from tokcheck.io.sources.split_names import without_ending
from tokcheck.io.stamps import stamp
from tokcheck.io.writers.atomic import draft_in, replace_folder, seal, writing
from tokcheck.io.writers.records import NotInFormError, write_records
from tokcheck.tasks.recognizer import recognizer_for


class _Reject(Struct):
    source_path: str
    source_row: int
    line: int | None
    reasons: list[Reason]
    raw: str
    raw_base64: str | None = None
    partial: bool = False
    form: Form | None = None

    @property
    def is_whole(self) -> bool:
        """Tell whether all of the row is here, and none of it is in the dataset."""
        return not self.partial and not any(each.message == TOO_LARGE.message for each in self.reasons)

    @property
    def record(self) -> bytes:
        return base64.b64decode(self.raw_base64) if self.raw_base64 else self.raw.encode()


class RepairFile(NamedTuple):
    path: Path
    source: str
    rows: int
    text_unit: TextUnit | None


@dataclass
class Repairs:
    """This says what `rejects` wrote."""

    folder: Path
    files: list[RepairFile] = field(default_factory=list)
    by_rule: Counter[str] = field(default_factory=Counter)
    # Rows that were kept in part, or are too large to have been saved. Only their reasons are written.
    left_out: int = 0


def write_rejects(prepared: Path, output: Path) -> Repairs:
    """Write a new folder, unless no row was rejected. A folder that has files is never replaced."""
    source, repairs = _rejects_file(prepared), Repairs(output)
    if next(_read(source), None) is None:
        return repairs
    with writing(output):
        _require_empty(output)
        output.resolve().parent.mkdir(parents=True, exist_ok=True)
        with draft_in(output.resolve().parent) as draft:
            draft.mkdir()
            with (draft / REASONS).open("w", encoding="utf-8", errors="backslashreplace") as reasons:
                print(f"{REASONS_TITLE}. The row's place in the source file is in brackets.\n", file=reasons)
                for _, own in groupby(_read(source), lambda each: each.source_path):
                    _write_source(list(own), draft, reasons, repairs)
            (draft / ORIGINS).write_bytes(msgspec.json.encode(_origins(repairs)))
            seal(draft, [stamp(str(source))])
            replace_folder(draft, output.resolve(), lambda _: _require_empty(output))
    return repairs


def _origins(repairs: Repairs) -> Origins:
    """Record the sources, whose paths are from the folder in which `prepare` ran, as this does."""
    files = (each for each in repairs.files if "://" not in each.source and not each.source.startswith("<"))
    return Origins(
        1,
        {
            each.path.name: Origin(os.path.relpath(each.source, repairs.folder), each.text_unit)
            for each in files
        },
    )


def _rejects_file(prepared: Path) -> Path:
    if not prepared.is_dir():
        return prepared
    if not (prepared / REJECTS).exists():
        what = (
            "is missing its" if (prepared / MANIFEST).exists() else "was not written by `prepare`: it has no"
        )
        raise TokcheckError(f"{prepared} {what} {REJECTS}.")
    return prepared / REJECTS


def _require_empty(folder: Path) -> None:
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise TokcheckError(
            f"{folder} exists, and may hold your edits: give --output the name of a new folder."
        )


def _read(file: Path) -> Iterator[_Reject]:
    number = 0
    try:
        with file.open("rb") as lines:
            for number, line in enumerate(lines, 1):  # noqa: B007
                if line.strip():
                    yield msgspec.json.decode(line, type=_Reject)
    except OSError as error:
        raise TokcheckError(f"Cannot read {file}: {os_cause(error)}.") from None
    except (msgspec.DecodeError, UnicodeError) as error:
        raise TokcheckError(
            f"{file}:{number} is not a rejected row as tokcheck writes them ({error})."
        ) from None


def _write_source(rejects: list[_Reject], draft: Path, reasons: TextIO, repairs: Repairs) -> None:
    whole, path = [each for each in rejects if each.is_whole], rejects[0].source_path
    form = rejects[0].form or _form_today(path, draft.parent)
    for own in [[each] for each in whole] if not form.joint else [whole] * bool(whole):
        file = _free_file(draft, path, form.ending)
        try:
            places = list(write_records(file, form, (each.record for each in own)))
        except NotInFormError:
            file = _free_file(draft, path, Form().ending)
            places = list(write_records(file, Form(), (each.record for each in own)))
        repairs.files.append(RepairFile(repairs.folder / file.name, path, len(own), form.text_unit))
        for reject, place in zip(own, places, strict=True):
            reasons.writelines(_reason_lines(f"{file.name}:{place}", reject))
            repairs.by_rule.update({each.rule for each in reject.reasons})
    for reject in (each for each in rejects if not each.is_whole):
        reasons.writelines(_reason_lines("not written", reject))
        repairs.left_out += 1


def _form_today(path: str, scratch: Path) -> Form:
    """Learn the form from the source, for JSON Lines and for rejects that do not record theirs."""
    if path.endswith(".jsonl") or not Path(path).is_file():
        if re.search(r"(?i)\.[ct]sv(?:\.\w+)?\Z", path):
            raise TokcheckError(
                f"The rejects do not record the header of {path}: "
                "run this command from the folder where `prepare` was run, so that the file can be found."
            )
        return Form()
    (source, _), *_ = Inputs(lambda _: FileSettings(), recognizer_for, scratch, {}).open([path])
    return form_of(source)


def _free_file(folder: Path, source: str, ending: str) -> Path:
    """Name a file after its source and any sheet, so that a test split is still known as one."""
    file, _, part = source.removesuffix("]").partition("[")
    name = Path(file).name
    stem = (
        re.sub(r"[^\w.-]+", "-", f"{without_ending(name).removesuffix(ending)} {part}").strip(".-") or "rows"
    )
    names = (f"{number}-" * (number > 1) + stem[:200] + ending for number in counting(1))
    return next(folder / name for name in names if not (folder / name).exists())


def _reason_lines(place: str, reject: _Reject) -> Iterator[str]:
    origin = place_in_run(reject.source_path, reject.source_row, reject.line)
    for each in reject.reasons:
        text = f"{place}: {each.rule}: {f'{each.field}: ' * bool(each.field)}{each.message} ({origin})"
        yield "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text) + "\n"
