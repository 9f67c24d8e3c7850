"""Turn what the user named into sources: files, folders, globs, pipes, URLs and Hub datasets."""

import glob
import os
import re
import stat
import sys
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import islice
from pathlib import Path
from typing import BinaryIO, TypeVar

import msgspec

from tokcheck.core.errors import TokcheckError, nearest, os_cause
from tokcheck.core.keys import is_turn
from tokcheck.core.layout import MANIFEST, PROVENANCE, REJECTS, SERVING
from tokcheck.core.patterns import regex
from tokcheck.core.settings.declared import FileSettings
from tokcheck.core.wording import listed
from tokcheck.io.compression import BLOCK_BYTES, DamagedError, inner_suffix
from tokcheck.io.manifest import is_written_by_prepare
from tokcheck.io.own_files import is_own_output
from tokcheck.io.prepared import PreparedFolder
from tokcheck.io.readers.detect import DOWNLOAD_AGAIN, detect
from tokcheck.io.readers.json_document import JsonDocument
from tokcheck.io.readers.json_layout import find_parts, first_under
from tokcheck.io.readers.jsonl import JsonLines
from tokcheck.io.remote import is_url
from tokcheck.io.source import Reader, Recognizer, Source, Unreadable
from tokcheck.io.sources import folders
from tokcheck.io.sources.hub import hub_shards
from tokcheck.io.sources.sample import is_lone_object
from tokcheck.io.sources.split_names import split_name
from tokcheck.io.sources.unread import Unread, unread_files
from tokcheck.io.stamps import stamp
from tokcheck.io.stream import Stream, scratch_copy

STANDARD_INPUT = "<stdin>"

_WITH_SPLIT = regex(r"([^\[]+)\[(.+)\]")

Configured = tuple[Source, FileSettings]
Found = Iterator[Configured]
Part = TypeVar("Part")


@dataclass
class Inputs:
    """This opens a run's paths, each file once. `scratch` takes copies, and must outlive the run."""

    configured: Callable[[Path], FileSettings]
    recognize: Callable[[FileSettings], Recognizer]
    scratch: Path
    # The sources that a script has handed over, by the names that stand for them.
    in_memory: Mapping[str, list[Source]] = field(default_factory=dict)
    # The splits of a JSON file are one source, since `fix` writes the file as one.
    keeps_files_whole: bool = False
    # A text file that is found in a folder is one row. A trainer would take each of its lines for one.
    reads_documents: bool = True
    # Files, folders and sheets that were met and not read; then those of them that hold rows.
    passed_over: list[str] = field(default_factory=list)
    unread: list[Unread] = field(default_factory=list)
    # How often each file has been met.
    _met: Counter[str] = field(default_factory=Counter)
    _met_in_part: set[str] = field(default_factory=set)

    # For the path being opened: whether --split applies to it, and the split that it names itself.
    _takes_split: bool = True
    _own_split: str | None = None

    def settings_for(self, path: Path) -> FileSettings:
        settings = self.configured(path)
        split = self._own_split or (settings.split if self._takes_split else None)
        return settings if split == settings.split else msgspec.structs.replace(settings, split=split)

    def open(self, paths: Sequence[str], takes_split: bool = True) -> list[Configured]:
        """Open paths. One that cannot be read gives a source that says why, and stops no other."""
        self._takes_split = takes_split
        found: list[Configured] = []
        for given in paths:
            named = _WITH_SPLIT.fullmatch(given)
            is_split = named and not os.path.lexists(given) and (os.path.lexists(named[1]) or "://" in given)
            path, self._own_split = (named[1], named[2]) if named and is_split else (given, None)
            found += (
                (replace(source, named_by=given), own) for source, own in self._guarded(path, self._named)
            )
        return list(map(self._as_mapped, found))

    def still_unread(self) -> list[Unread]:
        """Give what was passed over and holds rows, unless another path has named it."""
        met = {each.path: each for each in self.unread}
        return [each for path, each in met.items() if os.path.realpath(path) not in self._met]

    def has_met(self, path: Path) -> bool:
        """Tell whether a file, or any part of it, has been opened."""
        real = os.path.realpath(path)
        return real in self._met or real in self._met_in_part

    def search(self, path: Path) -> list[Configured]:
        """Open a file or a saved dataset as if it had been met in a folder."""
        self._takes_split, self._own_split = False, None
        return list(map(self._as_mapped, self._unnamed([path])))

    def _as_mapped(self, configured: Configured) -> Configured:
        source, settings = configured
        # A column of splits may be a class too, and is needed by its names.
        columns = (*self.recognize(settings).mapped_columns, "split")
        return replace(source, reader=source.reader.for_mapped(columns)), settings

    def _guarded(self, path: str, open_path: Callable[[str], Found]) -> Found:
        try:
            yield from open_path(path)
        except OSError as error:
            message = f"Cannot read {path}: {os_cause(error)}{_similar_name(path, error)}"
            yield self._unreadable(path, Unreadable(message, "Check the path.", is_absent=True))
        except DamagedError as error:
            yield self._unreadable(path, Unreadable(f"The dataset cannot be read: {error}", DOWNLOAD_AGAIN))

    def _unreadable(self, path: str, problem: Unreadable) -> Configured:
        return Source(path, Stream(path, 0), problem), self.settings_for(Path(path))

    def _named(self, path: str) -> Found:
        if path in self.in_memory:
            settings, sources = self.settings_for(Path(path)), self.in_memory[path]
            splits = {source.split: source for source in sources if source.split}
            for source in _chosen(splits, settings, path, "split").values() if splits else sources:
                yield source, settings
        elif path.startswith("hf://"):
            yield from self._hub(path)
        elif path == "-":
            if sys.stdin is None or sys.stdin.isatty():
                raise TokcheckError("- stands for standard input, and nothing is piped in.")
            if self._is_new(path):
                yield from self._pipe(STANDARD_INPUT, sys.stdin.buffer)
        elif path.startswith("file://"):
            yield from self._named(path.removeprefix("file://"))
        elif is_url(path):
            yield from self._remote(path)
        elif not os.path.lexists(path) and glob.has_magic(path):
            matches = map(Path, sorted(glob.glob(path, recursive=True)))  # noqa: PTH207
            # `**` reaches into what tokcheck wrote, where a walk would have stopped.
            wanted = (each for each in matches if each.is_dir() or not (each.parent / MANIFEST).exists())
            yield from self._some_data(self._unnamed(wanted), "matches")
        elif Path(path).is_dir():
            yield from self._some_data(self._in_split(path, self._folder(path)), "is in this folder")
        elif self._is_new(path):
            if is_written_by_prepare(Path(path)):
                yield from self._prepared(path, Path(path).parent, self._file(path, path))
            elif stat.S_ISREG(Path(path).stat().st_mode):
                yield from self._file(path, path)
            else:
                with Path(path).open("rb") as pipe:
                    yield from self._pipe(path, pipe)

    def _remote(self, url: str) -> Found:
        from tokcheck.io.stores import files_at

        if (files := files_at(url)) != [url]:
            found = self._unnamed(files)
            yield from self._some_data(
                found if glob.has_magic(url) else self._in_split(url, found), "is there"
            )
        elif self._is_new(url):
            yield from self._file(url, url)

    def _in_split(self, folder: str, found: Found) -> Found:
        """Take the files that have the split's name in theirs or in their folder's, as `datasets` does."""
        split = self.settings_for(Path(folder, "data")).split
        sources = list(found)
        if split and not folders.is_saved_dataset(Path(folder)):
            word = re.compile(rf"(?<![a-z]){re.escape(split)}(?![a-z])", re.IGNORECASE)
            others = [each.path for each, _ in sources if not word.search(os.path.relpath(each.path, folder))]
            if sources and len(others) == len(sources):
                raise TokcheckError(
                    f'No file in {folder} has "{split}" in its name, so there is no such split.'
                )
            self.passed_over += others
            sources = [pair for pair in sources if pair[0].path not in others]
        yield from sources

    def _some_data(self, found: Found, where: str) -> Found:
        """Pass the sources on, and raise OSError for a folder or glob that has nothing to check."""
        met, sources = self._met.total(), list(found)
        yield from sources
        if not sources and self._met.total() == met:
            raise OSError(0, f"no data file {where}; to read files with other extensions, add --include GLOB")

    def _identity(self, path: str) -> str:
        return os.path.realpath(path) + (
            f"[{self._own_split}]" if self._own_split and not Path(path).is_dir() else ""
        )

    def _is_new(self, path: str) -> bool:
        """Note a file as met, and tell whether for the first time. Read twice, it would be all duplicates."""
        identity = self._identity(path)
        self._met[identity] += 1
        if self._own_split:
            self._met_in_part.add(os.path.realpath(path))
        return self._met[identity] == 1

    def _folder(self, path: str) -> Found:
        folder = Path(path)
        if root := folders.prepared_root(folder):
            yield from self._prepared(path, root, self._guarded(path, self._plain_folder))
        else:
            yield from self._plain_folder(path)

    def _prepared(self, path: str, root: Path, sources: Found) -> Found:
        """Attach the manifest in `root` to sources. `root` is the path or, for one split, its parent."""
        found = list(sources)  # First, so that a file is stamped before it is compared with the manifest.
        prepared = PreparedFolder.read(root)
        if not found and prepared.changes:
            found = [self._unreadable(path, Unreadable("The folder holds no dataset", "Prepare it again."))]
        for at, (source, settings) in enumerate(found):
            yield replace(source, prepared=replace(prepared, is_first=not at)), prepared.unmapped(settings)

    def _plain_folder(self, path: str) -> Found:
        folder = Path(path)
        if folders.is_saved_dataset(folder):
            yield from self._saved(path)
        elif folders.is_dataset_dict(folder):
            splits = {name: str(folder / name) for name in folders.list_splits(folder)}
            for name, each in _chosen(splits, self.settings_for(folder / "data"), path, "split").items():
                yield from self._guarded(each, partial(self._saved, split=name))
        else:
            own = (MANIFEST, REJECTS, PROVENANCE, *SERVING) if folders.prepared_root(folder) else ()
            yield from self._unnamed(each for each in folders.entries(folder) if each.name not in own)

    def _saved(self, path: str, split: str | None = None) -> Found:
        if self._is_new(path):
            yield _arrow(path, folders.list_shards(Path(path)), split), self.settings_for(Path(path, "data"))

    def _unnamed(self, paths: Iterable[Path | str]) -> Found:
        """Open the data among paths or URLs that were found in a folder or by a glob."""
        for name in map(str, paths):
            path = Path(name)
            is_loop = path.is_symlink() and path.parent.resolve().is_relative_to(path.resolve())
            is_special = path.exists() and not path.is_dir() and not path.is_file()
            if is_loop or is_special:
                self.passed_over.append(name)
            elif folders.may_be_data(path) or self._is_included(path):
                yield from self._guarded(name, self._folder if path.is_dir() else self._found_file)
            else:
                self.passed_over.append(name)
                self.unread += unread_files(name, self.settings_for, self.recognize, self.scratch)

    def _is_included(self, path: Path) -> bool:
        patterns = self.settings_for(path).include if path.is_file() else ()
        return folders.is_included(path, patterns) and path.stat().st_size > 0

    def _found_file(self, path: str) -> Found:
        if is_own_output(path):
            self.passed_over.append(path)
            return
        found = [] if self._identity(path) in self._met else list(self._file(path, path, is_found=True))
        if (
            inner_suffix(path) == ".json"
            and not self._is_included(Path(path))
            and any(is_lone_object(source, self.recognize(own)) for source, own in found)
        ):
            self.passed_over.append(path)  # Some program's config.
        elif self._is_new(path):
            yield from found

    def _file(self, path: str, file: str, is_found: bool = False) -> Found:
        settings = self.settings_for(Path(path))
        if is_found and self.reads_documents and not settings.text_unit and folders.is_document(Path(path)):
            settings = msgspec.structs.replace(settings, text_unit="file")
        stamps = (stamp(file),) if file == path else ()
        try:
            stream, readers = detect(file, path, settings, self.recognize(settings), self.scratch)
        except TokcheckError as error:
            raise TokcheckError(f"{path}: {error}.") from None
        if "" not in readers:
            readers = self._data_sheets(path, readers, settings)
        elif self._names_turns(stream, readers[""], settings):
            readers = {
                "": JsonDocument("objects", has_lines=False)
                if isinstance(readers[""], JsonDocument)
                else readers[""]
            }
            settings = (
                settings if settings.prompt else msgspec.structs.replace(settings, prompt=settings.split)
            )
        else:
            readers = json_parts(path, stream, readers[""], settings, self.keeps_files_whole)
        for name, reader in readers.items():
            if len(readers) == 1:
                yield Source(path, stream, reader, stamps=stamps), settings
            elif f"{os.path.realpath(path)}[{name}]" not in self._met:  # Or else --eval has named it.
                yield Source(f"{path}[{name}]", stream, reader, stamps=stamps, part=name), settings

    @staticmethod
    def _names_turns(stream: Stream, reader: Reader, settings: FileSettings) -> bool:
        """Tell whether --split names a key of a JSON object under which one conversation lies."""
        is_object = isinstance(reader, JsonLines) or (
            isinstance(reader, JsonDocument) and reader.layout != "array"
        )
        return bool(settings.split and is_object and is_turn(first_under(stream, settings.split)))

    def _data_sheets(self, path: str, sheets: dict[str, Reader], settings: FileSettings) -> dict[str, Reader]:
        from tokcheck.io.readers.excel import Sheet

        if settings.split and (len(sheets) > 1 or not split_name(settings.split)):
            return _chosen(sheets, settings, path, "sheet")
        tables = {name: sheet for name, sheet in sheets.items() if isinstance(sheet, Sheet)}
        known = [name for name, sheet in tables.items() if sheet.header.known and not sheet.is_hidden]
        wanted = known or list(sheets)[:1]
        for name in (name for name in sheets if name not in wanted):
            self.passed_over.append(f"{path}[{name}]")
            header = tables[name].header
            if header.known or len(header.names) > 1:  # Otherwise it is a page of notes.
                why = "it is hidden" if header.known else "its column names are not recognized"
                self.unread.append(Unread(f"{path}[{name}]", why, settings))
        return {name: sheets[name] for name in wanted}

    def _hub(self, address: str) -> Found:
        settings = self.settings_for(Path("dataset"))
        splits = hub_shards(address, settings, self.scratch) if self._is_new(address) else {}
        for name, shards in splits.items():
            yield _arrow(address if len(splits) == 1 else f"{address}[{name}]", shards, name), settings

    def _pipe(self, path: str, pipe: BinaryIO) -> Found:
        # A pipe can be read once, and the head of a file is read before the pass begins.
        return self._file(path, scratch_copy(iter(partial(pipe.read, BLOCK_BYTES), b""), self.scratch).file)


def json_parts(
    path: str, stream: Stream, reader: Reader, settings: FileSettings, keeps_whole: bool
) -> dict[str, Reader]:
    """Give the splits of a JSON document that are wanted, by name. Any other reader stays as it is."""
    parts = find_parts(reader, stream) if isinstance(reader, JsonDocument) else {}
    split = settings.split
    if isinstance(reader, JsonDocument) and reader.layout == "wrapped" and split and not parts:
        if first_under(stream, split) is not None:
            return {
                "": msgspec.structs.replace(reader, under=(), lists=(split,), ignored=frozenset(), columns=())
            }
        if not split_name(split) and split not in reader.lists:
            raise TokcheckError(
                f'{path} has no list "{split}": choose from {listed([*reader.lists, *reader.ignored])}.'
            )
    # Lists side by side can be read in one go, and objects cannot.
    can_stay_whole = len({each.under for each in parts.values()}) == 1 and not settings.split
    if not parts or (keeps_whole and can_stay_whole):
        return {"": reader}
    return {**_chosen(parts, settings, path, "split")}


def _similar_name(path: str, error: OSError) -> str:
    folder = Path(path).parent
    if not isinstance(error, FileNotFoundError) or not os.access(folder, os.R_OK) or not folder.is_dir():
        return ""
    match = nearest(Path(path).name, (each.name for each in islice(folder.iterdir(), 2000)), cutoff=0.85)
    return f", though there is {folder / match}" if match and match != Path(path).name else ""


def _arrow(path: str, shards: list[Path], split: str | None) -> Source:
    from tokcheck.io.readers.arrow import Arrow

    stamps = tuple(stamp(str(shard)) for shard in shards if shard.is_file())
    size = sum(shard.stat().st_size for shard in shards if shard.is_file())
    stream = Stream(str(shards[0]) if shards else path, size)
    return Source(path, stream, Arrow(tuple(map(str, shards))), split, stamps=stamps)


def _chosen(parts: dict[str, Part], settings: FileSettings, path: str, noun: str) -> dict[str, Part]:
    """Pick the parts that --split names, or all of them if it is not given."""
    if not settings.split:
        return parts
    if settings.split in parts:
        return {settings.split: parts[settings.split]}
    # In any letter case, and at any depth of a JSON file's keys.
    wanted = settings.split.casefold()
    if chosen := {name: parts[name] for name in parts if wanted in name.casefold().split(".")}:
        return chosen
    raise TokcheckError(f'{path} has no {noun} "{settings.split}": choose from {listed(parts)}.')
