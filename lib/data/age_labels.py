"""The grammar of age labels: from text such as `85 years and over` to bounds in years."""

import math
import re
import unicodedata

DAY, MONTH = 1 / 365, 1 / 12
NEONATAL_END = 28 * DAY
NAMED_BOUNDS: dict[str, tuple[float, float]] = {
    **dict.fromkeys(
        [
            *("all ages", "all age", "all age groups", "all", "total", "overall", "yearsall"),
            *("alle altersgruppen", "insgesamt", "tous ages", "tous les ages", "todas las edades"),
            *("todas as idades", "全部", "合计", "全年龄"),
        ],
        (0, math.inf),
    ),
    "early neonatal": (0, 7 * DAY),
    "late neonatal": (7 * DAY, NEONATAL_END),
    "neonatal": (0, NEONATAL_END),
    "post neonatal": (NEONATAL_END, 1),
    "postneonatal": (NEONATAL_END, 1),
    # GBD's first month ends at 28 days.
    "1-5 months": (NEONATAL_END, 6 * MONTH),
}
# A label is matched whole, after each of these words has been replaced by its symbol. The order
# matters: `to under` precedes `under` and `to`.
WORD_SYMBOLS = {
    "d": r"days?|dias|jours|tage|天",
    "m": r"months?|mos|meses|mois|monate|个?月",
    "": r"age ?groups?|age[ds]?|of age|years?|yrs?|old|y(?! ?mas)|de edad|anos?|ans?|anni|jahren?"
    r"|jaar|ar|lat|лет|года?|岁|歲|歳|세|de(?= \d+ (?:a|anos? a) )",
    ":": r"(?:to|bis|-) ?(?:under|unter|<)|to less than",
    "+": r"(?:and|or|&) (?:over|older|above|up|more)|plus|[yoe] ?mas|(?:e|ou) mais|(?:et|ou) plus"
    r"|und (?:alter|mehr)|e oltre|и старше|及?以上|이상",
    "≥": r"ge|>=",
    "≤": r"le|<=|up to",
    "<": r"under|below|less than|younger than|lt|men(?:os|or|ores) de|moins d[e']|unter",
    ">": r"over|above|older than|more than|gt|mas de",
    "-": r"to|t|a|bis|through|[\N{EN DASH}\N{EM DASH}\N{MINUS SIGN}~〜至]",
}
WORD_PATTERNS = [
    (re.compile(rf"(?<![a-z])(?:{words})(?![a-z])"), symbol)
    for symbol, words in WORD_SYMBOLS.items()
]
UNITS = {"": 1.0, "d": DAY, "m": MONTH}
MONTH_NAMES = ["jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"]
MAX_LABEL_AGE = 130  # larger numbers are years or codes


def normalize_age_text(label: str) -> str:
    """Return `label` in lower case, without accents, and with spaces for underscores."""
    text = re.sub(r"[\u0300-\u036f]", "", unicodedata.normalize("NFKD", label).casefold())
    text = re.sub(r"(?<=\d)_(?=\d)", "-", unicodedata.normalize("NFC", text))
    return " ".join(text.replace("_", " ").split())


def parse_age_bounds(text: str) -> tuple[float, float] | None:
    """Return the half-open bounds in years of normalized `text`, or None if it is no age range."""
    if text in NAMED_BOUNDS:
        return NAMED_BOUNDS[text]
    symbols = _restore_spreadsheet_date(text)
    for pattern, symbol in WORD_PATTERNS:
        symbols = pattern.sub(f" {symbol} ", symbols)
    symbols = re.sub(r"(?<!\d)[ .]|[ .](?!\d)", "", symbols)
    units = set(re.findall("[dm]", symbols))
    bounds = _parse_symbols(re.sub("[dm]", "", symbols)) if len(units) < 2 else None
    if bounds is None:
        return None
    # Rounding makes 12 months and 365 days equal to 1 year.
    start, end = (_snap_to_year(bound * UNITS["".join(units)]) for bound in bounds)
    return (start, end) if start < end and start <= MAX_LABEL_AGE else None


def _parse_symbols(symbols: str) -> tuple[float, float] | None:
    """Return the half-open bounds of a range such as `5-9`, `85+`, `<5` or `[5,10)`."""
    numbers = [int(number) for number in re.findall(r"\d+", symbols)]
    match re.sub(r"\d+", "N", symbols), numbers:
        case "N", [age]:
            return age, age + 1
        case "N-N" | "[N,N]", [first, last]:
            return first, last + 1
        case "N:N" | "[N,N)", [start, end]:
            return start, end
        case "(N,N]", [before, last]:
            return before + 1, last + 1
        case "N+" | "N-+" | "≥N" | "[N,inf)" | "[N,inf]", [start]:
            return start, math.inf
        case ">N" | "(N,inf]" | "(N,inf)", [age]:
            # `>84` starts at 85, and `over 65` is commonly written for 65 and over.
            return age + (age % 5 != 0), math.inf
        case "<N", [end]:
            return 0, end
        case "≤N", [last]:
            return 0, last + 1
    return None


def _restore_spreadsheet_date(text: str) -> str:
    """Undo a spreadsheet's conversion to a date: `09-may` was 5-9, and `oct-14` was 10-14."""
    match = re.fullmatch(r"(\d\d?)[-/ ]([a-z]{3})", text) or re.fullmatch(
        r"([a-z]{3})[-/ ](\d\d?)", text
    )
    day, month = sorted(match.groups()) if match else ("", "")
    if month not in MONTH_NAMES:
        return text
    first, last = sorted([int(day), MONTH_NAMES.index(month) + 1])
    return f"{first}-{last}" if (last + 1) % 5 == 0 else text


def _snap_to_year(age: float) -> float:
    return round(age) if age < math.inf and math.isclose(age, round(age)) else age
