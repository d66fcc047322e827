"""The section on WHO's target to halt the rise in diabetes, and the table of any target."""

from collections.abc import Sequence

import pandas as pd

from ...analysis.policy import HALT_THE_RISE
from ...data.table import KEYS
from ...formatting import format_interval, format_number
from ...policy.premature_mortality import DIABETES_CAUSES
from ...policy.targets import Target
from ..page import LabeledParagraph, Note, Section, Table
from ..series import format_subgroup, join_labels
from .reliability import MAX_EXPANDED_ROWS
from .report_data import ReportData, ReportPart
from .text_formatting import describe_change, format_signed_percent

TITLE = "Will the rise in diabetes be halted?"
DOWNLOAD_ADVICE = (
    f"WHO's target is no increase over {HALT_THE_RISE.baseline_year} in the age-standardized "
    "prevalence of diabetes. To evaluate it, download that rate from "
    f"{HALT_THE_RISE.baseline_year} on, and project it to {HALT_THE_RISE.target_year} or later."
)
DEFINITION_NOTE = (
    "WHO defines the target on its own estimates of diabetes in adults, which differ from GBD's. "
    "It first set the target for 2025, and then extended it to 2030."
)
METHOD = (
    "The probability of meeting a target is that of the projected change from the baseline year. "
    "An error in the level moves the baseline too, and so does not count."
)


def build_part(data: ReportData) -> ReportPart:
    if (rows := data.analysis.policy.halt_the_rise) is None:
        is_relevant = data.estimates.forecast is not None and any(
            series.key.measure == "Prevalence" and series.key.cause in DIABETES_CAUSES
            for series in data.estimates.series
        )
        return ReportPart([Section(TITLE, [Note(DOWNLOAD_ADVICE)])] if is_relevant else [])
    rows = data.catalog[KEYS].merge(rows)
    target, names = HALT_THE_RISE, list_row_names(rows)
    lead_index = find_lead_index(data, rows)
    lead, subject = rows.iloc[lead_index], names[lead_index]
    finding = (
        f"{subject and f'{subject}: '}the age-standardized prevalence of diabetes "
        f"{describe_change(lead['projected_change'], 'rises', 'falls')} from "
        f"{target.baseline_year} to {target.target_year} in the projection. The probability that "
        f"it is then no higher than in {target.baseline_year} is "
        f"{format_probability(lead['probability'])}."
    )
    finding = finding[0].upper() + finding[1:]
    introduction = (
        f"WHO's target is no increase over {target.baseline_year} in the age-standardized "
        f"prevalence of diabetes. {finding}"
    )
    if len(rows) > 1:
        introduction += (
            f" The target is more likely met than missed in {(rows['probability'] > 0.5).sum():,} "
            f"of the {len(rows):,} rows below."
        )
    table = build_target_table(rows, names, target, "Prevalence per 100,000")
    return ReportPart(
        [Section(TITLE, [introduction, table, Note(DEFINITION_NOTE)])],
        summary=[LabeledParagraph("WHO's target to halt the rise", finding)],
        methods=[LabeledParagraph("Targets", METHOD)],
        tables={"targets.csv": rows},
        sheets={"Halt the rise": rows},
    )


def build_target_table(
    rows: pd.DataFrame, names: Sequence[str], target: Target, quantity: str
) -> Table:
    """Format `rows` of `evaluate_target`. `quantity` heads the values, with their unit."""
    changes = rows[["projected_change", "projected_change_lower", "projected_change_upper"]]
    annual = f"Change a year to {target.target_year}"
    columns = {
        ("", "Series"): [name or "All" for name in names],
        (quantity, str(target.baseline_year)): list(map(format_number, rows["baseline_value"])),
        (quantity, str(target.target_year)): list(map(format_number, rows["projected_value"])),
        ("Change, % (95% interval)", f"Since {target.baseline_year}"): [
            format_interval(change, lower, upper, pattern="+z.1f")
            for change, lower, upper in changes.to_numpy()
        ],
        (annual, "Projected"): list(map(format_signed_percent, rows["projected_annual_change"])),
        (annual, "Required"): list(map(format_signed_percent, rows["required_annual_change"])),
        ("", "Probability"): list(map(format_probability, rows["probability"])),
    }
    caption = (
        "The projection against the target, and the probability of meeting it. Changes a year are "
        "from the last estimate."
    )
    return Table(pd.DataFrame(columns), caption, collapsed=len(rows) > MAX_EXPANDED_ROWS)


def list_row_names(rows: pd.DataFrame) -> list[str]:
    """Return each row's location and sex, and its cause and age if those tell rows apart."""
    varying = [name for name in ("cause", "age") if name in rows and rows[name].nunique() > 1]
    return [
        join_labels(row["location"], format_subgroup(row["sex"], ""), *(row[x] for x in varying))
        for row in rows.to_dict("records")
    ]


def find_lead_index(data: ReportData, rows: pd.DataFrame) -> int:
    """Return the position of the first row of the summary's location, or else 0."""
    return int((rows["location"] == data.estimates.lead.key.location).argmax())


def format_probability(probability: float) -> str:
    """Return a whole percentage. The tails are not calibrated beyond 1% and 99%."""
    return (
        "under 1%"
        if probability < 0.01
        else "over 99%"
        if probability > 0.99
        else f"{probability:.0%}"
    )
