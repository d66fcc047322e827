"""An annual table of any layout but WHO's and NCD-RisC's, with its labels still unresolved."""

import numpy as np
import pandas as pd

from ...data import labels
from ...data.provenance import parse_provenance
from ...data.table import UNKNOWN_RELEASE
from ...data.units import PERCENT_0_100
from ..categorical import Categorical, concat_columns, encode_column, repeat_value
from ..merge import DEFAULT_LABELS, RowBatch
from ..parsing import citations, percentages
from ..parsing.estimates import NUMERIC_COLUMNS, read_estimates
from ..parsing.label_resolution import IdAndName, UnresolvedTable, get_canonical_label
from ..sheet import Sheet
from . import gbd
from .column_mapping import (
    ColumnRoles,
    Layout,
    add_population_column,
    find_layout,
    use_ids_as_labels,
)
from .dimensions import Dimensions, infer_count_metric, read_dimensions
from .unmapped_columns import reject_projections, validate_unmapped_columns


def read_annual_table(
    sheet: Sheet, roles: ColumnRoles, release: str = UNKNOWN_RELEASE, is_history: bool = True
) -> UnresolvedTable:
    """Read `sheet`, with the user's column `roles` and `release`.

    If `is_history`, projected values and years after the release are rejected.
    """
    gbd.validate_annual_levels(sheet)
    from_gbd, layout = gbd.is_gbd(sheet), find_layout(sheet, roles)
    if from_gbd:
        layout = gbd.adjust_layout(sheet, layout)
    else:
        layout = use_ids_as_labels(layout)
        layout = layout if "value" in roles.values() else add_population_column(layout)
    batch, dimensions = _read_values(sheet, layout, from_gbd)
    dimensions = infer_count_metric(sheet, dimensions, batch["value"])
    if is_history:
        reject_projections(sheet, layout)
    validate_unmapped_columns(sheet, layout, dimensions, batch)
    last_year = int(batch["year"].max())
    batch |= _read_provenance(sheet, layout, release, last_year, from_gbd)
    if is_history and from_gbd and "release" not in layout.labels:
        citations.validate_last_year(sheet.name, batch["release"].get_value(0), last_year)
    return UnresolvedTable(sheet.name, batch, dimensions, from_gbd)


def _read_values(sheet: Sheet, layout: Layout, from_gbd: bool) -> tuple[RowBatch, Dimensions]:
    """Read the rows. Every Percent becomes a fraction, or gets the metric `PERCENT_0_100`."""
    dimensions = read_dimensions(sheet, layout, from_gbd)
    metrics = dimensions["metric"].map(lambda entry: get_canonical_label("metric", entry))
    is_percent = metrics.build_mask("Percent".__eq__)
    estimates, has_sign = percentages.strip_percent_signs(
        layout.estimates, is_percent | metrics.build_mask(PERCENT_0_100.__eq__)
    )
    batch = read_estimates(sheet, layout.year, estimates)
    columns = [estimate.cells["value"] for estimate in layout.estimates]
    cells = pd.concat(columns).rename(columns[0].name if len(columns) == 1 else "value")
    if from_gbd:
        gbd.validate_bounds(sheet, batch, cells)
    to_divide, fractions = is_percent & has_sign, np.where(is_percent, batch["value"], np.nan)
    fractions[has_sign] = np.nan
    if not percentages.is_out_of_100(sheet, cells, fractions, dimensions):
        if from_gbd:
            gbd.reject_rounded_percent(sheet, cells, fractions)
    else:
        action = "divided by 100" if from_gbd else f"given the metric {PERCENT_0_100}"
        remark = f"is above 1, so every Percent is taken to be out of 100, and is {action}"
        sheet.add_cell_note(fractions > percentages.MAX_FRACTION, cells, remark)
        to_divide = is_percent & from_gbd
        if not from_gbd:
            renamed = metrics.map(lambda metric: PERCENT_0_100 if metric == "Percent" else metric)
            dimensions["metric"] = renamed.map(lambda metric: IdAndName(None, metric))
    for name in NUMERIC_COLUMNS:
        batch[name][to_divide] /= 100
    return batch, dimensions


def _read_provenance(
    sheet: Sheet, layout: Layout, requested_release: str, last_year: int, from_gbd: bool
) -> dict[str, Categorical[str]]:
    """Return the batch's `source` and `release` columns."""

    def read_column(role: str) -> Categorical[str]:
        if role not in layout.labels:
            return repeat_value("", len(sheet.cells) * len(layout.estimates))
        column = encode_column(layout.labels[role], labels.clean_label)
        return concat_columns([column] * len(layout.estimates))

    stated = read_column("release").map(citations.normalize_release)
    detected = {release: release for release in stated.categories}
    if list(detected) == [UNKNOWN_RELEASE]:
        texts = [sheet.citation, sheet.surrounding_text]
        detected[UNKNOWN_RELEASE] = citations.detect_release(sheet.name, texts, last_year)
    resolved = {
        label: citations.resolve_release(sheet.name, release, requested_release)
        for label, release in detected.items()
    }
    is_gbd = from_gbd or any(parse_provenance("", name).is_gbd for name in detected.values())
    default_source = "GBD" if is_gbd else DEFAULT_LABELS["source"]
    source = read_column("source").map(lambda label: label or default_source)
    # WHO's rows belong to no GBD release, even in one file with GBD's.
    release = source.zip_with(stated).map(
        lambda pair: pair[1] if parse_provenance(pair[0]).is_observed else resolved[pair[1]]
    )
    return {"source": source, "release": release}
