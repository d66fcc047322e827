"""Write a table, given in chunks, in the format that the name of `--out` implies."""

import sys
from collections.abc import Iterable
from contextlib import ExitStack
from pathlib import Path
from typing import BinaryIO

lazy import pandas as pd
lazy import pyarrow as pa
lazy import pyarrow.parquet as pq

lazy from ..lib.runtime.files import encode_csv, open_atomically, write_csv

STANDARD_OUTPUT = Path("-")
SUFFIXES = (".csv", ".parquet", ".json")


def write_table(out: Path, chunks: Iterable[pd.DataFrame]) -> None:
    """Write `chunks` to a file with one of `SUFFIXES`, or as CSV to `STANDARD_OUTPUT`."""
    if out == STANDARD_OUTPUT:
        stream = sys.stdout.buffer
        for index, chunk in enumerate(chunks):
            content = encode_csv(chunk)
            stream.write(content.partition(b"\n")[2] if index else content)
        stream.flush()
    elif (suffix := out.suffix.lower()) == ".csv":
        write_csv(out, chunks)
    else:
        with open_atomically(out) as file:
            (_write_parquet if suffix == ".parquet" else _write_json)(file, chunks)


def _write_parquet(file: BinaryIO, chunks: Iterable[pd.DataFrame]) -> None:
    with ExitStack() as stack:
        writer = None
        for chunk in chunks:
            table = pa.Table.from_pandas(chunk, preserve_index=False)
            writer = writer or stack.enter_context(pq.ParquetWriter(file, table.schema))
            writer.write_table(table)


def _write_json(file: BinaryIO, chunks: Iterable[pd.DataFrame]) -> None:
    """Write an array with an object per row. A missing value is null."""
    for index, chunk in enumerate(chunks):
        records = chunk.to_json(orient="records", double_precision=15, force_ascii=False)
        file.write(("," if index else "[").encode() + records[1:-1].encode())
    file.write(b"]\n")
