import csv
import io
import os
import re
import stat

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from burdencast.lib.runtime import files
from burdencast.lib.runtime.files import encode_csv, open_atomically, write_csv

TABLE = pd.DataFrame({"a": [1], "b": ["x"]})
TEXT = st.text(st.sampled_from("aé国 ,\"'\r\n\t=+-@\\"), max_size=5)


@given(st.lists(st.tuples(TEXT, st.floats(allow_nan=False), st.integers(-(2**62), 2**62))), TEXT)
def test_cells_read_back_exactly_but_formulas_stay_text(rows, name):
    def escape_formula(text):
        return re.sub(r"\A(?=[-=+@\t\r])", "'", text)

    table = pd.DataFrame(rows, columns=[name, "float", "int"])
    for kind in ("str", "object", "category"):
        written = encode_csv(table.astype({name: kind})).decode()
        header, *lines = csv.reader(io.StringIO(written, newline=""))
        assert header == [escape_formula(name), "float", "int"]
        assert [(a, float(b), int(c)) for a, b, c in lines] == [
            (escape_formula(a), b, c) for a, b, c in rows
        ]


def test_parts_and_blocks_join_to_what_pandas_writes(tmp_path, monkeypatch):
    monkeypatch.setattr(files, "CSV_BATCH_ROWS", 2)
    table = pd.DataFrame(
        {
            "place": pd.Categorical(["Chad", None, "Korea, South", "Chad", "Peru"]),
            "value": [0.1, np.nan, -2.5, 1 / 3, np.inf],
            "count": pd.array([1, None, -3, 4, 5], "Int64"),
            "marked": [True, False, True, False, True],
            "mixed": [1, "a", None, 2.5, ("x", "y")],
            "empty": None,
        }
    )
    write_csv(tmp_path / "a.csv", iter([table[:0], table[:3], table[3:]]))
    assert (tmp_path / "a.csv").read_text() == table.to_csv(index=False)


@pytest.mark.parametrize(
    ("before", "private", "after"),
    [(0o600, False, 0o600), (0o664, False, 0o664), (0o644, True, 0o600)],
)
def test_a_symlink_and_a_mode_are_kept(tmp_path, before, private, after):
    real, link = tmp_path / "real.csv", tmp_path / "link.csv"
    real.touch()
    real.chmod(before)
    link.symlink_to(real.name)
    with open_atomically(link, private) as file:
        file.write(b"new")
        assert stat.S_IMODE(os.fstat(file.fileno()).st_mode) == 0o600
    assert link.is_symlink() and real.read_bytes() == b"new"
    assert stat.S_IMODE(real.stat().st_mode) == after


def test_a_pipe_is_written_to_and_not_replaced(tmp_path):
    os.mkfifo(tmp_path / "pipe.csv")
    with os.fdopen(os.open(tmp_path / "pipe.csv", os.O_RDONLY | os.O_NONBLOCK), "rb") as pipe:
        write_csv(tmp_path / "pipe.csv", TABLE)
        assert pipe.read() == b"a,b\n1,x\n"


def test_a_failure_midway_leaves_the_old_file_and_nothing_else(tmp_path):
    def iter_parts():
        yield TABLE
        raise KeyboardInterrupt

    (tmp_path / "a.csv").write_text("old")
    with pytest.raises(KeyboardInterrupt):
        write_csv(tmp_path / "a.csv", iter_parts())
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


def test_a_killed_writers_file_is_removed_but_not_an_active_ones_or_the_users(tmp_path):
    (tmp_path / f".a.csv.{'0' * 32}.partial").touch()
    (tmp_path / ".mine.partial").touch()
    with open_atomically(tmp_path / "b.csv"):
        write_csv(tmp_path / "a.csv", TABLE)
    assert {path.name for path in tmp_path.iterdir()} == {"a.csv", "b.csv", ".mine.partial"}


def test_another_user_cannot_read_a_private_file(public_directory, run_as_nobody):
    write_csv(public_directory / "forecast.csv", TABLE)
    write_csv(public_directory / "patients.csv", TABLE, private=True)
    assert run_as_nobody((public_directory / "forecast.csv").read_text)
    with pytest.raises(PermissionError):
        run_as_nobody((public_directory / "patients.csv").read_text)


def test_a_file_keeps_its_owner_or_else_closes_to_the_new_group(public_directory, run_as_nobody):
    path = public_directory / "a.csv"
    path.touch()
    path.chmod(0o660)
    os.chown(path, 1234, 1234)
    write_csv(path, TABLE)
    assert (path.stat().st_uid, path.stat().st_gid) == (1234, 1234)
    public_directory.chmod(0o777)
    run_as_nobody(lambda: write_csv(path, TABLE))
    assert stat.S_IMODE(path.stat().st_mode) == 0o600
