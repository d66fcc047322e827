"""Archives, directories and URLs; releases; merging; limits."""

import bz2
import gzip
import io
import logging
import lzma
import zipfile

import pytest
from hypothesis import given
from hypothesis import strategies as st
from pandas.testing import assert_frame_equal

from burdencast.lib.errors import InputError, RunError
from burdencast.lib.readers import (
    download_file,
    get_display_name,
    get_release,
    harmonize,
    limits,
    list_data_files,
    read,
)
from burdencast.lib.readers.inputs import download

PART = "IHME-GBD_2021_DATA-0a1b2c3d-{}"
CITATION = "GBD Results tool:\n\n\nStudy {0} (GBD {0}) Results.\nSeattle, 2024.\n"


def build_zip(members):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return buffer.getvalue()


def build_download(rows, year=2021):
    return build_zip({"rows.csv": rows.to_csv(index=False), "citation.txt": CITATION.format(year)})


def test_directory_of_parts_is_one_release(gbd_export, expected_table, write_file, tmp_path):
    for part in range(12):
        write_file(build_download(gbd_export[part::12]), PART.format(part + 1) + ".zip")
    for other_file in ["citation.txt", "._data.csv", "~$open.xlsx", "a.zip.crdownload", "a.pdf"]:
        write_file("not data", other_file)
    assert_frame_equal(read(tmp_path), expected_table.assign(release="GBD 2021"))
    assert [path.stem for path in list_data_files(tmp_path)] == [
        PART.format(n) for n in range(1, 13)
    ]
    (tmp_path / (PART.format(5) + ".zip")).unlink()
    with pytest.raises(InputError, match="Part 5 is missing"):
        read(tmp_path)


def test_zip_members_are_never_written_to_disk(gbd_export, write_file, tmp_path):
    members = {
        "../first.csv": gbd_export[:9].to_csv(),
        "in/second.zip": build_download(gbd_export[9:]),
    }
    path = write_file(build_zip(members | {"__MACOSX/first.csv": "not data"}), "inbox/all.zip")
    assert len(read(path, release="2021")) == len(gbd_export)
    assert [actual for actual in tmp_path.rglob("*") if actual.is_file()] == [path]


@pytest.mark.parametrize("replacement", [b"\xff\xff", b""])
def test_zip_with_changed_or_lost_bytes_is_rejected(replacement, gbd_export, write_file):
    damaged = bytearray(build_download(gbd_export))
    damaged[100:102] = replacement
    with pytest.raises(InputError, match=r"a\.zip/rows\.csv cannot be unpacked"):
        read(write_file(bytes(damaged), "a.zip"))


@pytest.mark.parametrize(
    ("name", "release"),
    [
        (PART.format(1) + " (1).csv", "GBD 2021"),
        ("diabetes gbd2019.csv", "GBD 2019"),
        ("gbd_2025-01-03.csv", "unknown"),
        ("GBD_2000_2021.csv", "unknown"),
        ("diabetes_2021.csv", "unknown"),
        ("gbd_2026.csv", "unknown"),
    ],
)
def test_release_from_the_name(name, release, gbd_export, write_file):
    assert get_release(read(write_file(gbd_export, name))) == release


def test_release_from_the_citation_outranks_a_users_name(gbd_export, write_file):
    assert (
        get_release(read(write_file(build_download(gbd_export, 2019), "gbd2023.zip"))) == "GBD 2019"
    )
    with pytest.raises(InputError, match="GBD 2019 by its citation and GBD 2021 by its name"):
        read(write_file(build_download(gbd_export, 2019), PART.format(1) + ".zip"))


def test_sibling_citation_applies_only_to_a_single_data_file(gbd_export, write_file):
    write_file(CITATION.format(2019), "citation.txt")
    path = write_file(gbd_export)
    assert get_release(read(path)) == "GBD 2019"
    write_file(gbd_export, "another.csv")
    assert get_release(read(path)) == "unknown"


def test_requested_release_is_a_default_and_never_overrides(gbd_export, write_file):
    plain, named = write_file(gbd_export), write_file(gbd_export, "gbd2019.csv")
    assert get_release(read(plain, named, release="gbd_2019")) == "GBD 2019"
    with pytest.raises(InputError, match="name it with --release"):
        read(plain, named)
    with pytest.raises(InputError, match=r"is GBD 2019 .* not GBD 2021"):
        read(named, release="2021")
    with pytest.raises(InputError, match="runs to 2025, past the end of GBD 2021"):
        read(write_file(gbd_export.assign(year=gbd_export["year"] + 30)), release="2021")


def test_releases_are_never_spliced_even_without_shared_years(gbd_export, write_file):
    early = gbd_export["year"] < 1993
    old, new = (
        write_file(gbd_export[early], "gbd2019.csv"),
        write_file(gbd_export[~early], "gbd2021.csv"),
    )
    with pytest.raises(InputError, match=r"GBD 2019 \(gbd2019.csv.*GBD 2021 \(gbd2021.csv"):
        read(old, new)


def test_users_years_are_not_appended_to_a_release(gbd_export, expected_table, write_file):
    user_table = expected_table[:1].drop(columns=["source", "release"]).assign(year=1996)
    with pytest.raises(InputError, match="mixes releases"):
        read(write_file(gbd_export, "gbd2021.csv"), write_file(user_table))


@given(data=st.data())
def test_overlapping_downloads_merge_in_any_order(
    gbd_export, expected_table, tmp_path_factory, data
):
    directory = tmp_path_factory.mktemp("overlap")
    order = data.draw(st.permutations(range(len(gbd_export))))
    start, end = sorted(data.draw(st.tuples(*[st.integers(1, len(gbd_export) - 1)] * 2)))
    gbd_export.iloc[order[:end]].to_csv(directory / "a.csv")
    gbd_export.iloc[order[start:]].to_csv(directory / "b.csv")
    assert_frame_equal(read(directory), expected_table)


def test_two_values_for_one_key_are_both_shown(gbd_export, write_file):
    both = r"High Income.* in 1993: 1075.75 \(data.csv, line 2\) and 1075.76 \(b.csv, line 2\)"
    with pytest.raises(InputError, match=both):
        read(write_file(gbd_export), write_file(gbd_export[:1].assign(val=1075.76), "b.csv"))


def test_copy_rounded_by_a_spreadsheet_is_the_same_value(gbd_export, write_file):
    long = gbd_export.assign(val=gbd_export["val"] + 1 / 7)
    rounded = write_file(long.to_csv(float_format="%.10g"), "b.csv")
    assert read(write_file(long), rounded)["value"].sort_values().tolist() == sorted(long["val"])


@pytest.mark.parametrize(
    ("limit", "value", "unit"),
    [
        ("MAX_FILE_BYTES", 100, "bytes is"),
        ("MAX_FILE_BYTES", 2000, "bytes unpacked in one file"),
        ("MAX_TOTAL_BYTES", 2000, "bytes unpacked"),
        ("MAX_ZIP_MEMBERS", 1, "files"),
        ("MAX_FILE_LINES", 24, "lines"),
        ("MAX_FILE_CELLS", 300, "cells"),
        ("MAX_SERIES", 3, "series"),
    ],
)
def test_limits(limit, value, unit, gbd_export, write_file, monkeypatch):
    monkeypatch.setattr(limits, limit, value)
    with pytest.raises(InputError, match=f"{unit}.* over the limit of {value:,}"):
        read(write_file(build_download(gbd_export), "a.zip"))


def test_empty_and_invalid_inputs_are_rejected(tmp_path):
    cases = [(tmp_path, "holds no"), (tmp_path / "a", "no file"), ([], "No input")]
    for source, message in [*cases, (7, "got int")]:
        with pytest.raises(InputError, match=message):
            read(source)


def test_download_follows_redirects_and_retries(gbd_export, expected_table, http_server, tmp_path):
    body = gbd_export.to_csv().encode()
    answers = [(503, b""), (200, body[:50], ("Content-Length", len(body))), (200, b"")]
    answers += [(302, b"", ("Location", "/moved"))]
    http_server.answer = lambda path: answers.pop(0) if answers else (200, body)
    url = f"{http_server.url}/files/{PART.format(1)}.csv?key=1"
    assert_frame_equal(read(url), expected_table.assign(release="GBD 2021"))
    copy = download_file(url, tmp_path)
    http_server.answer = lambda path: (200, b"<!DOCTYPE html><p>This link has expired.")
    with pytest.raises(InputError, match="web page"):
        download_file(url, tmp_path)
    assert get_release(read(copy)) == "GBD 2021"


@pytest.mark.parametrize(
    ("answer", "error", "requests"),
    [
        ((403, b""), InputError, 1),
        ((200, b"<html>Sign in</html>"), InputError, 1),
        ((200, b"", ("Content-Length", 10**10)), InputError, 1),
        ((500, b""), RunError, download.MAX_ATTEMPTS),
    ],
)
def test_failed_download_redacts_credentials(answer, error, requests, http_server, caplog):
    http_server.answer = lambda path: answer
    with caplog.at_level(logging.DEBUG), pytest.raises(error) as raised:
        read(http_server.url.replace("//", "//me:hunter2@") + "/a.zip?token=hunter2")
    assert f"{http_server.url}/a.zip" in str(raised.value)
    assert "hunter2" not in str(raised.value) + caplog.text
    assert len(http_server.requests) == requests
    assert http_server.requests[0].headers["Authorization"]


def test_results_page_url_is_not_requested(http_server):
    with pytest.raises(InputError, match="press Download"):
        read(f"{http_server.url}/gbd-results?params=gbd-api-2021-permalink/0a1b")
    assert not http_server.requests


@pytest.mark.parametrize(
    ("source", "name"),
    [
        ("/home/me/a b.csv", "a b.csv"),
        ("https://me:p@ss@example.org:443/a.zip?sig=1#b", "https://example.org:443/a.zip"),
        ("https://me:pa/ss@example.org/a.zip", "a malformed URL"),
        ("https://me:12/34@example.org/a.zip", "a malformed URL"),
        ("https://me:12?34@example.org/a.zip", "a malformed URL"),
    ],
)
def test_display_name(source, name):
    assert get_display_name(source) == name


@pytest.mark.parametrize(
    ("retry_after", "expected_wait"),
    [("7", 7), ("9999", 60), ("Fri, 31 Dec 2100 23:59:59 GMT", 60), ("?", 0.001)],
)
def test_retry_after_is_honoured_within_a_limit(
    retry_after, expected_wait, gbd_export, http_server, monkeypatch
):
    waits, answers = [], [(429, b"", ("Retry-After", retry_after))]
    monkeypatch.setattr("tenacity.nap.time.sleep", waits.append)
    http_server.answer = lambda path: (
        answers.pop() if answers else (200, gbd_export.to_csv().encode())
    )
    read(f"{http_server.url}/a.csv")
    assert waits == [expected_wait]


def test_citation_is_kept_through_a_selection(gbd_export, write_file):
    table = read(write_file(build_download(gbd_export), "a.zip"), where=["measure=Deaths"])
    assert "Study 2021 (GBD 2021) Results. Seattle, 2024." in harmonize(table).attrs["citations"][0]


def test_world_banks_zip_is_read_without_its_metadata(write_file):
    members = {"API_SH.csv": "Country Name,2020,2021\nPeru,1,2", "Metadata_Country_API.csv": "a,b"}
    assert len(read(write_file(build_zip(members), "a.zip"))) == 2


@pytest.mark.parametrize("numbers", [[2, 3], [2]])
def test_missing_first_part_is_rejected(numbers, gbd_export, write_file, tmp_path):
    for number in numbers:
        member = {PART.format(number) + ".csv": gbd_export[number::4].to_csv(index=False)}
        write_file(build_zip(member), f"renamed{number}.zip")
    with pytest.raises(InputError, match="Part 1 is missing"):
        read(tmp_path)


@pytest.mark.parametrize(("module", "suffix"), [(gzip, "gz"), (bz2, "bz2"), (lzma, "xz")])
def test_compressed_file_is_read_within_the_limit(
    module, suffix, gbd_export, expected_table, write_file, tmp_path, monkeypatch
):
    compressed = module.compress(gbd_export[2:].to_csv(index=False).encode())
    write_file(gbd_export[:2], "early.csv")
    path = write_file(compressed, f"late.CSV.{suffix}")
    assert_frame_equal(read(tmp_path), expected_table)
    with pytest.raises(InputError, match="cannot be decompressed"):
        read(write_file(compressed[:-20], f"truncated.csv.{suffix}"))
    monkeypatch.setattr(limits, "MAX_FILE_BYTES", 1000)
    with pytest.raises(InputError, match="unpacked in one file is over the limit"):
        read(path)


def test_every_skipped_file_is_named(gbd_export, write_file, tmp_path):
    members = {"a.csv": gbd_export.to_csv(index=False), "b.dat": "", "citation.txt": ""}
    write_file(build_zip(members), "in/data.zip")
    for name in ["late.csv.7z", "notes.txt", ".DS_Store"]:
        write_file("year,value\n2020,1", f"in/{name}")
    (tmp_path / "in" / "linked").symlink_to(write_file("", "elsewhere/c.csv").parent)
    directory_note, zip_note = read(tmp_path / "in").attrs["notes"]
    assert directory_note.endswith(": late.csv.7z, linked and notes.txt.")
    assert zip_note.startswith("data.zip") and zip_note.endswith(": b.dat.")


def test_parquet_size_is_checked_from_its_metadata(gbd_export, write_file, monkeypatch):
    monkeypatch.setattr(limits, "MAX_FILE_LINES", 23)
    monkeypatch.delattr("pandas.read_parquet")
    with pytest.raises(InputError, match="24 lines is over the limit"):
        read(write_file(gbd_export.to_parquet(), "data.parquet"))
