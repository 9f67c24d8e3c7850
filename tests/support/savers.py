"""Rows written in each container, by the libraries that people use for it."""

import bz2
import csv
import gzip
import io
import json
import lzma

import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq

try:
    from compression import zstd
except ImportError:
    from backports import zstd

COMPRESSORS = {
    "gz": lambda data: gzip.compress(data, mtime=0),
    "zst": lambda data: zstd.compress(data, options={zstd.CompressionParameter.checksum_flag: 1}),
    "bz2": bz2.compress,
    "xz": lzma.compress,
}


def dump(value, **options):
    return json.dumps(value, ensure_ascii=False, **options)


def cells(rows, spell=dump):
    return [
        list(rows[0]),
        *([each if isinstance(each, str) else spell(each) for each in row.values()] for row in rows),
    ]


def delimited(rows, spell=dump, **dialect):
    text = io.StringIO()
    csv.writer(text, **{"lineterminator": "\n"} | dialect).writerows(cells(rows, spell))
    return text.getvalue()


def workbook(**sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for name, table in sheets.items():
        sheet = book.create_sheet(name)
        for row in table:
            sheet.append(row)
    return saved(book.save)


def sheet(table, merged=(), hidden=()):
    book = openpyxl.Workbook()
    for row in table:
        book.active.append(row)
    for cells in merged:
        book.active.merge_cells(cells)
    for row in hidden:
        book.active.row_dimensions[row].hidden = True
    return saved(book.save)


def saved(save):
    buffer = io.BytesIO()
    save(buffer)
    return buffer.getvalue()


def parquet(rows, **options):
    table = rows if isinstance(rows, pa.Table) else pa.Table.from_pylist(rows)
    return saved(lambda file: pq.write_table(table, file, **options))


def arrow(rows, new_writer=pa.ipc.new_stream):
    table = pa.Table.from_pylist(rows)

    def save(file):
        with new_writer(file, table.schema) as writer:
            writer.write_table(table, max_chunksize=2)

    return saved(save)


def data_frame(rows):
    import pandas as pd

    return pd.DataFrame(rows)


# By the name that such a file would have.
SAVERS = {
    "lines.jsonl": lambda rows: "".join(f"{dump(row)}\n" for row in rows),
    "lines.ndjson": lambda rows: "\r\n".join(map(json.dumps, rows)),
    "array.json": lambda rows: dump(rows, indent=2),
    "minified.json": lambda rows: dump(rows, separators=(",", ":")),
    "row-a-line.json": lambda rows: "[\n" + ",\n".join(map(dump, rows)) + "\n]\n",
    "pretty.json": lambda rows: "\n".join(dump(row, indent=4) for row in rows),
    "run-on.json": lambda rows: "".join(map(dump, rows)),
    "keyed.json": lambda rows: dump({f"é{n}": row for n, row in enumerate(rows)}, indent=2),
    "keyed-minified.json": lambda rows: dump(dict(enumerate(rows))),
    "wrapped.json": lambda rows: dump({"tags": ["a"], "données": rows, "licences": [{"url": "x"}]}, indent=1),
    "nested.json": lambda rows: dump({"ok": True, "result": {"count": 3, "conversations": rows}}),
    "pandas.json": lambda rows: data_frame(rows).to_json(),
    "columns.json": lambda rows: dump({key: [row[key] for row in rows] for key in rows[0]}),
    "commas.csv": delimited,
    "repr.csv": lambda rows: delimited(rows, repr, lineterminator="\r\n"),
    "pandas.csv": lambda rows: data_frame(rows).to_csv(),
    "semicolons.csv": lambda rows: delimited(rows, delimiter=";", quoting=csv.QUOTE_ALL),
    "tabs.tsv": lambda rows: delimited(rows, delimiter="\t"),
    "book.xlsx": lambda rows: workbook(Data=cells(rows)),
    "table.parquet": lambda rows: parquet(rows, row_group_size=2),
    "stream.arrow": arrow,
    "file.feather": lambda rows: arrow(rows, pa.ipc.new_file),
}


def content(name, rows):
    data = SAVERS[name](rows)
    return data if isinstance(data, bytes) else data.encode()
