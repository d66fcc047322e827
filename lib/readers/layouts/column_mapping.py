"""The role of each column of an annual table: as the user maps it, or by its name or its cells."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace

import pandas as pd

from ...data import labels
from ...data.labels import normalize_key
from ...data.table import KEYS
from ...errors import InputError
from ..categorical import encode_column
from ..merge import DEFAULT_LABELS
from ..parsing.headers import EstimateColumns, match_bound_columns, parse_header_labels
from ..parsing.numbers import is_numeric, normalize_cells
from ..parsing.years import parse_header_year
from ..sheet import Sheet

YEAR_COLUMNS = [
    *("year", "yearid", "years", "yr", "refdate", "timeperiod", "period", "time", "date", "day"),
    *("yearstart", "calendaryear", "fiscalyear", "financialyear", "yearofdeath", "yearofdiagnosis"),
    *("ano", "año", "année", "annee", "anno", "jahr", "jaar", "år", "rok", "год", "年份", "年"),
    *("periodo", "período"),
]
VALUE_COLUMNS = ["val", "value"]
# Names of a value column that say nothing of what is measured.
GENERIC_VALUE_COLUMNS = [
    *("mean", "meanvalue", "estimate", "obsvalue", "datavalue", "numericvalue", "values"),
    *("valor", "valeur", "wert"),
]
# A dimension's column is one of these, alone or followed by "name", "label" or "id".
COLUMN_STEMS = {name: [name] for name in KEYS} | {
    "cause": ["cause", "causeofdeathorinjury"],
    "location": ["location", "country"],
    "age": ["age", "agegroup"],
    "risk": ["rei", "risk", "riskfactor"],
    "population": ["populationgroup"],
}
# Other publishers' names. The first that is present counts.
THIRD_PARTY_COLUMNS = {
    "measure": ["indicatorname", "seriesname"],
    "metric": ["uom", "unit", "units", "unitmeasure", "unitofmeasure"],
    "cause": [
        *("disease", "causeofdeath", "underlyingcauseofdeath", "icd10", "icd10113causelist"),
        *("ucdicd10113causelist", "icdsubchapter", "ucdicdsubchapter", "icdchapter"),
        *("ucdicdchapter", "deathcause", "cancerlabel", "causa", "causademuerte"),
    ],
    "location": [
        *("entity", "countryregionworld", "countryorarea", "geo", "geography", "refarea"),
        *("locationdesc", "areaname", "area", "county", "residencecounty", "state"),
        *("residencestate", "province", "region", "censusdivision", "censusregion", "hhsregion"),
        *("countrycode", "iso3", "iso", "país", "pais", "pays", "provincia", "región", "região"),
        *("国家", "地区"),
    ],
    "sex": ["gender", "sexo", "sexe", "sesso", "geschlecht", "性别"],
    "age": [
        *("ageband", "agegrp", "agegroups", "singleyearages", "fiveyearagegroups"),
        *("tenyearagegroups", "ageattimeofdeath", "edad", "idade", "faixaetária", "âge"),
        *("altersgruppe", "年龄", "年龄组"),
    ],
}
LABEL_COLUMNS = {
    role: [stem + suffix for stem in stems for suffix in ("name", "label", "")]
    + THIRD_PARTY_COLUMNS.get(role, [])
    for role, stems in COLUMN_STEMS.items()
} | {"source": ["source"], "release": ["release"]}
ID_COLUMNS = {role: [f"{stem}id" for stem in stems] for role, stems in COLUMN_STEMS.items()}
ROLES = ["year", "value", "lower", "upper", *KEYS, "source", "release", "ignore"]
# Numeric columns that hold no estimates: row numbers, codes and standard errors.
NON_ESTIMATE_PATTERN = re.compile(
    r"^(?i:unnamed.*|index|row|no|x|v1|\W*\d*)$|[a-z](ID|Id|Code)$"
    r"|(?i:(^|[\W_])(id|code|fips|iso\d?|m49|rank|se|sd|error)$)"
)
US_GEORGIA = labels.LABELS_BY_ID["location"][533]
COUNT_UNITS = {"nr", "count", "persons", "people", "cases", "deaths"}
SAMPLE_ROWS = 1000

type ColumnRoles = Mapping[str, str]  # by column name


@dataclass(frozen=True)
class Layout:
    year: pd.Series | None  # None if each estimate's header is its year
    estimates: list[EstimateColumns]
    labels: dict[str, pd.Series]  # by role
    ids: dict[str, pd.Series]  # by role
    unmapped: list[pd.Series]


def parse_column_roles(columns: ColumnRoles | Iterable[str] | None) -> dict[str, str]:
    """Validate a mapping from column name to role, or parse one from NAME=ROLE strings."""
    if not isinstance(columns, Mapping):
        texts = [columns] if isinstance(columns, str) else columns or []
        columns = dict(text.rpartition("=")[::2] for text in texts)
    roles = {str(name).strip(): str(role).strip().lower() for name, role in columns.items()}
    for name, role in roles.items():
        if role not in ROLES or not name:
            raise InputError(
                f"Cannot map the column {name!r} to {role!r}. "
                f"Write NAME=ROLE, with one of these roles: {', '.join(ROLES)}."
            )
    return roles


def drop_columns(sheet: Sheet, names: Iterable[str]) -> Sheet:
    dropped = set(map(normalize_key, names))
    keep = [name not in dropped for name in sheet.columns]
    return sheet if all(keep) else replace(sheet, cells=sheet.cells.loc[:, keep])


def find_year_column(sheet: Sheet, roles: ColumnRoles) -> pd.Series | None:
    mapped = [normalize_key(name) for name, role in roles.items() if role == "year"]
    if sheet.has_column(*mapped):
        return sheet.get_column(*mapped)
    return drop_columns(sheet, roles).get_column(*YEAR_COLUMNS)


def find_layout(sheet: Sheet, roles: ColumnRoles) -> Layout:
    """Assign the columns of `sheet` to roles. The user's `roles` take precedence."""
    mapped: dict[str, list[pd.Series]] = {}
    for name, role in roles.items():
        if sheet.has_column(normalize_key(name)):
            mapped.setdefault(role, []).append(sheet.require_column(normalize_key(name)))
    rest = drop_columns(sheet, roles)
    names, ids = (
        rest.get_columns({role: known[role] for role in known if role not in mapped})
        for known in (LABEL_COLUMNS, ID_COLUMNS)
    )
    year = find_year_column(sheet, roles)
    value = None if "value" in mapped else rest.get_column(*VALUE_COLUMNS)
    assigned = {c.name for c in [*names.values(), *ids.values(), year, value] if c is not None}
    free = [rest.cells.iloc[:, i] for i, name in enumerate(rest.cells) if name not in assigned]

    estimates = _find_estimates(year, mapped.get("value", [] if value is None else [value]), free)
    if not estimates:
        raise _build_missing_column_error(sheet, "year" if year is None else "value", free)
    _add_mapped_bounds(sheet, estimates, mapped)
    used = {id(column) for estimate in estimates for column in estimate.cells.values()}
    unmapped = [column for column in free if id(column) not in used] + mapped.get("year", [])[1:]
    if sex_columns := [column for column in unmapped if _is_sex_column(column)]:
        names = {"sex": sex_columns[0]} | names
        unmapped = [column for column in unmapped if column is not names["sex"]]
    if "location" in names and normalize_key(str(names["location"].name)).endswith("state"):
        names["location"] = _qualify_lone_georgia(names["location"])
    joined = {role: _join_columns(mapped[role]) for role in mapped if role in LABEL_COLUMNS}
    return Layout(year, estimates, _parse_indicator_columns(names) | joined, ids, unmapped)


def use_ids_as_labels(layout: Layout) -> Layout:
    """Return `layout` for IDs that are not IHME's, which count only where there are no names."""
    redundant = [column for role, column in layout.ids.items() if role in layout.labels]
    unmapped = layout.unmapped + redundant
    return replace(layout, labels=layout.ids | layout.labels, ids={}, unmapped=unmapped)


def add_population_column(layout: Layout) -> Layout:
    """Return `layout` with a numeric Population column beside its value column as an estimate."""
    for column in layout.unmapped if layout.year is not None else []:
        if normalize_key(str(column.name)) == "population" and _is_estimate_column(column):
            estimates = [*layout.estimates, EstimateColumns("Population", {"value": column})]
            unmapped = [other for other in layout.unmapped if other is not column]
            return replace(layout, estimates=estimates, unmapped=unmapped)
    return layout


def format_column_option(column: pd.Series, role: str) -> str:
    return f'--column "{column.name}={role}"'


def _find_estimates(
    year: pd.Series | None, values: list[pd.Series], free: list[pd.Series]
) -> list[EstimateColumns]:
    if year is None:
        by_year = [column for column in values or free if parse_header_year(str(column.name)).year]
        return [EstimateColumns(str(column.name), {"value": column}) for column in by_year]
    if values:
        return match_bound_columns(free, values)
    numeric = list(filter(_is_estimate_column, free))
    if generic := [c for c in numeric if normalize_key(str(c.name)) in GENERIC_VALUE_COLUMNS]:
        # IHME's covariates have mean_value, lower_value and upper_value.
        value = generic[0].rename("value") if "value" in str(generic[0].name) else generic[0]
        (estimate,) = match_bound_columns([c for c in numeric if c is not generic[0]], [value])
        return [EstimateColumns("", estimate.cells | {"value": generic[0]})]
    return match_bound_columns(numeric)


def _add_mapped_bounds(
    sheet: Sheet, estimates: list[EstimateColumns], mapped: dict[str, list[pd.Series]]
) -> None:
    for bound in {"lower", "upper"} & set(mapped):
        if len(mapped[bound]) != len(estimates):
            raise InputError(
                f"{sheet.name} has {len(estimates)} columns of values and {len(mapped[bound])} of "
                f"{bound} bounds. Name as many of each with --column, in the same order."
            )
        for estimate, column in zip(estimates, mapped[bound], strict=True):
            estimate.cells[bound] = column


def _is_estimate_column(column: pd.Series) -> bool:
    if NON_ESTIMATE_PATTERN.search(str(column.name)):
        return False
    distinct = normalize_cells(column.drop_duplicates().iloc[:SAMPLE_ROWS]).str.rstrip("%")
    return bool(is_numeric(distinct[distinct != ""]).mean() > 0.5)


def _is_sex_column(column: pd.Series) -> bool:
    if column.dtype.kind in "iuf":
        return False
    keys = {normalize_key(str(cell)) for cell in column.unique()[:10]}
    sexes = {labels.ENGLISH_LABELS["sex"].get(key) for key in keys}
    return None not in sexes and bool(sexes - {"Both"})


def _parse_indicator_columns(columns: dict[str, pd.Series]) -> dict[str, pd.Series]:
    """Derive the metric from a unit column, and the metric, sex and age from an indicator name."""

    def extract_labels(source_role: str, role: str) -> pd.Series:
        def parse_label(text: str) -> str:
            if role == source_role and normalize_key(text) in COUNT_UNITS:
                return "Number"
            default = text if role == source_role else DEFAULT_LABELS[role]
            return parse_header_labels(text).get(role, default)

        column = columns[source_role]
        parsed = encode_column(column, parse_label).to_strings()
        return pd.Series(parsed, column.index, name=column.name)

    def is_third_party(role: str) -> bool:
        return (
            role in columns and normalize_key(str(columns[role].name)) in THIRD_PARTY_COLUMNS[role]
        )

    if is_third_party("metric"):
        columns = columns | {"metric": extract_labels("metric", "metric")}
    if is_third_party("measure"):
        return {
            role: extract_labels("measure", role) for role in ["metric", "sex", "age"]
        } | columns
    return columns


def _qualify_lone_georgia(states: pd.Series) -> pd.Series:
    """Without other states beside it, nothing later could tell the state from the country."""
    return states.replace("Georgia", US_GEORGIA) if (states == "Georgia").all() else states


def _join_columns(columns: list[pd.Series]) -> pd.Series:
    """Join several columns of one role into one, with labels such as `Texas, Hispanic`."""
    joined = encode_column(columns[0], str)
    for column in columns[1:]:
        pairs = joined.zip_with(encode_column(column, str))
        joined = pairs.map(lambda pair: ", ".join(filter(None, pair)))
    return pd.Series(joined.to_strings(), columns[0].index, name=columns[0].name)


def _build_missing_column_error(sheet: Sheet, role: str, free: list[pd.Series]) -> InputError:
    def is_candidate(column: pd.Series) -> bool:
        text = normalize_cells(column.iloc[:SAMPLE_ROWS])
        pattern = r"\b(?:19|20)\d\d\b" if role == "year" else r"\d"
        return bool(column.name and text.str.contains(pattern).mean() > 0.5)

    options = (format_column_option(column, role) for column in free if is_candidate(column))
    return InputError(
        f"{sheet.name} has no {role} column; it has: {', '.join(sheet.cells.columns)[:300]}. "
        f"If one of them holds the {role}s, name it with {next(options, f'--column NAME={role}')}."
    )
