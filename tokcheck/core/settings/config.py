"""Layer a data file's settings: flags, then TOKCHECK_* variables, then the nearest config file."""

import copy
import fnmatch
import glob
import os
import re
import tomllib
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from decimal import Decimal
from itertools import chain, takewhile
from pathlib import Path
from typing import Any, NamedTuple

import msgspec

from tokcheck.core.errors import TokcheckError, UnknownRuleError, did_you_mean
from tokcheck.core.settings.declared import (
    OPTIONS,
    TYPES,
    FileSettings,
    RowIgnore,
    literal_choices,
    settings_from,
)
from tokcheck.core.settings.origins import origin_of

Values = dict[str, Any]

# Of the config file. A file without one has the first.
VERSION = 1


class Known(NamedTuple):
    """These are the names that higher layers declare."""

    # Raises on a name that neither a rule nor one of these packs has.
    check_rule: Callable[[str, tuple[str, ...]], None]
    formats: tuple[str, ...]


class Configuration:
    """A configuration holds the layers of settings for one run."""

    def __init__(
        self,
        flags: Mapping[str, Any],
        known: Known,
        config: Path | None = None,
        spelt: Callable[[str], str] = lambda name: f"--{name.replace('_', '-')}",
    ) -> None:
        """Take the flags and the variables. `spelt` gives a flag's name for an error."""
        self._known = known
        self._config = config
        self._tables: dict[Path, Values | None] = {}
        self._explicit: Values = {}
        self._of_trainer: Values = {}
        # The place whose settings each temporary copy has.
        self._originals: dict[Path, Path] = {}
        # The config that lists the run's paths holds for those that have none nearer.
        self._listing: list[Path] = []
        # Each rule name and where it was given. They wait, since a pack may be named later than its rules.
        self._names: list[tuple[str, str]] = []
        for name, option in OPTIONS.items():
            variable = f"TOKCHECK_{name.upper()}"
            if not option.only_in and (value := os.environ.get(variable)):
                self._explicit[name] = self._convert(name, value, variable)
        for name, value in flags.items():
            if value is not None:
                self._explicit[name] = self._convert(name, value, spelt(name))
        self._explicit_names = len(self._names)

    def settings_for(self, data: Path) -> FileSettings:
        data = absolute(data)
        for copy_of, original in self._originals.items():
            data = original / data.relative_to(copy_of) if data.is_relative_to(copy_of) else data
        if origin := origin_of(data):
            # These rows have other numbers than in their source, and are one split in UTF-8.
            own = self._settings_at(Path(re.sub(r"\[[^/]*\]\Z", "", origin.source)))
            return msgspec.structs.replace(
                own, text_unit=origin.text_unit, encoding=None, split=None, row_ignores=()
            )
        return self._settings_at(data)

    def _settings_at(self, data: Path) -> FileSettings:
        del self._names[self._explicit_names :]
        values = self._from_file(data) | self._of_trainer
        if self._explicit.get("model", values.get("model")) != values.get("model"):
            values.pop("revision", None)  # It pins the config's model, which is not the one in use.
        settings = settings_from(_layered(values, self._explicit))
        for name, origin in self._names:
            try:
                self._known.check_rule(name, settings.packs)
            except UnknownRuleError as error:
                raise TokcheckError(f"{origin}: {error}") from None
        return settings

    @property
    def explicit(self) -> Values:
        """Give the settings that a flag or a variable gives."""
        return dict(self._explicit)

    def for_trainer(self, values: Values) -> "Configuration":
        """Add a trainer's settings, which outrank the config file and yield to the flags."""
        layered = copy.copy(self)
        layered._of_trainer = values
        return layered

    def for_old_version(self, flags: Values, originals: dict[Path, Path]) -> "Configuration":
        """Add flags that outrank all others, and give copies of files the settings of their originals."""
        layered = copy.copy(self)
        own = {
            name: self._convert(name, each, f"--old-{name.replace('_', '-')}") for name, each in flags.items()
        }
        # These go with the new model, and not with another.
        unset = dict.fromkeys(("revision", "tokenizer") if "model" in own else ())
        layered._explicit = self._explicit | unset | own
        layered._originals = {absolute(each): absolute(original) for each, original in originals.items()}
        return layered

    def paths_or(self, named: list[str] | None) -> list[str]:
        """Give the named paths, or else those of the config nearest to the working directory."""
        if named:
            return named
        settings = self.settings_for(Path("data"))
        if paths := settings.paths or (settings.run.mix if isinstance(settings.run.mix, dict) else ()):
            self._listing = list(filter(None, [self.file_for(Path("data"))]))
            return list(paths)
        raise TokcheckError(
            "Name the data to read, such as data.jsonl. "
            "Or list it under `paths` in tokcheck.toml, which `tokcheck init` writes."
        )

    @property
    def lists_the_paths(self) -> bool:
        """Tell whether the run's paths came from a config, because none was named."""
        return bool(self._listing)

    def writable_roots(self, paths: Sequence[str]) -> list[Path]:
        """Give the places in which `fix` may write: the paths that were named, or the config's folder."""
        if self._listing:
            return [self._listing[0].parent.resolve()]
        return [named_root(path).resolve() for path in paths]

    def file_for(self, data: Path) -> Path | None:
        names = ("tokcheck.toml", "pyproject.toml")
        nearby = chain((folder / name for folder in absolute(data).parents for name in names), self._listing)
        for file in [absolute(self._config)] if self._config else filter(os.path.isfile, nearby):
            if file not in self._tables:
                self._tables[file] = _read_table(file)
            if self._tables[file] is not None:
                return file
        return None

    def _from_file(self, data: Path) -> Values:
        file = self.file_for(data)
        return self._with_overrides(self._tables[file] or {}, file, data) if file else {}

    def _with_overrides(self, table: Values, file: Path, data: Path) -> Values:
        values = self._convert_table(table, file, "overrides")
        overrides = table.get("overrides", [])
        if not isinstance(overrides, list) or not all(isinstance(entry, dict) for entry in overrides):
            raise TokcheckError(f'{_shown(file)}: write each entry of "overrides" as an [[overrides]] table.')
        for override in overrides:
            patterns = override.get("paths")
            if not isinstance(patterns, list) or not all(isinstance(each, str) for each in patterns):
                raise TokcheckError(f'{_shown(file)}: each [[overrides]] needs paths = ["pattern", ...].')
            converted = self._convert_table(
                {key: override[key] for key in override if key != "rows"}, file, "paths"
            )
            if "rows" in override:
                converted = {"row_ignores": _row_ignores(override["rows"], converted, file)}
            if any(_matches(data, file.parent, pattern) for pattern in patterns):
                values = _layered(values, converted)
        return values

    def _convert_table(self, table: Values, file: Path, other_key: str) -> Values:
        values = {}
        for key, value in table.items():
            name = key.replace("-", "_")
            if key == other_key:
                continue
            if name not in OPTIONS:
                known = [other_key, *(each.replace("_", "-") for each in OPTIONS)]
                raise TokcheckError(f'{_shown(file)}: unknown key "{key}".{did_you_mean(key, known)}')
            if OPTIONS[name].only_in == "flags":
                raise TokcheckError(f'{_shown(file)}: "{key}" is only accepted on the command line.')
            values[name] = _relative_to_config(
                name, self._convert(name, value, f"{_shown(file)}: {key}"), file
            )
        return values

    def _convert(self, name: str, value: Any, origin: str) -> Any:
        if OPTIONS[name].holds == "rules":
            return self._rule_names(value, origin)
        if name == "format" and value not in self._known.formats:
            raise TokcheckError(
                f"{origin} cannot be {value!r}: choose from {', '.join(self._known.formats)}."
            )
        return typed(name, value, origin)

    def _rule_names(self, value: Any, origin: str) -> tuple[str, ...]:
        groups = [value] if isinstance(value, str) else value
        if not isinstance(groups, list | tuple) or not all(isinstance(group, str) for group in groups):
            raise TokcheckError(f"{origin} must be a list of rule ids or families.")
        names = tuple(name.strip() for group in groups for name in group.split(",") if name.strip())
        self._names += ((name, origin) for name in names)
        return names


def named_root(path: str) -> Path:
    """Give the file or folder that a path names, without its pattern or its [split]."""
    path = path.removeprefix("file://")
    if os.path.lexists(path):
        return Path(path)
    if os.path.lexists(whole := path.partition("[")[0]):
        return Path(whole)
    return Path(*takewhile(lambda part: not glob.has_magic(part), Path(path).parts))


def typed(name: str, value: Any, origin: str) -> Any:
    if (OPTIONS[name].holds == "paths" or name == "include") and isinstance(value, str):
        value = [value]
    if name in ("params", "tokens", "rows") and (
        size := re.fullmatch(r"(?i)(\d+(?:\.\d+)?) ?([KMBT])", str(value))
    ):
        value = float(Decimal(size[1]) * 1000 ** (1 + "KMBT".index(size[2].upper())))
    if name in ("tokens", "rows") and re.fullmatch(r"\d{1,3}(?:,\d{3})+", str(value)):
        value = str(value).replace(",", "")
    if name == "mix" and isinstance(value, str):
        with suppress(ValueError):
            value = [float(each.strip().removesuffix("%")) for each in re.split("[,:/]", value)]
    if name == "gpu" and type(value) is int:
        value = str(value)
    if OPTIONS[name].value == "N|SHARE" and type(value) in (int, float):
        value = format(Decimal(str(value)), "f")
    if name == "test_size" and re.fullmatch(r"0*\.?0+%?", str(value)):
        return None
    if isinstance(value, str) and OPTIONS[name].value in ("N", "USD"):
        value = _number(value)
    try:
        return msgspec.convert(value, TYPES[name], strict=False)
    except msgspec.ValidationError as error:
        raise TokcheckError(f"{origin} cannot be {value!r}: {_expected(name, error)}.") from None


def _number(written: str) -> float | str:
    """Read a number as Python does, so .5 and 4_096 too."""
    for kind in (int, float):
        with suppress(ValueError):
            return kind(written)
    return written


def parameters_meant(written: str) -> float:
    return float(typed("params", written, "--params"))


def _layered(lower: Values, upper: Values) -> Values:
    """Lay values over others. Ignores add up, or ignoring one rule would turn another's fix on."""
    adding = ("extend_select", "ignore", "row_ignores")
    if "ignore" in lower:
        selected = upper.get("select", ()) + upper.get("extend_select", ())
        lower = lower | {"ignore": tuple(name for name in lower["ignore"] if name not in selected)}
    return (
        lower
        | upper
        | {name: lower[name] + upper[name] for name in adding if name in lower and name in upper}
    )


def _row_ignores(rows: Any, values: Values, file: Path) -> tuple[RowIgnore, ...]:
    if values.keys() != {"ignore"}:
        raise TokcheckError(
            f'{_shown(file)}: an override with "rows" must set "ignore", and can set nothing else.'
        )
    ignores = []
    for each in rows if isinstance(rows, list) else [rows]:
        span = re.fullmatch(r"([1-9]\d{0,17})(?:-(\d{1,18}))?", str(each))
        if not span or int(span[2] or span[1]) < int(span[1]):
            raise TokcheckError(f'{_shown(file)}: rows cannot hold {each!r}: write rows = [3, "10-20"].')
        ignores.append(RowIgnore(int(span[1]), int(span[2] or span[1]), values["ignore"]))
    return tuple(ignores)


def _read_table(file: Path) -> Values | None:
    """Read the file's tokcheck settings, or give None for a pyproject.toml that has none."""
    try:
        document = tomllib.loads(file.read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise TokcheckError(f"Cannot read {_shown(file)}: {error.strerror}.") from None
    except ValueError as error:
        raise TokcheckError(f"{_shown(file)} is not valid TOML: {error}.") from None
    if file.name != "pyproject.toml":
        return _without_version(document, file)
    tools = document.get("tool")
    table = tools.get("tokcheck") if isinstance(tools, dict) else None
    if table is not None and not isinstance(table, dict):
        raise TokcheckError(f"{_shown(file)}: tool.tokcheck must be a table.")
    return None if table is None else _without_version(table, file)


def _without_version(table: Values, file: Path) -> Values:
    version = table.pop("version", VERSION)
    if type(version) is not int or version < 1:
        raise TokcheckError(
            f'{_shown(file)}: "version" is the version of the config format, so write {VERSION}.'
        )
    if version > VERSION:
        raise TokcheckError(f"{_shown(file)} has version {version} of the config's format: upgrade tokcheck.")
    return table


def _expected(name: str, error: msgspec.ValidationError) -> str:
    if expected := OPTIONS[name].expected:
        return f"expected {expected}"
    if choices := literal_choices(name):
        return f"choose from {', '.join(choices)}"
    expected = str(error).partition(", got")[0].replace("`", "").replace(" | null", "")
    for code, words in (
        ("int", "a whole number"),
        ("float", "a number"),
        ("str", "text"),
        ("bool", "a boolean"),
    ):
        expected = expected.replace(f"Expected {code}", f"expected {words}")
    return expected


def _relative_to_config(name: str, value: Any, file: Path) -> Any:
    holds = OPTIONS[name].holds
    if holds == "paths" or (name == "mix" and isinstance(value, dict)):
        paths = (each if "://" in each else _shown(file.parent / Path(each).expanduser()) for each in value)
        return dict(zip(paths, value.values(), strict=True)) if isinstance(value, dict) else tuple(paths)
    if holds not in ("name", "path") or not isinstance(value, str):
        return value
    local = file.parent / Path(value).expanduser()
    is_path = holds == "path" or value.startswith((".", "~")) or local.is_dir()
    return _shown(local) if is_path else value


def _matches(data: Path, folder: Path, pattern: str) -> bool:
    if not data.is_relative_to(folder):
        return False
    relative = data.relative_to(folder)
    candidates = [relative.as_posix(), *(parent.as_posix() for parent in relative.parents)]
    candidates += [] if pattern.startswith("./") else [relative.name]
    pattern = pattern.removeprefix("./").rstrip("/")
    patterns = (pattern, pattern.replace("**/", ""))
    return any(fnmatch.fnmatchcase(each, variant) for each in candidates for variant in patterns)


def absolute(path: Path) -> Path:
    # Not resolve(): data that is a link into a shared store takes the config beside the link.
    return Path(os.path.normpath(path.absolute()))


def _shown(path: Path) -> str:
    here = Path.cwd()
    return str(path.relative_to(here) if path.is_relative_to(here) else path)
