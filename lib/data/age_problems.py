"""Notes on the age labels of a panel that limit what its forecast can do."""

from itertools import pairwise

from ..formatting import format_list
from .ages import LIFETIME, parse_age_group, parse_age_intervals, select_finest_ages
from .panel import Panel


def describe_age_problems(panel: Panel) -> list[str]:
    """Return a note on age groups that overlap or leave gaps, and so add up to no total."""
    if len({key.age for key in panel.keys}) < 2:
        return []
    ages_by_group: dict[int, list[str]] = {}
    for group, key in zip(panel.get_group_ids("age", "metric"), panel.keys, strict=True):
        ages_by_group.setdefault(group, []).append(key.age)
    problems = {}
    for labels in dict.fromkeys(map(frozenset, ages_by_group.values())):
        intervals = parse_age_intervals(labels)
        groups = [interval for interval in intervals.values() if interval != LIFETIME]
        for younger, older in pairwise(select_finest_ages(labels)):
            end, start = intervals[younger].end, intervals[older].start
            if end > start:
                problems[younger, older] = f"The age groups {younger} and {older} overlap."
            elif end < start and not any(group.start <= end < group.end for group in groups):
                problems[younger, older] = (
                    f"The age groups have a gap between {younger} and {older}."
                )
    remedy = (
        "Each is forecast, but for totals that add up, give every five-year age group, labelled "
        "with its last year of age, as in 5-9."
    )
    return [" ".join([*list(problems.values())[:5], remedy])] if problems else []


def describe_unparsed_ages(panel: Panel) -> list[str]:
    """Return a note that names the age labels that are not understood, if there are any."""
    labels = sorted(age for age in {key.age for key in panel.keys} if not any(parse_age_group(age)))
    note = (
        f"Age labels not understood: {format_list(map(repr, labels))}. Their series are forecast "
        "without population growth or ageing. Write ages as 5-9, <5 or 85+."
    )
    return [note] if labels else []
