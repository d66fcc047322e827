"""Dispatch on a file's format: delimited text, a workbook, Parquet or an OData response."""

import codecs
import csv
import json
import re
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path, PurePath

import pandas as pd
import pyarrow as pa
lazy import chardet  # a registered model does not require the libraries of file formats
lazy from pyarrow import parquet

from ...errors import InputError
from .. import limits
from ..inputs.archives import ZIP_SIGNATURES
from ..inputs.input_files import InputFile, iter_input_files
from ..inputs.urls import reject_html
from ..sheet import Sheet
from .delimited import HeaderPredicate, read_delimited
lazy from .workbook import read_workbook

XLS_SIGNATURE, PARQUET_SIGNATURE = b"\xd0\xcf\x11\xe0", b"PAR1"
UNSUPPORTED_FORMATS = {".dta": "Stata", ".sav": "SPSS", ".sas7bdat": "SAS"}
UNSUPPORTED_FORMATS |= {".rds": "R", ".rdata": "R"}
UNICODE_ENCODINGS = ["ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"]
# With more candidates, a few Western accents in a table of numbers are often misdetected.
LEGACY_ENCODINGS = ["cp1252", "gb18030", "cp932", "cp949"]
PARSE_ERRORS = (json.JSONDecodeError, pa.ArrowException, csv.Error, OSError, RecursionError)
ENCODING_REMEDY = "Pass --encoding, such as cp1250, cp1251, gbk or big5, or save it as CSV UTF-8."


def iter_sheets(
    inputs: Iterable[str | Path], is_header: HeaderPredicate, encoding: str | None, notes: list[str]
) -> Iterator[Sheet]:
    """Yield every table in the paths and URLs `inputs`.

    `is_header` recognizes a table's header row. `encoding` is that of the text files that are not
    Unicode; if None, it is detected. Warnings are appended to `notes`, which the sheets share.
    """
    if encoding is not None:
        validate_encoding(encoding)
    for file in iter_input_files(inputs, notes):
        try:
            sheets = _read_sheets(file, is_header, encoding, notes)
        except PARSE_ERRORS as error:
            raise InputError(
                f"{file.name} is damaged ({error}). Download it again, or save it as CSV."
            ) from None
        while sheets:  # holds no reference to a sheet, whose text is as large as the result
            yield replace(sheets.pop(0), citation=file.citation, notes=notes)


def validate_encoding(encoding: str) -> None:
    try:
        "".encode(encoding), codecs.lookup(encoding)
    except LookupError, ValueError:
        raise InputError(
            f"encoding must name a text encoding, such as cp1250, gbk or big5, got {encoding!r}."
        ) from None


def convert_frame(name: str, frame: pd.DataFrame) -> Sheet:
    """Return `frame` as a sheet with rows numbered from 0. A named index becomes columns."""
    levels = [level for level in frame.index.names if level and level not in frame.columns]
    cells = (frame.reset_index(levels) if levels else frame).reset_index(drop=True)
    text_types = {column: "str" for column, dtype in cells.dtypes.items() if dtype == "object"}
    return Sheet(name, cells.astype(text_types).rename(columns=str), unit="row")


def convert_odata_response(name: str, body: dict | list) -> Sheet:
    """Return a complete OData response, or a bare list of records, as a sheet."""
    rows, body = (body.get("value"), body) if isinstance(body, dict) else (body, {})
    if not (rows and isinstance(rows, list) and all(isinstance(row, dict) for row in rows)):
        raise InputError(f"{name} has no rows. JSON input must be a list of records, as WHO's is.")
    if body.get("@odata.nextLink") or str(body.get("@odata.count", len(rows))) != str(len(rows)):
        raise InputError(f"{name} is one page of a longer response. Use --who api, which gets all.")
    return convert_frame(name, pd.DataFrame(rows, dtype=object))


def _read_sheets(
    file: InputFile, is_header: HeaderPredicate, encoding: str | None, notes: list[str]
) -> list[Sheet]:
    if program := UNSUPPORTED_FORMATS.get(PurePath(file.name).suffix.lower()):
        raise InputError(f"{file.name} is a {program} file. Export it from {program} as CSV.")
    reject_html(file.name, file.data)
    if file.data.startswith((*ZIP_SIGNATURES, XLS_SIGNATURE)):
        return read_workbook(file.name, file.data, is_header, notes)
    if file.data.startswith(PARQUET_SIGNATURE):
        metadata = parquet.read_metadata(pa.BufferReader(file.data))
        limits.check_table_size(file.name, metadata.num_rows, metadata.num_columns)
        return [convert_frame(file.name, pd.read_parquet(pa.BufferReader(file.data)))]
    return [_read_text(file.name, file.data, is_header, encoding, notes)]


def _read_text(
    name: str, data: bytes, is_header: HeaderPredicate, requested: str | None, notes: list[str]
) -> Sheet:
    candidates = UNICODE_ENCODINGS + ([] if requested else LEGACY_ENCODINGS)
    detected = chardet.detect(
        data, max_bytes=len(data) or 1, include_encodings=candidates, no_match_encoding=None
    )
    if not (encoding := detected["encoding"] or requested):
        raise InputError(f"{name} is not text in a known encoding. {ENCODING_REMEDY}")
    try:
        if not detected["encoding"]:
            data, encoding = data.decode(encoding).encode(), "utf-8"
        if re.match(r"\s*(\{|\[\s*[{\]])", data[:1000].decode(encoding, "ignore")):
            sheet = convert_odata_response(name, json.loads(data.decode(encoding)))
        else:
            sheet = read_delimited(name, data, encoding, is_header)
    except UnicodeError as error:
        raise InputError(f"{name} is not {encoding} text ({error}). {ENCODING_REMEDY}") from None
    is_guessed = not requested and codecs.lookup(encoding).name not in UNICODE_ENCODINGS
    if is_guessed and (label := _find_non_ascii_label(sheet)):
        notes.append(
            f"{name} is not Unicode, and is read as {encoding}, in which a label is {label!r}. "
            f"Is that garbled? {ENCODING_REMEDY}"
        )
    return sheet


def _find_non_ascii_label(sheet: Sheet) -> str:
    for column in [*(column for _, column in sheet.cells.items()), sheet.cells.columns.to_series()]:
        if len(labels := column[column.str.contains(r"[^\x00-\x7f\xa0]", na=False)]):
            return labels.iloc[0][:60]
    return ""
