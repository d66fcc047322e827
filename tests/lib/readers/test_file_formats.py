"""Files as people and spreadsheets save them."""

import csv
import io

import openpyxl
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pandas.testing import assert_frame_equal

from burdencast.lib.errors import InputError
from burdencast.lib.readers import read, read_cells

NUMBERS = ["val", "upper", "lower"]
# Separator, decimal mark, thousands mark
CONVENTIONS = [
    (",", ".", ""),
    (",", ".", ","),
    (",", ",", ""),
    (";", ",", ""),
    (";", ",", "."),
    (";", ",", "\xa0"),
    (";", ".", "'"),
    ("\t", ".", ""),
    ("\t", ",", " "),
    ("|", ".", ""),
]
VARIATIONS = ["title", "index", "float years", "capitals", "spaces", "gaps", "footer", "quotes"]


def resave_export(gbd_export, convention, variations, ending):
    separator, decimal, thousands = convention
    marks = str.maketrans({",": thousands, ".": decimal})
    frame = gbd_export.assign(
        **{name: gbd_export[name].map("{:,}".format).str.translate(marks) for name in NUMBERS}
    ).astype(str)
    if "float years" in variations:
        frame["year"] += decimal + "0"
    rows = [list(frame.columns), *frame.to_numpy().tolist()]
    if "capitals" in variations:
        rows[:2] = [[cell.upper() for cell in row] for row in rows[:2]]
    if "spaces" in variations:
        rows = [[f" {cell} " for cell in row] for row in rows]
    if "index" in variations:
        rows = [[number or "", *row] for number, row in enumerate(rows)]
    if "gaps" in variations:
        rows[3:3] = [[], [""] * len(rows[0]), ["  "]]
    above = [["Diabetes, by year; all values"], []] if "title" in variations else []
    below = [[], ["Source: IHME"]] if "footer" in variations else []
    text = io.StringIO()
    quoting = csv.QUOTE_ALL if "quotes" in variations else csv.QUOTE_MINIMAL
    writer = csv.writer(text, delimiter=separator, lineterminator=ending, quoting=quoting)
    writer.writerows(above + rows + below)
    return text.getvalue()


@given(
    convention=st.sampled_from(CONVENTIONS),
    variations=st.sets(st.sampled_from(VARIATIONS)),
    ending=st.sampled_from(["\n", "\r\n", "\r"]),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "cp1252"]),
)
def test_any_combination_of_variations_gives_the_same_table(
    gbd_export, expected_table, tmp_path_factory, convention, variations, ending, encoding
):
    path = tmp_path_factory.getbasetemp() / "habits.csv"
    path.write_bytes(resave_export(gbd_export, convention, variations, ending).encode(encoding))
    assert_frame_equal(read(path), expected_table, check_exact=True)


@given(
    values=st.lists(st.floats(allow_nan=False, allow_infinity=False), min_size=1, max_size=20),
    decimal=st.sampled_from(".,"),
)
def test_numbers_are_read_to_the_last_bit(tmp_path_factory, values, decimal):
    path = tmp_path_factory.getbasetemp() / "numbers.csv"
    frame = pd.DataFrame({"year": range(1990, 1990 + len(values)), "value": values})
    frame.to_csv(path, index=False, sep=";" if decimal == "," else ",", decimal=decimal)
    assert read(path)["value"].tolist() == values


@given(data=st.data())
def test_truncated_file_is_rejected_or_gives_only_correct_values(
    gbd_export, expected_table, tmp_path_factory, data
):
    content = gbd_export.to_csv(index=False).encode()
    path = tmp_path_factory.getbasetemp() / "cut.csv"
    path.write_bytes(content[: data.draw(st.integers(0, len(content)))])
    try:
        table = read(path)
    except InputError:
        return
    assert len(table) == len(path.read_bytes().splitlines()) - 1
    assert len(table.merge(expected_table, on=["measure", "location", "year", "value"])) == len(
        table
    )


@given(data=st.data())
def test_inserted_byte_never_crashes_or_drops_a_row(gbd_export, tmp_path_factory, data):
    content = gbd_export.to_csv(index=False).encode()
    offset = data.draw(st.integers(0, len(content) - 1))
    inserted = data.draw(st.sampled_from([b'"', b",", b"\n", b"\0", b"\xff", b";", b"x"]))
    path = tmp_path_factory.getbasetemp() / "damaged.csv"
    path.write_bytes(content[:offset] + inserted + content[offset:])
    try:
        assert len(read(path)) == len(gbd_export)
    except InputError as error:
        assert "damaged.csv" in str(error)


@pytest.mark.parametrize("label", ["Duë Fégô-Leçfôlü", "Assunção", "Côte d'Ivoire", "全球糖尿病"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-16", "windows"])
def test_text_survives_its_encoding(label, encoding, write_file):
    if encoding == "windows":
        encoding = "cp1252" if label[0].isascii() else "gbk"
    rows = "".join(f"{label},{year},1.5\n" for year in range(1990, 2000))
    assert set(read(write_file(f"location,year,value\n{rows}".encode(encoding)))["location"]) == {
        label
    }


@pytest.mark.parametrize("padding", ["", "," * 15])
def test_rows_wrapped_whole_in_quotes_are_recovered(padding, gbd_export, write_file):
    commas = gbd_export.replace({"Côte d'Ivoire": "Virgin Islands, U.S."})
    lines = commas.to_csv(index=False).splitlines()
    wrapped = ['"' + x.replace('"', '""') + '"' + padding if '"' in x else x for x in lines]
    assert_frame_equal(read(write_file("\n".join(wrapped))), read(write_file(commas, "clean.csv")))


def test_files_pasted_together_are_one_table(gbd_export, expected_table, write_file):
    text = gbd_export[:9].to_csv(index=False) + gbd_export[9:].to_csv(index=False)
    assert_frame_equal(read(write_file(text)), expected_table)


def test_workbook_is_read_from_every_sheet_with_a_table(gbd_export, expected_table, tmp_path):
    with pd.ExcelWriter(tmp_path / "book.xlsx") as book:
        pd.DataFrame({"Notes": ["For the meeting"]}).to_excel(book, sheet_name="About")
        gbd_export[:9].to_excel(book, sheet_name="First", startrow=3, startcol=1)
        gbd_export[9:].astype(str).to_excel(book, sheet_name="Second", index=False)
    assert_frame_equal(read(tmp_path / "book.xlsx"), expected_table)


def test_csv_opened_as_one_column_and_saved_as_a_workbook(gbd_export, expected_table, tmp_path):
    lines = pd.Series(gbd_export.to_csv(index=False).splitlines())
    lines.to_excel(tmp_path / "book.xlsx", index=False, header=False)
    assert_frame_equal(read(tmp_path / "book.xlsx"), expected_table)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("year,value\n1990,1\n\n1991,many\n", r"line 4: value 'many' is not a number"),
        ("Title\nyear,value\n1990,1\n1991,#DIV/0!\n", r"line 4: value '#DIV/0!' is not a number"),
        ("year,value\n1990,\u0663\n", r"line 2: .* is not a number"),
        ('a,b,c,d,year,value\n"1,2,3,4,5,6,7"\n1,2,3,4,1990,6\n', r"line 2: 7 cells under 6"),
        ("year,value\n1990,inf\n", r"line 2: value 'inf' is not a finite number"),
        ("year,value\n1990.5,1\n", r"line 2: year '1990.5' is not a year"),
        ("year,value\n90,1\n", r"line 2: year '90' is not a year"),
        ("year,value\n,1\n1991,2\n", r"line 2: year '' is not a year"),
        ("year,value\n1990,1,5\n", r"line 2: 3 cells under 2 column names"),
        ("year;value\n1990;1.234\n1991;987\n", r"line 2: .* decimal mark or a thousands"),
        ("year\tvalue\n1990\t1,234\n", r"line 2: .* decimal mark or a thousands"),
        (
            "year;value\n1990;1,5\n1991;2,5\n1992;3.5\n",
            r"line 4: .* lacks the others' decimal mark",
        ),
        ("location,year,value\nPeru,1990,1\n,1991,2\n", r"line 3: location '' is empty"),
        ("location,year,value\nPeru,1990,1\nPe", r"line 3: the file is cut short"),
        ("year,value,lower\n1990,12,11\n1991,1", r"line 3: the file is cut short"),
        ('location,year,value\n"a,1990,1\nb",1991,2\n', r"line 2: .* quote that is not closed"),
        ("year,value,lower,upper\n1990,2,3,1\n", r"line 2: lower '3' is above the upper bound"),
        ("metric,year,val,upper,lower\nRate,1990,3,1\nRate,1991,2,3,1\n", r"line 2: .* one bound"),
        ("year,value,Value\n1990,1,2\n", r"two columns named value"),
        ("year,value\n", r"no rows under its header"),
        ("\n \n", r"is empty"),
        (bytes(range(256)), r"not text"),
        (b"PK\x03\x04 and no more", r"damaged or unfinished zip"),
        (b"\xd0\xcf\x11\xe0 and no more", r"is damaged"),
    ],
)
def test_malformed_file_error_names_file_line_and_cause(text, message, write_file):
    with pytest.raises(InputError, match=rf"data\.csv.*{message}"):
        read(write_file(text))


def test_cells_of_any_table(write_file):
    text = "Clinic list\n\nid;bmi;stage;cost;smoking;\n007;27,5;1;5 €;None;\n08;NA;3a;1.200,5 €;;\n"
    cells = read_cells(write_file(text), keep_text=lambda name: name == "id")
    expected = {
        "id": ["007", "08"],
        "bmi": [27.5, None],
        "stage": ["1", "3a"],
        "cost": [5, 1200.5],
        "smoking": ["None", None],
    }
    assert_frame_equal(cells, pd.DataFrame(expected, index=[4, 5]))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a,b\n" + "".join(f"{n},1\n" for n in range(20)) + "high,1\n", "line 22: a 'high'"),
        ("1,2\n3,4\n", "starts with numbers"),
        ("a,a\n1,2\n", "two columns named a"),
    ],
)
def test_cells_that_would_be_misread_are_rejected(text, message, write_file):
    with pytest.raises(InputError, match=message):
        read_cells(write_file(text))


@pytest.mark.parametrize(
    ("text", "lines"),
    [
        ("id,age,bmi,ldl\nA1,50,27,3\nB2,,,\n", [2, 3]),
        ("id,age,bmi,ldl\nA1,50,27,3\nAnn Lee", [2, 3]),
        ("bmi\n27.5\n31\n", [2, 3]),
        ("id,age\nA1,50\nB2,60\nTotal,110\n", [2, 3]),
    ],
)
def test_every_patient_has_a_row(text, lines, write_file):
    assert list(read_cells(write_file(text)).index) == lines


@pytest.mark.parametrize(
    ("label", "encoding"),
    [
        ("北京", "gb2312"),
        ("Łódź", "cp1250"),
        ("Москва", "cp1251"),
        ("Muğla", "cp1254"),
        ("台中", "big5"),
    ],
)
def test_guessed_encoding_is_reported_and_can_be_set(label, encoding, write_file):
    text = "location,year,value\n" + "".join(f"{label},{year},1.5\n" for year in range(1990, 2000))
    path = write_file(text.encode(encoding))
    guessed = read(path)
    (note,) = guessed.attrs["notes"]
    assert "is read as" in note and repr(guessed["location"][0]) in note and "--encoding" in note
    unicode_path = write_file(text.encode("utf-16"), "unicode.csv")
    table = read(path, unicode_path, encoding=encoding)
    assert set(table["location"]) == {label} and not table.attrs
    assert set(read_cells(path, encoding=encoding)["location"]) == {label}


@pytest.mark.parametrize(
    ("encoding", "message"),
    [("latin-0", "got 'latin-0'"), ("hex", "got 'hex'"), ("utf-8", "is not utf-8 text")],
)
def test_wrong_encoding_is_rejected(encoding, message, write_file):
    with pytest.raises(InputError, match=message):
        read(write_file("location,year,value\nCôte,1990,1\n".encode("cp1252")), encoding=encoding)


def write_workbook(path, **worksheets):
    workbook = openpyxl.Workbook()
    for title, rows in worksheets.items():
        worksheet = workbook.create_sheet(title)
        for row in rows:
            worksheet.append(row)
    workbook.save(path)
    return path


def test_unused_worksheets_are_named_and_a_distant_cell_is_harmless(tmp_path):
    data = [["Year", "Deaths\nfrom stroke"], [1990, 5]]
    distant = [["Notes"], *[[]] * 20_000, {16_000: "x"}]
    table = read(write_workbook(tmp_path / "a.xlsx", about=[["Hello"]], data=data, notes=distant))
    assert table[["measure", "value"]].to_numpy().tolist() == [["Deaths from stroke", 5]]
    assert "worksheets are not read: about and notes" in table.attrs["notes"][0]
    with pytest.raises(InputError, match="Delete any cells far from the table"):
        read(write_workbook(tmp_path / "b.xlsx", notes=distant))


def test_workbook_error_cell_is_rejected_like_its_text(tmp_path):
    path = write_workbook(tmp_path / "a.xlsx", data=[["year", "value"], [1990, 1], [1991, "#REF!"]])
    with pytest.raises(InputError, match="line 3: value '#REF!' is not a number"):
        read(path)


def test_patients_on_two_worksheets_are_rejected_by_name(tmp_path):
    rows = [["id", "bmi", "age"], ["A", 25, 60]]
    with pytest.raises(InputError, match=r"2 tables: a.xlsx \[north\] and a.xlsx \[south\]"):
        read_cells(write_workbook(tmp_path / "a.xlsx", north=rows, south=rows))
    cells = read_cells(write_workbook(tmp_path / "a.xlsx", north=rows, about=[["Hello"]]))
    assert len(cells) == 1 and "not read: about" in cells.attrs["notes"][0]
