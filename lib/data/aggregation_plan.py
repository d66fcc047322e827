"""Which of a table's sexes or ages partition a total, and what they leave out."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ..formatting import format_list
from .ages import (
    ALL_AGES,
    LIFETIME,
    AgeInterval,
    find_exact_tiling,
    format_age_interval,
    get_age_extent,
    is_all_ages,
    parse_age_group,
    parse_age_intervals,
    tile_ages,
)
from .implied_population import POPULATION
from .sexes import BOTH, FEMALE, MALE, OTHER_SEX, parse_sex
from .strata import NUMBER_LAYER, RATE_LAYER, Block, Strata, Subject

# A total keeps its name if it lacks at most this fraction of its population or count.
NEGLIGIBLE_FRACTION = 0.001
MAX_LISTED_NAMES = 12


class Aggregation(NamedTuple):
    total: str  # the label that was requested
    label: str  # `total`, or a label that shows how the parts fall short of it
    partitions: Sequence[Sequence[str]] = ()
    """Alternative sets of parts. Each year takes the first that has all its values."""
    notes: Sequence[str] = ()
    optional_parts: Sequence[str] = ()  # added in the years in which they have a value
    omits_ages: bool = False  # ages without cases are absent, so the denominators fall short


def plan_sex_total(block: Block, strata: Strata) -> Aggregation:
    sexes = {label: parse_sex(label) for label in block.labels}
    labels = {sex: label for label, sex in sexes.items()}
    parts = [labels[sex] for sex in (MALE, FEMALE) if sex in labels]
    others = [label for label, sex in sexes.items() if sex == OTHER_SEX]
    if block.is_residual and (parts or others):
        return Aggregation(BOTH, BOTH, [()], optional_parts=parts + others)
    if missing := [sex for sex in (MALE, FEMALE) if sex not in labels]:
        ages = strata.keys["age"].iloc[block.indices[:, 0]].unique()
        note = f"{BOTH} is not added where the table lacks {missing[0]}: {format_list(ages)}."
        return Aggregation(BOTH, BOTH, notes=[note])
    unparsed = [label for label, sex in sexes.items() if sex is None]
    return Aggregation(BOTH, BOTH, [parts], _describe_unparsed(BOTH, "sex", unparsed), others)


class AgePlanner:
    """Distinguishes the ages that a cause cannot have, which GBD omits, from unselected ones."""

    def __init__(self, strata: Strata) -> None:
        self.strata = strata
        self.blocks: dict[Subject, list[Block]] = {}
        for block in strata.iter_blocks("age"):
            if _parse_age_groups(block.labels) and not block.is_residual:
                self.blocks.setdefault(block.subject, []).append(block)
        self.ages = {
            subject: _parse_age_groups([label for block in blocks for label in block.labels])
            for subject, blocks in self.blocks.items()
        }
        self.complete_subjects = set(filter(self._has_all_cases, self.blocks))

    def plan_total(self, block: Block, target: AgeInterval = LIFETIME) -> Aggregation:
        """Plan the sum over `target`. All ages that the block cannot fill get a narrower label."""
        total, ages = format_age_interval(target), _parse_age_groups(block.labels)
        unknown = [label for label in block.labels if parse_age_group(label).is_unknown]
        if block.is_residual:
            parts = [x for x in ages if ages[x] == target][:1] or list(tile_ages(ages, target))
            parts += unknown * (target == LIFETIME)
            return Aggregation(total, total, [()] if parts else (), optional_parts=parts)
        unparsed = [label for label in block.labels if not any(parse_age_group(label))]
        notes = _describe_unparsed(total, "age", unparsed)
        if not ages:
            note = f"{total} is not added or standardized where the table has no age groups."
            return Aggregation(total, total, notes=[note, *notes])

        extent = get_age_extent(ages)
        covered = AgeInterval(max(target.start, extent.start), min(target.end, extent.end))
        partitions = self._list_partitions(block, covered)
        is_complete = covered == target or (
            block.subject in self.complete_subjects
            and extent == get_age_extent(self.ages[block.subject])
        )
        if not partitions or not (is_complete or target == LIFETIME):
            note = (
                f"{total} is not added where the ages are {format_list(ages, MAX_LISTED_NAMES)}: "
                "they overlap, have a gap, or do not end at its bounds."
            )
            return Aggregation(total, total, notes=[note, *notes])

        label, absent = total, _format_complement(covered, target)
        if not is_complete:
            label = format_age_interval(covered)
            notes.append(f"The table lacks ages {absent}, so its ages combine only to {label}.")
            partitions = [parts for parts in partitions if len(parts) > 1]
        elif absent:
            notes.append(
                f"{block.subject.cause} is taken to have no cases at ages {absent}, which GBD "
                "omits where a cause cannot occur."
            )
        if unknown and label != ALL_AGES:
            notes.append(f"{label} leaves out the records of age {format_list(unknown)}.")
        optional = unknown * (label == ALL_AGES)
        return Aggregation(total, label, partitions, notes, optional, is_complete and bool(absent))

    def plan_alignment(self, block: Block) -> list[Aggregation]:
        """Plan the age groups that the subject has elsewhere, and `block` has only in parts."""
        ages = _parse_age_groups(block.labels)
        return [
            Aggregation(label, label, partitions)
            for label, interval in self.ages.get(block.subject, {}).items()
            if interval not in ages.values()
            and (partitions := self._list_partitions(block, interval))
        ]

    def _list_partitions(self, block: Block, interval: AgeInterval) -> list[tuple[str, ...]]:
        """Return the finest tiling of `interval`, then those of years that lack a part."""
        ages = np.array(list(_parse_age_groups(block.labels)))
        if not (finest := find_exact_tiling(ages.tolist(), interval)):
            return []
        has_value = ~np.isnan(self.strata.layers[block.get_indices(ages), : RATE_LAYER + 1])
        masks = has_value.any(axis=2).swapaxes(1, 2).reshape(-1, len(ages))  # [case, age]
        masks = np.unique(masks[~masks[:, np.isin(ages, finest)].all(axis=1)], axis=0)
        others = [find_exact_tiling(ages[mask].tolist(), interval) for mask in masks]
        return list(dict.fromkeys([finest, *sorted(filter(None, others), key=len, reverse=True)]))

    def _has_all_cases(self, subject: Subject) -> bool:
        """Return whether the table proves that `subject` has no cases outside its age groups.

        Its own All ages decides. Without one, each end needs zeros throughout: in the outermost
        group, or in the further groups of the cause's other measures.
        """
        if subject.measure == POPULATION:
            return False
        blocks, layers = self.blocks[subject], self.strata.layers
        extent = get_age_extent(self.ages[subject])
        gap = size = 0.0
        for block in blocks:
            totals = list(filter(is_all_ages, block.labels))
            if totals and (parts := find_exact_tiling(_parse_age_groups(block.labels), extent)):
                total = layers[block.get_indices(totals)[:, 0], NUMBER_LAYER]
                gaps = abs(layers[block.get_indices(parts), NUMBER_LAYER].sum(axis=1) - total)
                gap, size = gap + np.nansum(gaps), size + abs(total[~np.isnan(gaps)]).sum()
        if size:
            return gap <= NEGLIGIBLE_FRACTION * size
        siblings = [x for x in self.blocks if x._replace(measure=subject.measure) == subject]
        siblings = [x for x in siblings if x.measure != POPULATION]
        groups = sorted(self.ages[subject].values())
        outermost = groups[0], max(groups, key=lambda group: group.end)
        outside = AgeInterval(0, extent.start), AgeInterval(extent.end, LIFETIME.end)
        return all(
            side.start == side.end
            or self._is_zero([subject], group)
            or self._is_zero(siblings, side)
            for group, side in zip(outermost, outside, strict=True)
        )

    def _is_zero(self, subjects: list[Subject], interval: AgeInterval) -> bool:
        """Return whether `subjects` have age groups within `interval`, and only zeros in them."""
        values = [
            self.strata.layers[block.get_indices([label]), : RATE_LAYER + 1]
            for subject in subjects
            for block in self.blocks[subject]
            for label, group in _parse_age_groups(block.labels).items()
            if interval.contains(group)
        ]
        return bool(values) and not np.nan_to_num(np.concatenate(values)).any()


def _parse_age_groups(labels: Sequence[str]) -> dict[str, AgeInterval]:
    """Return the intervals of `labels`, youngest first, without All ages."""
    return {
        x: interval for x, interval in parse_age_intervals(labels).items() if interval != LIFETIME
    }


def _format_complement(interval: AgeInterval, within: AgeInterval) -> str:
    sides = AgeInterval(within.start, interval.start), AgeInterval(interval.end, within.end)
    return " and ".join(format_age_interval(side) for side in sides if side.start < side.end)


def _describe_unparsed(total: str, dimension: str, labels: list[str]) -> list[str]:
    names = format_list(map(repr, labels))
    return [f"{total} leaves out {dimension} labels that are not understood: {names}."] * bool(
        names
    )
