"""WHO's diabetes prevalence: the GHO API, its portal, data.who.int, xMart and HDX."""

import re

import numpy as np

from ...data import countries, labels
from ...data.ages import AgeInterval, format_age_interval
from ...data.locations import normalize_location
from ...errors import InputError
from ..categorical import Categorical, compute_series_ids, encode_column, repeat_value
from ..merge import DEFAULT_LABELS, RowBatch
from ..parsing.estimates import read_estimates
from ..parsing.headers import EstimateColumns
from ..parsing.numbers import normalize_cells, parse_integer
from ..sheet import Sheet
from .unmapped_columns import add_unmapped_columns_note

CRUDE_INDICATOR = "NCD_DIABETES_PREVALENCE_CRUDE"
STANDARDIZED_INDICATOR = "NCD_DIABETES_PREVALENCE_AGESTD"
PERCENT_TO_RATE = 1000
RATE_DECIMALS = 9  # so that 0.071 becomes 7,100, and not 7,099.999999999999
# Row counts at which the API and the portal are reported to truncate a download silently.
TRUNCATION_ROW_COUNTS = {1000, 30_000}

INDICATOR_COLUMNS = ["indicatorcode", "indcode", "ghocode"]
YEAR_COLUMNS = ["timedim", "period", "dimtime", "yeardisplay"]
AREA_COLUMNS = ["spatialdim", "spatialdimvaluecode", "geonameshort", "dimgeocodem49"]
LOCATION_COLUMNS = [*AREA_COLUMNS, "dimgeocodeiso3", "countrycode", "location"]
ESTIMATE_COLUMNS = {
    "value": [
        *("numericvalue", "factvaluenumeric", "rateper100n", "percentpopn", "valuenumeric"),
        "numeric",
    ],
    "lower": ["low", "factvaluenumericlow", "rateper100nl", "percentpopnl", "valuenumericlower"],
    "upper": ["high", "factvaluenumerichigh", "rateper100nu", "percentpopnu", "valuenumericupper"],
}
# Columns that hold the sex and the age band, in any order.
BREAKDOWN_COLUMNS = [
    ["dimsex"],
    ["dimage"],
    ["dimensioncode"],
    *([f"dim{n}valuecode", f"dim{n}", f"dimmember{n}code"] for n in range(1, 10)),
]
# WHO's record metadata, and the columns that repeat those above in words.
METADATA_PATTERN = re.compile(
    r"(record)?id|date.*|language|(fact)?comments|indicator|ind(id|uuid|percode|name)|islatestyear"
    r"|(parent|dim|fact|timedim|spatialdim|datasource|sys|gho|location|period|value|region).*"
    r"|(start|end)year|countrydisplay|observationstatus"
)
SEX_LABELS = {"btsx": "Both", "mle": "Male", "fmle": "Female"} | labels.ENGLISH_LABELS["sex"]
ADULT_AGE_PATTERN = re.compile(r"(?:agegroup)?(?:years(\d+)plus|yge(\d+))|(\d+)\+ years")
# The label of each aggregate, and its codes and names in WHO's files.
AREAS = {
    "World Bank High Income": ["WB_HI", "910"],
    "World Bank Upper Middle Income": ["WB_UMI", "914"],
    "World Bank Lower Middle Income": ["WB_LMI", "912"],
    "World Bank Low Income": ["WB_LI", "911"],
    "World Bank Middle Income": ["WB_MI", "Middle-income economies"],
    "African Region": ["AFR", "Africa"],
    "Region of the Americas": ["AMR", "Americas"],
    "Eastern Mediterranean Region": ["EMR", "Eastern Mediterranean"],
    "European Region": ["EUR", "Europe"],
    "South-East Asia Region": ["SEAR", "South-East Asia"],
    "Western Pacific Region": ["WPR", "Western Pacific"],
    "Global": ["1"],
}
AREA_LABELS = {labels.normalize_key(code): area for area, codes in AREAS.items() for code in codes}


def is_who(sheet: Sheet) -> bool:
    """An indicator code alone does not decide, since the World Bank's files have one too."""
    has_indicator_by_year = sheet.has_column(*INDICATOR_COLUMNS) and sheet.has_column(*YEAR_COLUMNS)
    return has_indicator_by_year or sheet.has_column(*AREA_COLUMNS)


def read_who_sheet(sheet: Sheet) -> RowBatch:
    """Return the rows, with the percentage of adults converted to a rate per 100,000."""
    is_standardized = _parse_indicator(sheet).map(STANDARDIZED_INDICATOR.__eq__)
    cells = sheet.get_columns(ESTIMATE_COLUMNS)
    cells["value"] = sheet.require_column(*ESTIMATE_COLUMNS["value"])
    batch = read_estimates(sheet, sheet.require_column(*YEAR_COLUMNS), [EstimateColumns("", cells)])
    invalid = (batch["value"] < 0) | (batch["value"] > 100)
    sheet.raise_for_invalid_cells(invalid, cells["value"], "is not a percentage")
    areas = sheet.require_column(*LOCATION_COLUMNS)
    location = encode_column(areas, parse_area)
    sheet.raise_for_invalid_cells(~location.build_mask(bool), areas, "is empty")
    sex, min_age = _parse_breakdowns(sheet)
    age = min_age.zip_with(is_standardized).map(
        lambda pair: format_age_interval(AgeInterval(int(pair[0]), np.inf), pair[1])
    )
    known = {*INDICATOR_COLUMNS, *YEAR_COLUMNS, *LOCATION_COLUMNS}.union(*ESTIMATE_COLUMNS.values())
    unmapped = [
        name not in known and not METADATA_PATTERN.fullmatch(name) for name in sheet.columns
    ]
    add_unmapped_columns_note(sheet, (column for _, column in sheet.cells.loc[:, unmapped].items()))
    comments = sheet.get_column("comments", "factcomments")
    simulated = comments is not None and normalize_cells(comments).str.contains("simulated").any()
    batch = build_prevalence_batch(batch, PERCENT_TO_RATE, "Simulated WHO" if simulated else "WHO")
    return batch | {"location": location, "sex": sex, "age": age}


def build_prevalence_batch(batch: RowBatch, rate_factor: float, source: str) -> RowBatch:
    """Label `batch` as diabetes prevalence. Its values times `rate_factor` are per 100,000."""
    constants = DEFAULT_LABELS | {"measure": "Prevalence", "metric": "Rate", "source": source}
    constants |= {"cause": "Diabetes mellitus"}
    keys = {name: repeat_value(label, len(batch["year"])) for name, label in constants.items()}
    rates = {name: (batch[name] * rate_factor).round(RATE_DECIMALS) for name in ESTIMATE_COLUMNS}
    return batch | keys | rates


def parse_area(area: str) -> str:
    """Return the location label of a name, an ISO3 code, an M49 code or a code of WHO's."""
    if not (area := labels.clean_label(area)):
        return ""
    if not np.isnan(code := parse_integer(area)):
        by_m49 = {
            int(row["m49"]): row["name"] for row in countries.load_country_rows() if row["m49"]
        }
        return by_m49.get(int(code)) or AREA_LABELS.get(f"{code:.0f}", f"M49 {code:03.0f}")
    aggregate = AREA_LABELS.get(labels.normalize_key(area)) or labels.parse_income_group(area)
    return aggregate or normalize_location(area.upper() if len(area) == 3 else area)


def reject_truncated_download(sheet: Sheet, batch: RowBatch) -> None:
    series_ids = compute_series_ids([batch["location"], batch["sex"], batch["age"]])
    lengths = np.unique(series_ids, return_counts=True)[1]
    if len(series_ids) in TRUNCATION_ROW_COUNTS and np.ptp(lengths):
        raise InputError(
            f"{sheet.name} has exactly {len(series_ids):,} rows and series of unequal length, so "
            "WHO's site cut it short. Download fewer areas, sexes or ages, or use --who api."
        )


def _parse_indicator(sheet: Sheet) -> Categorical[str]:
    column = sheet.require_column(*INDICATOR_COLUMNS)
    codes = encode_column(column, lambda code: labels.clean_label(code).upper())
    invalid = codes.build_mask(lambda code: code not in (CRUDE_INDICATOR, STANDARDIZED_INDICATOR))
    if invalid.any():
        titles = sheet.get_column("indicator", "indname", "ghodisplay")
        title = "" if titles is None else f"({str(titles[invalid].iloc[0])[:150]}) "
        remedy = f"Download WHO's indicator {CRUDE_INDICATOR} or {STANDARDIZED_INDICATOR}."
        sheet.raise_for_invalid_cells(invalid, column, f"{title}is not diabetes prevalence", remedy)
    return codes


def _parse_breakdowns(sheet: Sheet) -> tuple[Categorical[str], Categorical[str]]:
    """Return each row's sex, and the first age of its open-ended age band."""
    sex = min_age = repeat_value("", len(sheet.cells))
    for names in BREAKDOWN_COLUMNS:
        if (column := sheet.get_column(*names)) is not None:
            sexes, ages = encode_column(column, _parse_sex), encode_column(column, _parse_min_age)
            is_known = sexes.build_mask(bool) | ages.build_mask(bool)
            invalid = (normalize_cells(column) != "") & ~is_known
            sheet.raise_for_invalid_cells(invalid, column, "is neither a sex nor an adult age band")
            sex, min_age = sex.zip_with(sexes).map(max), min_age.zip_with(ages).map(max)
    for name, parsed in {"sex": sex, "age band": min_age}.items():
        sheet.raise_for_invalid_cells(
            ~parsed.build_mask(bool),
            sheet.require_column(*INDICATOR_COLUMNS),
            f"comes without its {name}",
            f"WHO has a value for each {name}: use its own download, or NCD-RisC's.",
        )
    return sex, min_age


def _parse_sex(code: str) -> str:
    return SEX_LABELS.get(labels.normalize_key(code).removeprefix("sex"), "")


def _parse_min_age(code: str) -> str:
    match = ADULT_AGE_PATTERN.fullmatch(labels.normalize_key(code))
    match = match or ADULT_AGE_PATTERN.fullmatch(labels.clean_label(code))
    return match[match.lastindex or 1] if match else ""
