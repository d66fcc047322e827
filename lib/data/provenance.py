"""Who published a row, parsed from its `source` and `release` labels."""

import re
from enum import StrEnum
from functools import lru_cache
from typing import NamedTuple

import pandas as pd

from .table import IHME_CREDIT, WHO_CREDIT


class Publisher(StrEnum):
    GBD = "GBD"
    WHO = "WHO"
    NCD_RISC = "NCD-RisC"
    OTHER = "Other"


# A label names a publisher only if it consists of these phrases and of QUALIFIERS, so
# `IHME, GBD 2021 results` does and `Ministry (not GBD)` does not.
PUBLISHER_PATTERNS = {
    Publisher.GBD: r"gbd|ihme|global burden of disease|institute for health metrics and evaluation",
    Publisher.NCD_RISC: r"ncd ?risc|ncd risk factor collaboration",
    Publisher.WHO: r"who|gho|world health organi[sz]ation|global health observatory",
}
QUALIFIERS = r"\d+|the|simulated|study|results?|tool|compare|data|estimates|collaborative network"
SIMULATED_PATTERN = re.compile(r"(?<!not )(?<!non )\bsimulated\b")


class Provenance(NamedTuple):
    publisher: Publisher
    is_simulated: bool
    release_year: int | None
    """The year of a GBD release, if the labels give one."""

    @property
    def is_gbd(self) -> bool:
        return self.publisher is Publisher.GBD

    @property
    def is_observed(self) -> bool:
        """Whether the rows are WHO's or NCD-RisC's, and so belong to no GBD release."""
        return self.publisher in (Publisher.WHO, Publisher.NCD_RISC)

    @property
    def credit(self) -> str:
        """The attribution that the publisher requires; empty for simulated and other data."""
        credits = {Publisher.GBD: IHME_CREDIT, Publisher.WHO: WHO_CREDIT}
        return "" if self.is_simulated else credits.get(self.publisher, "")


@lru_cache(maxsize=10_000)
def parse_provenance(source: str, release: str = "") -> Provenance:
    """Parse a row's labels. `release` decides the publisher only if `source` names none."""
    source, release = (
        " ".join(re.findall(r"[^\W\d_]+|\d+", x.casefold())) for x in (source, release)
    )
    publisher = _parse_publisher(source) or _parse_publisher(release) or Publisher.OTHER
    year = re.search(r"\b20\d\d\b", f"{release} {source}") if publisher is Publisher.GBD else None
    is_simulated = bool(SIMULATED_PATTERN.search(source))
    return Provenance(publisher, is_simulated, int(year[0]) if year else None)


def list_provenances(table: pd.DataFrame) -> set[Provenance]:
    """Return the distinct provenances of the rows. The `release` column is optional."""
    labels = table[[name for name in ("source", "release") if name in table]].drop_duplicates()
    return {parse_provenance(*row) for row in labels.itertuples(index=False)}


def is_simulated(table: pd.DataFrame) -> bool:
    """Return whether any row's `source` declares it simulated."""
    return any(parse_provenance(source).is_simulated for source in table["source"].unique())


def _parse_publisher(words: str) -> Publisher | None:
    for publisher, names in PUBLISHER_PATTERNS.items():
        remainder, count = re.subn(rf"\b(?:{names})\b", "", words)
        if count and not re.sub(rf"\b(?:{QUALIFIERS})\b", "", remainder).strip():
            return publisher
    return None
