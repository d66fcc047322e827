"""GBD's labels by ID, and the normalization of their known spellings and translations."""

import re
import unicodedata

INCOME_GROUPS = {
    44575: "World Bank High Income",
    44576: "World Bank Upper Middle Income",
    44577: "World Bank Lower Middle Income",
    44578: "World Bank Low Income",
}
ALL_CAUSES = "All causes"
ALL_POPULATION = "All Population"
# The IDs of a typical diabetes download. Any other takes the file's name for it, or its number.
LABELS_BY_ID: dict[str, dict[int, str]] = {
    "measure": {
        1: "Deaths",
        2: "DALYs",
        3: "YLDs",
        4: "YLLs",
        5: "Prevalence",
        6: "Incidence",
        25: "Maternal mortality ratio",
        26: "Life expectancy",
        27: "Probability of death",
        28: "HALE",
        29: "Summary exposure value",
        44: "Population",
    },
    "metric": {1: "Number", 2: "Percent", 3: "Rate", 5: "Years", 8: "Probability of death"},
    "sex": {1: "Male", 2: "Female", 3: "Both"},
    "age": {
        **{band + 5: f"{5 * band}-{5 * band + 4} years" for band in range(1, 16)},
        **{band + 14: f"{5 * band}-{5 * band + 4} years" for band in range(16, 19)},
        1: "<5 years",
        2: "0-6 days",
        3: "7-27 days",
        4: "28-364 days",
        5: "1-4 years",
        21: "80+ years",
        22: "All ages",
        23: "5-14 years",
        24: "15-49 years",
        25: "50-69 years",
        26: "70+ years",
        27: "Age-standardized",
        28: "<1 year",
        34: "2-4 years",
        37: "20+ years",
        39: "0-14 years",
        41: "50-74 years",
        42: "<28 days",
        157: "25+ years",
        158: "<20 years",
        159: "10-24 years",
        160: "85+ years",
        169: "10-54 years",
        172: "0-9 years",
        188: "5-19 years",
        197: "15-39 years",
        206: "25-49 years",
        228: "55+ years",
        230: "60-79 years",
        232: "65-74 years",
        234: "75+ years",
        235: "95+ years",
        238: "12-23 months",
        243: "75-84 years",
        284: "20-54 years",
        285: "55-89 years",
        286: "60-89 years",
        287: "65-89 years",
        288: "70-89 years",
        289: "75-94 years",
        388: "1-5 months",
        389: "6-11 months",
        420: "<70 years",
    },
    "cause": {
        294: "All causes",
        587: "Diabetes mellitus",
        974: "Diabetes and kidney diseases",
        975: "Diabetes mellitus type 1",
        976: "Diabetes mellitus type 2",
        997: "Chronic kidney disease due to diabetes mellitus type 1",
        998: "Chronic kidney disease due to diabetes mellitus type 2",
    },
    "risk": {105: "High fasting plasma glucose", 108: "High body-mass index"},
    "location": {1: "Global", 533: "Georgia (US state)", **INCOME_GROUPS},
    "population": {1: ALL_POPULATION},
}
SPELLINGS = {
    "DALYs": ["DALYs (Disability-Adjusted Life Years)", "Disability-Adjusted Life Years", "DALY"],
    "YLDs": ["YLDs (Years Lived with Disability)", "Years Lived with Disability", "YLD"],
    "YLLs": ["YLLs (Years of Life Lost)", "Years of Life Lost", "YLL"],
    "HALE": ["HALE (Healthy life expectancy)", "Healthy life expectancy"],
    "Summary exposure value": ["SEV", "Summary exposure value (SEV)"],
    "Maternal mortality ratio": ["MMR"],
    "Male": ["Males", "Men"],
    "Female": ["Females", "Women"],
    "Both": ["Both sexes", "Persons", "Total"],
    "Age-standardized": ["Age-standardised"],
}
# The words of translated exports that are known, for files that come without IDs.
TRANSLATIONS = {
    "Deaths": ["Décès", "死亡"],
    "DALYs": ["伤残调整生命年"],
    "Prevalence": ["患病率"],
    "Number": ["Anzahl", "数量"],
    "Percent": ["百分比"],
    "Rate": ["Taux", "率"],
    "Female": ["Femme"],
    "Both": ["Beide", "合计"],
    "All ages": ["Alle Altersgruppen", "全部"],
    "Age-standardized": ["Normalisé selon l'âge"],
    "All causes": ["Alle Ursachen"],
    ALL_POPULATION: ["Gesamtbevölkerung", "全人口", "Toute la population"],
}
AGE_FORMS = [
    (r"(\d+)(?: to |-|\u2013)(\d+) years|(\d+) to (\d+)", r"\1\3-\2\4 years"),
    (r"(\d+)(?: plus(?: years)?|\+ years)", r"\1+ years"),
    (r"(?:under |<)(5|20|70)(?: years)?", r"<\1 years"),
]
INCOME_GROUP_PATTERN = re.compile(
    r"(?:worldbank|wb)?(high|uppermiddle|lowermiddle|low)income(?:economies|countries|group|wb)?"
)
# GBD's super-region, which is not the World Bank's group although WHO spells the group this way.
HIGH_INCOME_SUPER_REGION = "High-income"
UNPRINTABLE_PATTERN = re.compile(r"\x1b\[[\d;]*m|[\x00-\x08\x0e-\x1f\x7f\u200b\ufeff]")


def clean_label(label: str) -> str:
    """Remove control characters, extra spaces, quotes and a spreadsheet's formula escape."""
    label = " ".join(UNPRINTABLE_PATTERN.sub("", unicodedata.normalize("NFC", label)).split())
    return re.sub(r"^'(?=[=+\-@])", "", re.sub(r'^"([^"]*)"$', r"\1", label))


def normalize_key(text: str) -> str:
    """Return the case-folded letters and digits of `text`, as a key for lookups."""
    return re.sub(r"[\W_]", "", unicodedata.normalize("NFKC", text).casefold())


def _index_labels(dimension: str, *vocabularies: dict[str, list[str]]) -> dict[str, str]:
    """Return the non-numeric labels of `dimension`, by the key of each of their spellings."""
    known = [label for label in LABELS_BY_ID[dimension].values() if not re.match(r"<?\d", label)]
    return {
        normalize_key(word): label
        for label in known
        for word in [label, *(word for words in vocabularies for word in words.get(label, []))]
    }


ENGLISH_LABELS = {dimension: _index_labels(dimension, SPELLINGS) for dimension in LABELS_BY_ID}
MULTILINGUAL_LABELS = {
    dimension: _index_labels(dimension, SPELLINGS, TRANSLATIONS) for dimension in LABELS_BY_ID
}


def normalize_label(dimension: str, label: str) -> str:
    """Return GBD's current English label for a known spelling, and any other label unchanged."""
    if known := MULTILINGUAL_LABELS[dimension].get(normalize_key(label)):
        return known
    if dimension == "location" and label.casefold() != HIGH_INCOME_SUPER_REGION.casefold():
        return parse_income_group(label) or label
    if dimension == "age":
        for form, current in AGE_FORMS:
            if match := re.fullmatch(form, label, re.IGNORECASE):
                return match.expand(current)
    return label


def parse_income_group(label: str) -> str | None:
    """Return GBD's label for the World Bank income group that `label` names, or None."""
    match = INCOME_GROUP_PATTERN.fullmatch(normalize_key(label))
    return ENGLISH_LABELS["location"][f"worldbank{match[1]}income"] if match else None
