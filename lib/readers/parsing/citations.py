"""Which GBD release a file belongs to. GBD's exports have no column for it."""

import re

from ...data.labels import clean_label
from ...data.table import UNKNOWN_RELEASE
from ...errors import InputError

CITATION_PATTERN = re.compile(
    r"\(GBD (\d{4})\)|\(GBD\) Study (\d{4})|Burden of Disease Study (\d{4})"
)
# The year must not be the start of a date or of a range of years.
FILE_NAME_PATTERN = re.compile(
    r"(?i)(?<![a-z])GBD[ _-]?(20\d\d)(?!\d|[ _.-]+(?:to[ _-]?)?(?:20\d\d|\d\d[_.-]\d\d))"
)
PUBLISHED_RELEASE_YEARS = {2010, 2013, 2015, 2016, 2017, 2019, 2021, 2023}
CITATION_PREAMBLE = re.compile(r"(?s)\A.*to cite data included in this download:")


def extract_citations(texts: list[str]) -> list[str]:
    """Return the `texts` that cite GBD, each on one line."""
    return [
        clean_label(CITATION_PREAMBLE.sub("", text, count=1))
        for text in texts
        if CITATION_PATTERN.search(text)
    ]


def normalize_release(release: str) -> str:
    """Return `GBD 2021` for `2021` or `gbd_2021`, and any other name unchanged."""
    match = re.fullmatch(r"(?i)(?:GBD)?[ _-]?(20\d\d)(?:\.0)?", clean_label(release))
    return f"GBD {match[1]}" if match else clean_label(release) or UNKNOWN_RELEASE


def detect_release(file_name: str, texts: list[str], last_year: int) -> str:
    """Return the release that a citation in `texts` or IHME's own file name states.

    A year in another file name may be that of the download. It counts only if it is `last_year`,
    the data's last year, or a later release that is known to exist.
    """
    claims = [
        ("".join(years), "citation")
        for text in texts
        for years in CITATION_PATTERN.findall(text)[:1]
    ]
    claims += [(year, "name") for year in re.findall(r"GBD_(\d{4})_DATA-", file_name)[-1:]]
    if len({year for year, _ in claims}) > 1:
        conflict = " and ".join(f"GBD {year} by its {evidence}" for year, evidence in claims)
        raise InputError(
            f"{file_name} is {conflict}. Keep each download with its own name and citation."
        )
    if claims:
        return f"GBD {claims[0][0]}"
    plausible = {last_year, *(year for year in PUBLISHED_RELEASE_YEARS if year > last_year)}
    years = [year for year in FILE_NAME_PATTERN.findall(file_name) if int(year) in plausible]
    return f"GBD {years[-1]}" if years else UNKNOWN_RELEASE


def resolve_release(file_name: str, detected_release: str, requested_release: str) -> str:
    """Return `requested_release` if none was detected. It never overrides a detected one."""
    if detected_release == UNKNOWN_RELEASE:
        return requested_release
    if requested_release not in (UNKNOWN_RELEASE, detected_release):
        raise InputError(
            f"{file_name} is {detected_release} by its citation, name or release column, "
            f"not {requested_release}. Omit --release, or correct the file."
        )
    return detected_release


def validate_last_year(file_name: str, release: str, last_year: int) -> None:
    if (match := re.fullmatch(r"GBD (\d{4})", release)) and last_year > int(match[1]):
        raise InputError(
            f"{file_name} runs to {last_year}, past the end of {release}. Either the release is "
            "wrong, or the later years are forecasts and not estimates."
        )
