"""Settle a file's shape by majority, and give each row its example."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache

from tokcheck.core.errors import nearest
from tokcheck.core.row import Cause, Fault, Row
from tokcheck.core.settings import Settings
from tokcheck.core.wording import count, listed, quoted
from tokcheck.read.shapes.catalogue import SHAPES
from tokcheck.read.shapes.competitors import competitors, second_columns
from tokcheck.read.shapes.errors import ShapeError
from tokcheck.read.shapes.known.instructions import ADDITIONS
from tokcheck.read.shapes.known.plain import COMPLETION
from tokcheck.read.shapes.layout import Layout, shape_of
from tokcheck.read.shapes.likely import likely_flags
from tokcheck.read.shapes.mapping import Mapping
from tokcheck.read.shapes.shape import Context, Record, Shape, View

_USUAL_NAMES = sorted({names[0] for shape in SHAPES for names in shape.columns.values()})
_EVERY_NAME = {
    name for shape in SHAPES for names in (shape.columns | shape.optional).values() for name in names
}
# More keys than this are data, and not columns.
_MAX_KEYS = 2000
_HEADLESS_HINT = "Add a header such as question,answer, or map columns by position: --prompt 1 --answer 2."


@lru_cache(maxsize=4096)
def _bind(shape: Shape, keys: tuple[str, ...]) -> tuple[dict[str, str], bool] | None:
    """The key for each part, and whether a trainer would find the parts under those keys."""
    bound = shape.bind(keys)
    return None if bound is None else (bound, shape.native and shape.has_usual_names(bound))


def _filled(record: Record) -> tuple[str, ...]:
    # Null counts as absent, because exports of merged datasets fill every missing column with it.
    if None not in record.values():
        return tuple(record)[:_MAX_KEYS]
    return tuple([key for key, value in record.items() if value is not None][:_MAX_KEYS])


def _view(shape: Shape, record: Record, keys: tuple[str, ...], context: Context) -> View | None:
    """None unless the row has this shape."""
    if (bound := _bind(shape, keys)) is None:
        return None
    view = View(record, bound[0], context, [], not bound[1])
    return view if shape.accepts is None or shape.accepts(view) else None


def _first_fit(record: Record, context: Context) -> tuple[Shape, View] | None:
    keys = _filled(record)
    return next(((shape, view) for shape in SHAPES if (view := _view(shape, record, keys, context))), None)


@dataclass(frozen=True)
class Recognizer:
    """What a container asks, to tell its rows and header from what surrounds them."""

    mapping: Mapping

    @staticmethod
    def of(settings: Settings) -> "Recognizer":
        return Recognizer(Mapping.of(settings))

    @property
    def maps_by_position(self) -> bool:
        columns = [column for pattern in self.mapping.patterns for column in pattern.columns]
        return bool(columns) and all(map(str.isdigit, columns))

    def columns_of(self, record: Record) -> list[str]:
        """The keys that make it a row, even a faulty one."""
        return self.columns_named(tuple(record))

    def columns_named(self, names: Sequence[str]) -> list[str]:
        if self.mapping.patterns and not self.maps_by_position:
            return self.mapping.roots(dict.fromkeys(names[:_MAX_KEYS]))
        bound = next(filter(None, (_bind(shape, tuple(names[:_MAX_KEYS])) for shape in SHAPES)), None)
        return list(bound[0].values()) if bound else []

    def is_example(self, record: Record) -> bool:
        row = Row(1, 1, b"", dict(record))
        Shaping(replace(self.mapping, system=None), Context()).shape_rows([row])
        return row.example is not None


@dataclass(frozen=True)
class Shaping:
    """How the rows of one file become examples."""

    mapping: Mapping
    context: Context
    # The place of the file's shape in SHAPES, since a shape itself cannot be sent to a worker.
    index: int | None = None
    # The file's own names for the parts that most of its rows have, and the shape's name given those.
    columns: tuple[str, ...] = ()
    name: str | None = None
    has_usual_names: bool = True
    is_headless: bool = False
    layout: Layout | None = None
    # Columns that the mapping leaves out, although they would otherwise have been part of the prompt.
    left_out: tuple[str, ...] = ()

    @staticmethod
    def settle(
        records: Sequence[Record],
        mapping: Mapping,
        context: Context,
        is_headless: bool,
        layout: Layout | None = None,
    ) -> "Shaping":
        mapping = mapping.settled(records)
        context = replace(context, system=mapping.system_prompt if mapping.system else None)
        unsettled = Shaping(mapping, context, is_headless=is_headless)
        if shape := mapping.shape:
            bound = (_bind(shape, _filled(record)) for record in records[:1])
            columns = [key for record in records[:1] for key in mapping.roots(record)]
            columns += (key for each in bound if each for key in each[0].values())
            unmapped = _first_fit(records[0], context) if records and mapping.prompt else None
            extras = map(unmapped[1].keys.get, ADDITIONS) if unmapped else ()
            return replace(
                unsettled,
                columns=tuple(dict.fromkeys(columns)),
                name=shape.name,
                has_usual_names=False,
                left_out=tuple(key for key in extras if key and key not in columns),
            )

        # Rows that lack a trainer's columns are read as usual, and a rule says that it would fail on them.
        if layout and 2 * sum(map(layout.fits, records)) > len(records):
            columns = [name for _, name in layout.parts if any(name in record for record in records)]
            context = replace(context, spelling=layout.spelling, only_chat=True)
            return Shaping(
                mapping, context, None, tuple(columns), shape_of(layout).name, False, layout=layout
            )

        fits = list(filter(None, (_first_fit(record, context) for record in records)))
        if not fits:
            return unsettled
        votes = Counter(shape for shape, _ in fits)
        shape = max(SHAPES, key=lambda each: votes[each])
        parts = Counter(item for each, view in fits if each is shape for item in view.keys.items())
        usual = dict(item for item, times in parts.items() if 2 * times > votes[shape])
        name = next((name for part, name in shape.variants.items() if part in usual), shape.name)
        columns = list(dict.fromkeys(key for _, key in parts))
        return Shaping(
            mapping, context, SHAPES.index(shape), tuple(columns), name, shape.has_usual_names(usual)
        )

    @property
    def shape(self) -> Shape | None:
        if self.layout:
            return shape_of(self.layout)
        return self.mapping.shape or (None if self.index is None else SHAPES[self.index])

    def shape_rows(self, rows: Iterable[Row]) -> None:
        """Give each parsed row its example, or the faults that prevent one."""
        expected, is_mapped = self.shape, bool(self.mapping.patterns)
        for row in rows:
            row.example = row.tokens = None
            if row.record is None:
                continue
            if row.parse_faults and self._lacks_a_value(row):
                continue
            faults: list[Fault] = []
            try:
                shape, view = self._choose(row.record, expected)
                faults = view.faults
                row.example = shape.build(view)
            except ShapeError as error:
                faults.append(error.fault)
            else:
                # A cell that was parsed in an earlier round of fixes no longer shows it.
                if view.reshaped or row.consumed is not None:
                    row.consumed = () if is_mapped else tuple(view.keys.values())
            row.faults = (*row.parse_faults, *faults)

    def _lacks_a_value(self, row: Row) -> bool:
        """A formula with no saved value is a fault only in a column that is trained on."""
        trained = {*self.columns, *self.mapping.roots(row.record or {})}
        row.faults = row.parse_faults = tuple(
            fault
            for fault in row.parse_faults
            if fault.cause is not Cause.UNSAVED_FORMULA or fault.path[0] in trained
        )
        return row.has(Cause.UNSAVED_FORMULA)

    def _choose(self, record: Record, expected: Shape | None) -> tuple[Shape, View]:
        keys = _filled(record)
        if expected and (view := _view(expected, record, keys, self.context)):
            if (len(keys) > len(view.keys) or "system" in view.keys) and not self.layout:
                view.faults += self._competitors(view, keys, expected)
            return expected, view
        if found := _first_fit(record, self.context):
            if expected:
                message = f'A "{found[0].name}" row in a file of "{expected.name}" rows'
                found[1].faults.append(Fault(Cause.OTHER_SHAPE, message))
            return found
        # Nothing fits whole. A shape whose columns are there, if only as null, can say what is wrong.
        keys = tuple(record)[:_MAX_KEYS]
        for shape in filter(None, (expected, *SHAPES)):
            bound = _bind(shape, keys)
            if bound and (shape is expected or _view(shape, record, keys, self.context)):
                return shape, View(record, bound[0], self.context, [], not bound[1])
        raise ShapeError(self._lacking(record, expected))

    def _competitors(self, view: View, keys: tuple[str, ...], shape: Shape) -> list[Fault]:
        mapping = self.mapping
        if not (mapping.prompt or mapping.answer or mapping.text):
            return competitors(view, keys, shape)
        # The flags have settled their own parts, and the columns that they name are not left out.
        if not second_columns(view, keys, shape):
            return []
        named = mapping.roots(view.record)
        return second_columns(view, tuple([key for key in keys if key not in named]), shape)

    def _lacking(self, record: Record, expected: Shape | None) -> Fault:
        keys = listed(map(quoted, record))
        shape = expected or COMPLETION
        bound = shape.bind(list(record)[:_MAX_KEYS], partly=True) or {}
        usual = shape.bind(self.columns, partly=True) or {}
        missing = [usual.get(part, names[0]) for part, names in shape.columns.items() if part not in bound]
        if expected and missing and self.context.has_cells and missing[0] not in record:
            message = f"The row ends after {count(len(record), 'cell')}, before {quoted(missing[0])}"
            return Fault(Cause.BAD_CSV, message)
        if "prompt" in bound and "answer" in shape.columns.keys() - bound.keys():
            message = f"A {quoted(bound['prompt'])} with no {quoted(missing[0])}; the keys are {keys}"
            return Fault(Cause.NO_ANSWER, message)
        if expected and missing and record:
            message = f"The row has {keys}, and not {quoted(missing[0])} as the others do"
            return Fault(Cause.UNKNOWN_SHAPE, message, hint="Add it, or remove the row.")
        if self.is_headless:
            return Fault(
                Cause.UNKNOWN_SHAPE, "The table has no header to name its columns", hint=_HEADLESS_HINT
            )
        if not record:
            return Fault(Cause.UNKNOWN_SHAPE, "The row has no keys")
        message = f"No known shape has the keys {keys}"
        for key in list(record)[:50]:
            if (match := nearest(key[:50], _USUAL_NAMES, cutoff=0.85)) and key.lower() not in _EVERY_NAME:
                return Fault(Cause.UNKNOWN_SHAPE, f'{message}. Should {quoted(key)} be "{match}"?')
        flags = likely_flags(list(record)[:50])
        return Fault(
            Cause.UNKNOWN_SHAPE, message, hint=flags and f"Say which columns to train on, as in {flags}."
        )
