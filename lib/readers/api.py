"""Reading paths, URLs and data frames into tables."""

import logging
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from io import IOBase
from pathlib import Path

import pandas as pd

from ..data.labels import normalize_key
from ..data.provenance import list_provenances
from ..data.selection import select_series
from ..errors import InputError
from ..formatting import format_list
from .formats.file_formats import convert_frame, iter_sheets
from .inputs.output_detection import reject_output_sheet
from .inputs.urls import get_display_name, is_url
from .layouts import column_mapping, ncdrisc, sdmx, un_wpp, who
from .layouts.annual_tables import read_annual_table
from .layouts.column_mapping import ColumnRoles
from .merge import merge_batches
from .parsing import citations, years
from .parsing.label_resolution import resolve_labels
from .parsing.non_data_rows import drop_non_data_rows, drop_total_row
from .parsing.type_inference import infer_column_types
from .sheet import Sheet
lazy from .layouts.gho_api import read_api

WHO_API = "https://ghoapi.azureedge.net/api"
YEAR_COLUMNS = {*column_mapping.YEAR_COLUMNS, *who.YEAR_COLUMNS, *un_wpp.YEAR_COLUMNS}

type Input = str | Path | pd.DataFrame

log = logging.getLogger("burdencast")


def read(
    *inputs: Input | Sequence[Input],
    release: str | None = None,
    where: Iterable[str] | Mapping[str, str | Iterable[str]] = (),
    columns: ColumnRoles | Iterable[str] | None = None,
    encoding: str | None = None,
) -> pd.DataFrame:
    """Read files, archives, directories, URLs and data frames as one table, by series and year.

    `release` names the release of files that do not state theirs. `where` keeps the matching
    series, as in "location=World Bank*" or {"cause": "Stroke"}. `columns` maps column names to
    roles, as in {"Percentage": "value"}. `encoding` is that of the text files that are not Unicode.
    Whatever is left out or rescaled is logged and listed in `attrs["notes"]`, and the downloads'
    citations are in `attrs["citations"]`.
    """
    sources = [source for item in inputs for source in _list_inputs(item)]
    requested_release = citations.normalize_release(str(release or ""))
    roles = column_mapping.parse_column_roles(columns)
    tables, batches, citation_texts = [], [], []
    notes: list[str] = []
    column_names: dict[str, str] = {}
    for sheet in _iter_input_sheets(sources, roles, encoding, notes):
        reject_output_sheet(sheet)
        sheet = sdmx.merge_label_columns(sheet)
        column_names |= dict(zip(sheet.columns, sheet.cells.columns, strict=True))
        sheet = column_mapping.drop_columns(sheet, (n for n in roles if roles[n] == "ignore"))
        is_mapped = sheet.has_column(*map(normalize_key, roles))
        if who.is_who(sheet) and not is_mapped:
            sheet = drop_non_data_rows(sheet, sheet.require_column(*who.YEAR_COLUMNS))
            batches.append(who.read_who_sheet(sheet))
            who.reject_truncated_download(sheet, batches[-1])
        else:
            sheet = drop_non_data_rows(sheet, column_mapping.find_year_column(sheet, roles))
            if ncdrisc.is_ncdrisc(sheet) and not is_mapped:
                batches.append(ncdrisc.read_ncdrisc_sheet(sheet))
            else:
                tables.append(read_annual_table(sheet, roles, requested_release))
        citation_texts += [sheet.citation, *sheet.surrounding_text.splitlines()]
        del sheet  # its text takes as much memory as the table that is still to be built
    if missing := [name for name in roles if normalize_key(name) not in column_names]:
        raise InputError(
            f"No input has a column {missing[0]}; they have: {', '.join(column_names.values())}."
        )
    table = merge_batches([*resolve_labels(tables), *batches])
    table = select_series(table, where) if where else table
    frames = [source for source in sources if isinstance(source, pd.DataFrame)]
    return attach_notes(table, frames, notes, citations.extract_citations(citation_texts))


def read_who(
    source: str | Path,
    cache_directory: Path | None = None,
    base_url: str = WHO_API,
    encoding: str | None = None,
) -> pd.DataFrame:
    """Read WHO's diabetes prevalence from a file, a file's URL, or the API.

    For the API, `source` is "api" (at `base_url`), a URL that ends in /api, or an indicator's URL.
    """
    name = get_display_name(source)
    api_suffixes = ("/api", who.CRUDE_INDICATOR, who.STANDARDIZED_INDICATOR)
    if source == "api" or (is_url(source) and name.rstrip("/").endswith(api_suffixes)):
        return read_api(base_url if source == "api" else str(source).strip(), cache_directory)
    table = read(source, encoding=encoding)
    if any(provenance.is_gbd for provenance in list_provenances(table)):
        raise InputError(f"{name} holds GBD estimates. --who takes WHO's own figures.")
    if set(table["measure"]) != {"Prevalence"} or set(table["metric"]) != {"Rate"}:
        raise InputError(
            f"{name} is neither a WHO download nor one of NCD-RisC's, nor a table of Prevalence "
            "as a Rate per 100,000."
        )
    return table


def read_cells(
    path: str | Path,
    keep_text: Callable[[str], bool] = lambda name: False,
    encoding: str | None = None,
) -> pd.DataFrame:
    """Read one table of any layout under its own column names, indexed by line number.

    Measurements are floats. Other columns, and those whose name `keep_text` accepts, are text.
    Empty cells are NaN.
    """
    notes: list[str] = []
    sheets = list(iter_sheets([path], lambda cells: False, encoding, notes))
    if len(sheets) > 1:
        raise InputError(
            f"{get_display_name(path)} holds {len(sheets)} tables: "
            f"{format_list(sheet.name for sheet in sheets)}. Put all rows in one."
        )
    return attach_notes(infer_column_types(drop_total_row(sheets[0]), keep_text), [], notes)


def attach_notes(
    table: pd.DataFrame,
    frames: Sequence[pd.DataFrame],
    notes: list[str],
    citation_texts: Sequence[str] = (),
) -> pd.DataFrame:
    """Log `notes`, and store them and the citations in `table.attrs` after those of `frames`."""
    for note in dict.fromkeys(notes):
        log.warning(note)
    for name, new in {"notes": notes, "citations": citation_texts}.items():
        if texts := [*(text for frame in frames for text in frame.attrs.get(name, [])), *new]:
            table.attrs[name] = list(dict.fromkeys(texts))
    return table


def is_annual_header(cells: list[str], year_columns: Iterable[str] = YEAR_COLUMNS) -> bool:
    """Return whether a row names a year column among others, or has years as column names."""
    # A row such as "Date,2024-01-01" is metadata, not a header.
    has_names = sum(any(map(str.isalpha, cell)) for cell in cells) > 1
    has_year = has_names and not set(year_columns).isdisjoint(map(normalize_key, cells))
    return has_year or years.is_year_header(cells)


def convert_input_frame(frame: pd.DataFrame, notes: list[str]) -> Sheet:
    if not len(frame):
        raise InputError("The input has no rows with a value.")
    citation = " ".join(frame.attrs.get("citations", [])[:1])
    return replace(convert_frame("The table", frame), citation=citation, notes=notes)


def _list_inputs(item: Input | Sequence[Input]) -> Sequence[Input]:
    if isinstance(item, str | Path | pd.DataFrame | IOBase) or not isinstance(item, Iterable):
        item = [item]
    items = list(item)
    for source in items:
        if not isinstance(source, str | Path | pd.DataFrame):
            raise InputError(
                f"inputs must be paths, URLs or data frames, got {type(source).__name__}."
            )
    return items


def _iter_input_sheets(
    sources: Sequence[Input], roles: ColumnRoles, encoding: str | None, notes: list[str]
) -> Iterator[Sheet]:
    mapped_years = {normalize_key(name) for name, role in roles.items() if role == "year"}
    is_header = partial(is_annual_header, year_columns=YEAR_COLUMNS | mapped_years)
    paths = [source for source in sources if not isinstance(source, pd.DataFrame)]
    for frame in (source for source in sources if isinstance(source, pd.DataFrame)):
        yield convert_input_frame(frame, notes)
    if paths or not sources:
        yield from iter_sheets(paths, is_header, encoding, notes)
