import pytest

from burdencast.lib.data.provenance import parse_provenance
from burdencast.lib.data.table import IHME_CREDIT, WHO_CREDIT


@pytest.mark.parametrize(
    ("source", "release", "expected", "credit"),
    [
        ("GBD", "GBD 2021", ("GBD", False, 2021), IHME_CREDIT),
        ("IHME, GBD 2019 results", "unknown", ("GBD", False, 2019), IHME_CREDIT),
        ("User", "GBD 2023", ("GBD", False, 2023), IHME_CREDIT),
        ("Simulated GBD", "GBD 2021", ("GBD", True, 2021), ""),
        ("World Health Organization", "GBD 2021", ("WHO", False, None), WHO_CREDIT),
        ("NCD-RisC 2024", "unknown", ("NCD-RisC", False, None), ""),
        ("Ministry (not GBD)", "unknown", ("Other", False, None), ""),
        ("Ogbda clinic", "unknown", ("Other", False, None), ""),
        ("Patients WHO attended, not simulated", "2021", ("Other", False, None), ""),
    ],
)
def test_publisher_is_parsed_from_whole_label(source, release, expected, credit):
    provenance = parse_provenance(source, release)
    assert (provenance, provenance.credit) == (expected, credit)
