"""The methods of the burden report, ready for a paper, with the data's citation."""

from collections.abc import Sequence
from importlib.metadata import version

from ...data.table import IHME_CREDIT, UNNAMED_SOURCE, compute_table_digest
from ...formatting import format_list, format_quantity, format_year_range
from ..page import Block, Bullets, LabeledParagraph, Note, Section
from ..series import UNSPECIFIED
from .reliability import describe_checks
from .report_data import ReportData
from .text_formatting import describe_all_locations, lowercase_label

GBD_CITATION = (
    "Global Burden of Disease Collaborative Network. Global Burden of Disease Study {0} (GBD {0}) "
    "Results. Seattle, United States: Institute for Health Metrics and Evaluation (IHME). "
    "Available from https://vizhub.healthdata.org/gbd-results/."
)


def build_section(data: ReportData, part_methods: Sequence[Block]) -> Section:
    """Describe the data and the projection, then `part_methods`, the citation and the software."""
    estimates = data.estimates
    blocks: list[Block] = [LabeledParagraph("Data", _describe_data(data))]
    if totals := _describe_totals(data):
        blocks.append(LabeledParagraph("Totals and rates", " ".join(totals)))
    if estimates.forecast is not None:
        years = format_year_range(estimates.forecast["year"].unique())
        opening = f"We projected {years}, and report the median. These assumptions shape it:"
        blocks += [
            LabeledParagraph("Projection", opening),
            Bullets(data.get_forecast_attribute("assumptions")),
            LabeledParagraph("Checks and limits", describe_checks(data)),
        ]
    software = (
        f"burdencast {version('burdencast')}. Input: {format_list(data.inputs, 20)} (digest of the "
        f"selected data: {compute_table_digest(data.analysis.selected_table)[:16]})."
    )
    closing = [*_build_citation(data), LabeledParagraph("Software", software)]
    return Section("Methods", [*blocks, *part_methods, *closing])


def _describe_data(data: ReportData) -> str:
    catalog, estimates = data.catalog, data.estimates
    measures, causes = (
        format_list([lowercase_label(x) for x in catalog[key].unique() if x != UNSPECIFIED], 6)
        for key in ("measure", "cause")
    )
    locations = describe_all_locations(data.input_locations)
    text = (
        f"We analysed annual estimates{measures and f' of {measures}'}"
        f"{causes and f' for {causes}'}{locations and f' in {locations}'}, "
        f"{format_year_range(estimates.table['year'].unique())}, from {data.data_name}."
    )
    if count := estimates.missing_value_count:
        text += f" Within them, {format_quantity(count, 'yearly value')} had no estimate."
    return text


def _describe_totals(data: ReportData) -> list[str]:
    """Say which series were computed here, by `--add` or for the summary, not by the source."""
    added_keys, totals = data.analysis.added_keys, data.analysis.totals
    if added_keys is None or added_keys.empty:
        return []
    return [
        f"We computed {len(added_keys):,} of the {len(data.catalog):,} series ourselves, from the "
        f"others; they are not estimates of {data.data_name}. history.csv marks them as added.",
        *data.estimates.table.attrs.get("totals_methods", []),
        *(totals.methods if totals and len(totals.history) else []),
    ]


def _build_citation(data: ReportData) -> list[Block]:
    citation = " ".join(data.estimates.table.attrs.get("citations", []))
    release_years = {p.release_year for p in data.provenances if p.is_gbd and not p.is_simulated}
    blocks: list[Block] = []
    if not citation and None in release_years:
        blocks.append(
            Note(
                "The input does not name its GBD release, so it cannot be cited. Give the zip as "
                'downloaded, or name the release with --release "GBD 2021".'
            )
        )
    citation = citation or " ".join(map(GBD_CITATION.format, sorted(filter(None, release_years))))
    if text := f"{citation} {data.credit}".strip():
        blocks.append(LabeledParagraph("Citation", text))
    if UNNAMED_SOURCE in data.sources and IHME_CREDIT not in data.credit:
        blocks.append(f"The input names no source. If it comes from GBD, print: {IHME_CREDIT}")
    return blocks
