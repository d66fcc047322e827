"""NCD-RisC's diabetes prevalence, which is the source of WHO's."""

import re

import numpy as np

from ...data import countries, labels
from ...data.ages import AgeInterval, format_age_interval, is_age_standardized, parse_age_interval
from ...data.units import RATE_SCALE
from ..categorical import Categorical, concat_columns, encode_column, repeat_value
from ..merge import RowBatch
from ..parsing.estimates import read_estimates
from ..parsing.headers import match_bound_columns
from ..sheet import Sheet
from .unmapped_columns import add_unmapped_columns_note
from .who import build_prevalence_batch, parse_area

PREVALENCE_PATTERN = re.compile(
    r"(agestandardi[sz]ed|crude)?(?:prevalenceofdiabetes|diabetesprevalence)(?:18years)?"
)
LOCATION_COLUMNS = ["countryregionworld", "country", "region", "superregion", "location", "iso"]
AGE_COLUMNS = ["age", "agegroup"]
ADULTS = AgeInterval(18, np.inf)


def is_ncdrisc(sheet: Sheet) -> bool:
    has_bounds = any(name.endswith("95uncertaintyinterval") for name in sheet.columns)
    has_values = any(map(PREVALENCE_PATTERN.fullmatch, sheet.columns)) and sheet.has_column("sex")
    return has_values and (has_bounds or sheet.has_column(LOCATION_COLUMNS[0]))


def read_ncdrisc_sheet(sheet: Sheet) -> RowBatch:
    """Return the rows, with the fraction of adults converted to a rate per 100,000."""
    areas, year = sheet.require_column(*LOCATION_COLUMNS), sheet.require_column("year")
    keys = sheet.get_columns({"iso": ["iso"], "sex": ["sex"], "age": AGE_COLUMNS})
    assigned = [column.name for column in (areas, year, *keys.values())]
    free = [column for name, column in sheet.cells.items() if name not in assigned]
    estimates = [
        estimate
        for estimate in match_bound_columns(free)
        if PREVALENCE_PATTERN.fullmatch(labels.normalize_key(estimate.header))
    ]
    batch = read_estimates(sheet, year, estimates)
    for estimate, values in zip(estimates, np.split(batch["value"], len(estimates)), strict=True):
        invalid, cells = (values < 0) | (values > 1), estimate.cells["value"]
        sheet.raise_for_invalid_cells(invalid, cells, "is not a share from 0 to 1")

    location = encode_column(areas, parse_area)
    sheet.raise_for_invalid_cells(~location.build_mask(bool), areas, "is empty")
    if "iso" in keys:
        by_code = encode_column(keys["iso"], labels.clean_label).map(countries.find_country_by_name)
        location = by_code.zip_with(location).map(lambda names: names[0] or names[1])
    sex_keys = encode_column(keys["sex"], labels.normalize_key)
    sex = sex_keys.map(lambda key: labels.ENGLISH_LABELS["sex"].get(key, ""))
    sheet.raise_for_invalid_cells(~sex.build_mask(bool), keys["sex"], "is not a sex")
    used = {id(column) for estimate in estimates for column in estimate.cells.values()}
    add_unmapped_columns_note(sheet, [column for column in free if id(column) not in used])
    return build_prevalence_batch(batch, RATE_SCALE, "NCD-RisC") | {
        "location": concat_columns([location] * len(estimates)),
        "sex": concat_columns([sex] * len(estimates)),
        "age": concat_columns([_read_ages(sheet, estimate.header) for estimate in estimates]),
    }


def _read_ages(sheet: Sheet, header: str) -> Categorical[str]:
    """The Age column or `header` states whether a rate is crude, standardized or of one age."""
    kind = re.search(r"(?i)age.standardi[sz]ed|crude", header)
    if kind and not sheet.has_column(*AGE_COLUMNS):
        return repeat_value(_parse_age(kind[0]), len(sheet.cells))
    column = sheet.require_column(*AGE_COLUMNS)
    ages = encode_column(column, _parse_age)
    problem = "is not Crude, Age-standardised or an age"
    sheet.raise_for_invalid_cells(~ages.build_mask(bool), column, problem)
    return ages


def _parse_age(label: str) -> str:
    if is_age_standardized(label) or labels.normalize_key(label) == "crude":
        return format_age_interval(ADULTS, is_age_standardized(label))
    interval = parse_age_interval(label)
    return format_age_interval(interval) if interval else ""
