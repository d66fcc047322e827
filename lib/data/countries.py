"""The countries of countries.csv: lookup by English name, code or GBD ID, and their groups."""

import csv
import re
import unicodedata
from collections import defaultdict
from functools import cache, lru_cache
from pathlib import Path

import pandas as pd

COUNTRY_TABLE_PATH = Path(__file__).with_name("countries.csv")
GLOBAL = "Global"
INCOME_CLASSIFICATION = "the World Bank's classification of July 2026"
# The entries that consist of other entries, by ISO3 code.
UNIONS = {
    "SUN": "ARM AZE BLR EST GEO KAZ KGZ LTU LVA MDA RUS TJK TKM UKR UZB",
    "ANT": "BES CUW SXM",
    "CHI": "GGY JEY",
}
STOP_WORDS = {"the", "of", "and"}
ABBREVIATIONS = {"st": "saint", "dem": "democratic", "rep": "republic"}
# Words of formal names, which seldom identify the country.
FORMAL_WORD_PATTERN = re.compile(
    r"republic|kingdom|democratic|peoples|socialist|islamic|federal|fed|federative|federation"
    r"|union|commonwealth|principality"
)
# In GBD's labels, only the accent distinguishes this state from its country.
STATE_OF_MEXICO = "México"

type NameIndex = dict[frozenset[str], str]


def load_country_table() -> pd.DataFrame:
    """Return a row for each country or area, with the columns of countries.csv.

    Only GBD's 204 countries have a `gbd_id`, a `region` and a `super_region`. `income_group` is
    the World Bank's classification of July in `income_year`.
    """
    return pd.read_csv(COUNTRY_TABLE_PATH, dtype={"gbd_id": "Int64", "income_year": "Int64"})


@cache
def load_country_rows() -> list[dict[str, str]]:
    """Return the rows of countries.csv as text, with "" for an empty cell."""
    return list(csv.DictReader(COUNTRY_TABLE_PATH.read_text(encoding="utf-8").splitlines()))


def get_country_groups(*columns: str) -> dict[str, list[str]]:
    """Return GBD's countries by group, for `region`, `super_region` or `income_group`."""
    members = defaultdict(list)
    for row in _index_gbd_rows().values():
        for group in dict.fromkeys(row[column] for column in columns if row[column]):
            members[group].append(row["name"])
    return dict(members)


@cache
def get_all_groups() -> dict[str, list[str]]:
    """Return the member countries of Global and of every region, super-region and income group."""
    groups = get_country_groups("region", "super_region", "income_group")
    return {GLOBAL: list_gbd_countries()} | groups


def list_gbd_countries() -> list[str]:
    return [row["name"] for row in _index_gbd_rows().values()]


def find_country_by_gbd_id(location_id: int) -> str | None:
    return _index_gbd_rows().get(location_id, {}).get("name")


@lru_cache(maxsize=100_000)
def find_country_by_name(label: str) -> str | None:
    """Return the short name of the country with this ISO3 code or English name, or None."""
    if label == STATE_OF_MEXICO:
        return None
    by_code, by_tokens, by_informal_tokens = _index_names()
    tokens = tokenize_name(label)
    return (
        by_code.get(label)
        or by_tokens.get(tokens)
        or by_informal_tokens.get(_drop_formal_words(tokens))
    )


def tokenize_name(name: str) -> frozenset[str]:
    """Return the words of `name` without order, case, accents, punctuation and STOP_WORDS."""
    text = re.sub(r"[\u0300-\u036f'\u2019]", "", unicodedata.normalize("NFKD", name).casefold())
    words = re.findall(r"\w+", re.sub(r"\b(\w)\.", r"\1", text))
    return frozenset(ABBREVIATIONS.get(word, word) for word in words) - STOP_WORDS


def _drop_formal_words(tokens: frozenset[str]) -> frozenset[str]:
    return frozenset(word for word in tokens if not FORMAL_WORD_PATTERN.fullmatch(word))


@cache
def _index_names() -> tuple[dict[str, str], NameIndex, NameIndex]:
    """Return the short names by ISO3 code, by each name's tokens, and by its informal tokens."""
    by_tokens = {
        tokenize_name(spelling): row["name"]
        for row in load_country_rows()
        for spelling in [row["name"], *row["spellings"].split("|")]
        if spelling
    }
    candidates = defaultdict(set)
    for tokens, name in by_tokens.items():
        candidates[_drop_formal_words(tokens)].add(name)
    # The two Congos and the two Koreas differ only by formal words, so they are left out.
    informal = {tokens: names.pop() for tokens, names in candidates.items() if len(names) == 1}
    return {row["iso3"]: row["name"] for row in load_country_rows()}, by_tokens, informal


@cache
def _index_gbd_rows() -> dict[int, dict[str, str]]:
    return {int(row["gbd_id"]): row for row in load_country_rows() if row["gbd_id"]}
