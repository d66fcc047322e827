"""Format numbers, years and lists as text."""

import math
import textwrap
from collections.abc import Iterable

DASH = "\N{EN DASH}"
MAGNITUDE_NAMES = {1e9: "billion", 1e6: "million"}


def format_number(value: float, figures: int = 3) -> str:
    """Format `value` to `figures` significant figures, keeping every integer digit."""
    if not math.isfinite(value):
        return DASH
    return format(value, _get_format_spec(value, figures)) if value else "0"


def format_interval(
    value: float, lower: float, upper: float, figures: int = 4, pattern: str = ""
) -> str:
    """Return "value (lower to upper)" with equal decimals, or `value` alone if a bound is NaN.

    `pattern`, a format specification such as ".2f", overrides `figures`.
    """
    if not all(map(math.isfinite, (value, lower, upper))):
        if pattern and math.isfinite(value):
            return format(value, pattern)
        return format_number(value, figures)
    pattern = pattern or _get_format_spec(value or upper or 1, figures)
    # A narrow cell wraps before the bracket, never inside it.
    bounds = f"({lower:{pattern}} to {upper:{pattern}})".replace(" ", "\N{NO-BREAK SPACE}")
    return f"{value:{pattern}} {bounds}"


def format_count(value: float) -> str:
    """Format a count to three significant figures, as "85,300", "6" or "1.42 billion"."""
    if not math.isfinite(value):
        return DASH
    scale, name = get_magnitude(float(f"{value:.3g}"))
    return f"{format_scaled_count(value, scale)} {name}".strip()


def format_scaled_count(count: float, scale: float) -> str:
    """Format `count` / `scale` to three significant figures, or two for under 100 people."""
    if scale == 1 and abs(count) < 100:
        return f"{count:.0f}" if abs(count) >= 10 else f"{float(f'{count:.2g}'):zg}"
    return format_number(float(f"{count / scale:.3g}"))


def get_magnitude(value: float) -> tuple[float, str]:
    """Return the scale of `value` and its name, as (1e6, "million"); (1, "") below a million."""
    return next((entry for entry in MAGNITUDE_NAMES.items() if abs(value) >= entry[0]), (1, ""))


def format_percent(value: float) -> str:
    """Format the absolute value of a percentage, with one decimal below 10 and none above."""
    return f"{abs(value):,.{0 if abs(value) >= 9.95 else 1}f}%"


def format_quantity(count: int, noun: str) -> str:
    """Return `count` and `noun`, which gains an "s" in the plural unless it ends in one."""
    return f"{count:,} {noun}{'' if count == 1 or noun.endswith('s') else 's'}"


def format_ordinal(number: int) -> str:
    suffix = "th" if number % 100 in (11, 12, 13) else {1: "st", 2: "nd", 3: "rd"}.get(number % 10)
    return f"{number:,}{suffix or 'th'}"


def format_p_value(p: float) -> str:
    return "p < 0.001" if p < 0.001 else f"p = {format_number(p, 2)}"


def format_year_range(years: Iterable[int]) -> str:
    """Return the first and the last of `years`, joined by an en dash if they differ."""
    ordered = sorted(set(years))
    return f"{ordered[0]}{DASH}{ordered[-1]}" if len(ordered) > 1 else str(ordered[0])


def format_list(items: Iterable[object], limit: int = 4) -> str:
    """Return "a, b and c", or "a, b and 7 more" if there are more than `limit` items."""
    words = [str(item) for item in items]
    if len(words) > limit:
        words = [*words[: limit - 1], f"{len(words) - limit + 1} more"]
    return " and ".join(filter(None, [", ".join(words[:-1]), *words[-1:]]))


def wrap_label(label: str, width: int, lines: int = 4) -> str:
    """Wrap `label` to at most `lines` lines of `width` printable characters."""
    return textwrap.fill(
        replace_unprintable(label), width, max_lines=lines, placeholder=" \N{HORIZONTAL ELLIPSIS}"
    )


def replace_unprintable(text: str) -> str:
    """Replace control characters, which XML forbids, and special spaces with plain spaces."""
    if text.isprintable():
        return text
    return "".join(character if character.isprintable() else " " for character in text)


def _get_format_spec(value: float, figures: int) -> str:
    exponent = int(f"{value:.{figures - 1}e}".partition("e")[2])
    return f".{figures - 1}e" if exponent < -6 else f",.{max(figures - 1 - exponent, 0)}f"
