"""Write the table of `stats --per-row`, which has each row's counts."""

import unicodedata
from pathlib import Path
from typing import Any

import numpy as np

from tokcheck.checks.support.facts import FileFacts
from tokcheck.collectors.measures import ROLE_NAMES, Measures, template_tokens
from tokcheck.core.errors import TokcheckError
from tokcheck.io.own_files import is_per_row_table
from tokcheck.io.writers.inplace.formulas import FORMULA_STARTS
from tokcheck.io.writers.single import FileKind, check_replaceable, write_file

_TABLE = FileKind(
    is_per_row_table,
    "--per-row would replace {}, which is not an earlier table of counts: choose another name.",
)


def check_destination(output: Path) -> None:
    if output.suffix.lower() not in (".csv", ".parquet"):
        raise TokcheckError(f"--per-row writes CSV or Parquet: end {output} in .csv or .parquet.")
    check_replaceable(output, _TABLE)


def write_per_row(output: Path, files: list[FileFacts]) -> None:
    import pyarrow as pa
    from pyarrow import csv, parquet

    table = pa.concat_tables(map(_table, files))
    write = csv.write_csv if output.suffix.lower() == ".csv" else parquet.write_table
    stamps = [each for file in files for each in file.source.stamps]
    write_file(output, _TABLE, lambda file: write(table, file), stamps)


def _table(file: FileFacts) -> Any:
    import pyarrow as pa

    rows, measures = file.rows, file.total(Measures).array
    counts = {
        "tokens": rows["tokens"],
        "supervised_tokens": rows["supervised"],
        "length": rows["length"],
        **{f"{name}_tokens": measures[name] for name in ROLE_NAMES},
        "template_tokens": template_tokens(rows, measures),
        "words": measures["words"],
    }
    path = file.source.path.encode(errors="backslashreplace").decode()
    if path[0].isspace() or unicodedata.normalize("NFKC", path).startswith(FORMULA_STARTS):
        path = f"./{path}"
    return pa.table(
        {
            "path": pa.repeat(path, len(rows)),
            "row": np.arange(1, len(rows) + 1),
            "line": pa.array(rows["line"], mask=rows["line"] == 0),
            **{
                name: pa.array(values.astype(np.int64), mask=rows["length"] < 0)
                for name, values in counts.items()
            },
            "is_estimate": pa.repeat(file.context.is_estimate, len(rows)),
        }
    )
