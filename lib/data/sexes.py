"""Sex labels in any usual spelling."""

from functools import lru_cache

from .age_labels import normalize_age_text
from .ages import UNKNOWN_PATTERN
from .labels import normalize_key, normalize_label

MALE, FEMALE, BOTH = "Male", "Female", "Both"
OTHER_SEX = "Other or unknown"  # a part of Both that has no population of its own
SEX_SPELLINGS = {
    MALE: "m mle hombre hombres homme hommes masculin masculino homens männer männlich 男 男性",
    FEMALE: "f fmle mujer mujeres femmes féminin femenino feminino frauen weiblich 女 女性",
    BOTH: "t all btsx allsexes allpersons ambos ambossexos ensemble lesdeux insgesamt",
    OTHER_SEX: "u other diverse divers intersex nonbinary indeterminate otherorunknown",
}
SEXES_BY_KEY = {
    key: sex for sex, keys in SEX_SPELLINGS.items() for key in [sex.lower(), *keys.split()]
}


@lru_cache(maxsize=10_000)
def parse_sex(label: str) -> str | None:
    """Return MALE, FEMALE, BOTH or OTHER_SEX; None for a label that is not understood."""
    if UNKNOWN_PATTERN.fullmatch(normalize_age_text(label)):
        return OTHER_SEX
    return SEXES_BY_KEY.get(normalize_key(normalize_label("sex", label)))
