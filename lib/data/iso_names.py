"""Countries' names in other languages, and their subdivisions, from ISO 3166 through pycountry.

The indexes are built on first use, so a table of countries with English names never loads them.
"""

import gettext
import re
from collections import Counter, defaultdict
from collections.abc import Iterable
from functools import cache
from itertools import permutations

lazy import pycountry

from .countries import load_country_rows, tokenize_name

# The languages of GBD's Results Tool and of the UN, and others with many speakers.
LANGUAGES = [
    *("ar", "de", "es", "fa", "fr", "id", "it", "ja", "ko", "nl", "pl", "pt", "pt_BR", "ru"),
    *("sv", "th", "tr", "uk", "vi", "zh_CN", "zh_TW"),
]
EUROSTAT_CODES = {"EL": "GR", "UK": "GB"}
MIN_COUNTRY_CODE_FRACTION = 0.8  # the others may be aggregates, such as EA
SUBDIVISION_WORDS = frozenset({"province", "state", "sheng", "shi", "prefecture", "county"})


def find_country_by_translation(label: str) -> str | None:
    """Return the country that `label` names in one of LANGUAGES, if it names exactly one."""
    if re.search(r"\d", label):  # a code or a numbered district, which needs no index
        return None
    return _index_translations().get(tokenize_name(label))


def find_countries_by_alpha_2(labels: Iterable[str]) -> dict[str, str]:
    """Return the ISO3 code for each two-letter label, if those are unambiguously countries.

    `DE, FR, EL` are. `CA, GA, IL` may be US states, and a lone `DE` may be Delaware.
    """
    codes = {label for label in labels if re.fullmatch("[A-Z]{2}", label)}
    matches = {x: pycountry.countries.get(alpha_2=EUROSTAT_CODES.get(x, x)) for x in codes}
    by_code = {code: country.alpha_3 for code, country in matches.items() if country}
    if len(by_code) <= MIN_COUNTRY_CODE_FRACTION * len(codes):
        return {}
    counts = Counter(x.country_code for x in pycountry.subdivisions if x.code[3:] in by_code)
    return by_code if max(counts.values(), default=0) < len(by_code) > 1 else {}


def find_parents(label: str) -> frozenset[str]:
    """Return the countries that have a subdivision named `label`: Punjab has two."""
    return frozenset(_find_subdivision_codes(label))


def are_disjoint_subdivisions(labels: Iterable[str]) -> bool:
    """Return whether `labels` name subdivisions of one country, none of them inside another."""
    codes_by_label = list(map(_find_subdivision_codes, labels))

    def are_disjoint(country: str) -> bool:
        codes = [by_country.get(country, set()) for by_country in codes_by_label]
        lineages = [{x for code in own for x in _list_lineage(code)} for own in codes]
        return all(codes) and not any(
            codes[first] & lineages[second] for first, second in permutations(range(len(codes)), 2)
        )

    return bool(codes_by_label) and any(map(are_disjoint, codes_by_label[0]))


def _find_subdivision_codes(label: str) -> dict[str, set[str]]:
    """Return the ISO 3166-2 codes of the subdivisions named `label`, by country."""
    return _index_subdivisions().get(tokenize_name(label) - SUBDIVISION_WORDS, {})


def _list_lineage(code: str) -> list[str]:
    """Return `code`, followed by the codes of the subdivisions that contain it."""
    parent_code = getattr(pycountry.subdivisions.get(code=code), "parent_code", None)
    return [code, *(_list_lineage(parent_code) if parent_code else [])]


@cache
def is_territory(iso3: str) -> bool:
    """Return whether ISO 3166 lists this country as another's subdivision too, as US-PR."""
    country = pycountry.countries.get(alpha_3=iso3)
    return country is not None and any(
        subdivision.code.endswith(f"-{country.alpha_2}") and subdivision.country is not country
        for subdivision in pycountry.subdivisions
        if subdivision.name.startswith(country.name)
    )


@cache
def _index_translations() -> dict[frozenset[str], str]:
    # The smallest territories are left out: Norfolk Island is Norfolk in some languages.
    names = {x["iso3"]: x["name"] for x in load_country_rows() if x["gbd_id"] or x["income_group"]}
    spellings = {
        getattr(country, field, country.name): names[country.alpha_3]
        for country in pycountry.countries
        if country.alpha_3 in names
        for field in ("name", "common_name", "official_name")
    }
    meanings = defaultdict(set)
    for language in LANGUAGES:
        catalog = gettext.translation("iso3166-1", pycountry.LOCALES_DIR, [language])
        for spelling, name in spellings.items():
            meanings[catalog.gettext(spelling)].add(name)
    by_tokens = defaultdict[frozenset[str], set[str]](set)
    for translation, candidates in meanings.items():
        by_tokens[tokenize_name(translation)] |= candidates
    return {tokens: min(names) for tokens, names in by_tokens.items() if len(names) == 1}


@cache
def _index_subdivisions() -> dict[frozenset[str], dict[str, set[str]]]:
    names = {row["iso3"]: row["name"] for row in load_country_rows()}
    by_code = {country.alpha_2: names[country.alpha_3] for country in pycountry.countries}
    english = gettext.translation("iso3166-2", pycountry.LOCALES_DIR, ["en"], fallback=True)
    codes: dict[frozenset[str], dict[str, set[str]]] = defaultdict(dict)
    for subdivision in pycountry.subdivisions:
        for spelling in {subdivision.name, english.gettext(subdivision.name)}:
            # An alternative name follows in brackets, as in "Wales [Cymru GB-CYM]".
            tokens = tokenize_name(spelling.partition("[")[0]) - SUBDIVISION_WORDS
            codes[tokens].setdefault(by_code[subdivision.country_code], set()).add(subdivision.code)
    return dict(codes)
