"""The UN's World Population Prospects, which count in thousands, as a plain annual table."""

import re
from dataclasses import replace

import pandas as pd

from ...data import countries
from ...data.ages import parse_age_interval
from ...errors import InputError
from ..categorical import encode_column
from ..parsing.numbers import parse_integer
from ..sheet import Sheet

UN_NAME = "UN World Population Prospects"
UN_UNIT = 1000
WORKBOOK_AREA_COLUMN = "regionsubregioncountryorarea"
YEAR_COLUMNS = ["year", "time", "referencedateasof1july"]
SEX_COLUMNS = {
    "Male": ["popmale", "tpopulationmale1july"],
    "Female": ["popfemale", "tpopulationfemale1july"],
    "Both": ["poptotal", "tpopulation1july"],
}
CODE_COLUMNS = ["locationcode", "locid", "countrycode"]


def is_un_wpp(sheet: Sheet) -> bool:
    has_values = sheet.has_column(WORKBOOK_AREA_COLUMN) or bool(sheet.get_columns(SEX_COLUMNS))
    return has_values and sheet.has_column(*CODE_COLUMNS)


def get_edition_name(sheet: Sheet) -> str:
    edition = re.search(r"(?:Prospects |WPP)(\d{4})", f"{sheet.surrounding_text} {sheet.name}")
    return f"{UN_NAME} {edition[1]}" if edition else UN_NAME


def convert_un_sheet(sheet: Sheet) -> Sheet:
    """Return a sheet of `location`, `year`, `variant`, and a value column per age or per sex."""
    columns = sheet.get_columns({"variant": ["variant"], "age": ["agegrp", "age"]})
    columns["year"] = sheet.require_column(*YEAR_COLUMNS)
    if sheet.has_column(WORKBOOK_AREA_COLUMN):
        values = _get_age_columns(sheet) | {"sex": _parse_title_sex(sheet)}
    else:
        values = dict(sheet.get_columns(SEX_COLUMNS))
    names = sheet.require_column(WORKBOOK_AREA_COLUMN, "location")
    codes = encode_column(sheet.require_column(*CODE_COLUMNS), parse_integer)
    table = countries.load_country_table()
    country_names = dict(zip(table["m49"], table["name"], strict=True))
    # The UN's Western Europe has other members than GBD's, and its Micronesia is a region.
    reserved = {*table["region"].dropna(), *table["super_region"].dropna(), "Micronesia"}
    reserved = {name.casefold() for name in reserved}
    first_codes: dict[str, float] = {}

    def label_area(area: tuple[float, str]) -> str:
        """Return "" for the second code of a region that is listed under two headings."""
        code, name = area
        label = country_names.get(code) or (f"{name} (UN)" if name.casefold() in reserved else name)
        return label if first_codes.setdefault(label.casefold(), code) == code else ""

    location = codes.zip_with(encode_column(names, str.strip)).map(label_area).to_strings()
    cells = pd.DataFrame(columns | values).assign(location=location)
    is_heading = cells["year"].isna() | (cells["year"] == "")
    return replace(sheet, cells=cells[~is_heading & (cells["location"] != "")])


def _get_age_columns(sheet: Sheet) -> dict[str, pd.Series | str]:
    columns: dict[str, pd.Series | str] = {
        f"{name} years": column
        for name, column in sheet.cells.items()
        if name[:1].isdigit() and parse_age_interval(name)
    }
    if not columns or re.search(r"(?i)percent|deaths|births|ratio\b", sheet.surrounding_text):
        raise InputError(
            f"{sheet.name} is not the UN's population by age. "
            "Download its file Population by Five-year Age Groups."
        )
    return columns


def _parse_title_sex(sheet: Sheet) -> str:
    match = re.search(r"(?i)(both|female|male)(?:.sexes|\spopulation)", sheet.surrounding_text)
    if not (match := match or re.search(r"(BOTH|FEMALE|MALE)", sheet.name)):
        raise InputError(f"{sheet.name} does not state its sex. Keep the UN's title rows.")
    return match[1].title()
