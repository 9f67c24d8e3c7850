"""`stats --per-row`: a table with each row's counts."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from tokcheck.checks.facts import ROLE_NAMES, FileFacts, template_tokens
from tokcheck.core.errors import TokcheckError
from tokcheck.write.single import refuse_input, write_file


def check_destination(output: Path, inputs: Sequence[str]) -> None:
    if output.suffix.lower() not in (".csv", ".parquet"):
        raise TokcheckError(f"--per-row writes CSV or Parquet: end {output} in .csv or .parquet.")
    refuse_input("--per-row", output, inputs)


def write_per_row(output: Path, files: list[FileFacts]) -> None:
    import pyarrow as pa
    from pyarrow import csv, parquet

    table = pa.concat_tables(map(_table, files))
    write = csv.write_csv if output.suffix.lower() == ".csv" else parquet.write_table
    write_file(output, lambda file: write(table, file))


def _table(file: FileFacts) -> Any:
    import pyarrow as pa

    rows = file.rows
    counts = {
        "tokens": rows["tokens"],
        "supervised_tokens": rows["supervised"],
        "length": rows["length"],
        **{f"{name}_tokens": file.measures[name] for name in ROLE_NAMES},
        "template_tokens": template_tokens(file),
        "words": file.measures["words"],
    }
    path = file.source.path.encode(errors="backslashreplace").decode()
    return pa.table(
        {
            "path": pa.repeat(path, len(rows)),
            "row": np.arange(1, len(rows) + 1),
            "line": pa.array(rows["line"], mask=rows["line"] == 0),
            **{
                name: pa.array(values.astype(np.int64), mask=rows["length"] < 0)
                for name, values in counts.items()
            },
            "is_estimate": pa.repeat(file.setup.is_estimate, len(rows)),
        }
    )
