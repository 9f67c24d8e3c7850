"""Tell whether a file or sheet that was passed over holds rows all the same."""

import mimetypes
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

from tokcheck.core.errors import TokcheckError
from tokcheck.core.patterns import regex
from tokcheck.core.settings.declared import FileSettings
from tokcheck.io.own_files import is_own_output
from tokcheck.io.readers.detect import detect
from tokcheck.io.source import Recognizer, Source
from tokcheck.io.sources import folders
from tokcheck.io.sources.sample import first_rows

# A folder may hold thousands of these, and none is worth opening.
_NEVER_ROWS = regex("image/|audio/|video/|font/|.*python")
_NUMBERED = regex(r"[._-]\d+\Z")
_ROWS_LOOKED_AT = 20


class Unread(NamedTuple):
    """This names a file or sheet that holds rows and was not read."""

    path: str
    # The reason, as a clause.
    why: str
    settings: FileSettings


def unread_files(
    path: str,
    settings_for: Callable[[Path], FileSettings],
    recognize: Callable[[FileSettings], Recognizer],
    scratch: Path,
) -> Iterator[Unread]:
    """Yield the files that hold rows, of a file or folder that was passed over."""
    files, why = [path], "its name does not end in a data file's extension"
    if Path(path).is_dir():
        # The others that are passed over are a tool's, or were written by tokcheck.
        is_model = Path(path, "tokenizer_config.json").is_file()
        inside = filter(folders.may_be_data, folders.entries(Path(path))) if is_model else ()
        files, why = [str(each) for each in inside if each.is_file()], "it is in a model's folder"
    for file in files:
        if _NEVER_ROWS.match(mimetypes.guess_type(Path(file).name)[0] or ""):
            continue
        settings = settings_for(Path(file))
        try:
            has_rows = not is_own_output(file) and _holds_rows(file, settings, recognize(settings), scratch)
        except (OSError, TokcheckError):
            has_rows = is_numbered_data(file)  # Only its name can tell.
        if has_rows:
            yield Unread(file, why, settings)


def _holds_rows(file: str, settings: FileSettings, known: Recognizer, scratch: Path) -> bool:
    stream, readers = detect(file, file, settings, known, scratch)
    for reader in readers.values():
        records = [row.record or {} for row in first_rows(Source(file, stream, reader))[:_ROWS_LOOKED_AT]]
        if reader.format == "text":  # Any text would pass for rows, so its name must say that it is.
            return bool(records) and is_numbered_data(file)
        is_made_for_rows = reader.format in ("jsonl", "parquet", "arrow") and len(records) > 1
        if is_made_for_rows or any(map(known.is_example, records)):
            return True
    return False


def is_numbered_data(file: str) -> bool:
    """Tell a name such as corpus.txt.1 or part-00001."""
    name = Path(file).name
    bare = _NUMBERED.sub("", name)
    return bare != name and ("." not in bare or folders.may_be_data(Path(bare)))
