import os

import click
import pytest
from click.testing import CliRunner

from burdencast.cli import options
from burdencast.cli.main import burdencast
from burdencast.lib.errors import InputError

KEY = "measure,metric,cause,location,sex,age,risk"


def validate_output(command, out, overwrite=False, content=None):
    """Run the validation as `command` does, and then write `content`."""
    with click.Context(burdencast.commands[command]):
        options.validate_output_file(out, [], overwrite)
        if content is not None:
            out.write_text(content)


def test_only_an_unchanged_output_of_the_same_command_is_replaced(tmp_path):
    out, content = tmp_path / "a.csv", f"{KEY},year,value,lower,upper,source,release\n"
    out.write_text(content)  # the user's own table, with the columns of an output
    with pytest.raises(InputError, match="--overwrite"):
        validate_output("ingest", out)
    out.write_text("")
    for _ in range(2):
        validate_output("ingest", out, content=content)
    with pytest.raises(InputError, match="--overwrite"):
        validate_output("score", out)
    for edited in [f"{content}a row\n", f"my notes,{content}"]:
        out.write_text(edited)
        with pytest.raises(InputError, match="--overwrite"):
            validate_output("ingest", out)
    validate_output("ingest", out, overwrite=True, content=content)


def test_failed_command_does_not_claim_the_users_file(tmp_path):
    (out := tmp_path / "a.csv").write_text("name,salary\n")
    arguments = ["ingest", str(tmp_path / "missing.csv"), "--out", str(out), "--overwrite"]
    assert CliRunner().invoke(burdencast, arguments).exit_code
    with pytest.raises(InputError, match="--overwrite"):
        validate_output("ingest", out)


@pytest.mark.parametrize("arguments", [["ingest"], ["forecast", "--horizon=2"]], ids=" ".join)
def test_a_command_knows_its_own_output_and_spares_the_users(tmp_path, make_table, arguments):
    data, out, real = (tmp_path / name for name in ("data.csv", "link.csv", "real.csv"))
    make_table().to_csv(data, index=False)
    real.write_text("name,salary\n")
    real.chmod(0o600)
    out.symlink_to(real)

    def run(*more):
        words = [*arguments, str(data), "--out", str(out), *more]
        assert CliRunner().invoke(burdencast, words, catch_exceptions=False).exit_code == 0

    with pytest.raises(InputError, match="--overwrite"):
        run()
    assert real.read_text() == "name,salary\n"
    run("--overwrite")
    run()
    assert out.is_symlink() and real.read_text().startswith(KEY)
    assert real.stat().st_mode & 0o777 == 0o600


def test_a_write_protected_file_is_refused(tmp_path, monkeypatch):
    (tmp_path / "a.csv").touch()
    monkeypatch.setattr(os, "access", lambda path, _: path == tmp_path)  # root may write anything
    with pytest.raises(InputError, match="write-protected"):
        validate_output("forecast", tmp_path / "a.csv", overwrite=True)


@pytest.mark.parametrize(
    ("words", "parsed"),
    [
        ([], {"exclude_years": None, "columns": {}}),
        (["--exclude-years", "2019-2021"], {"exclude_years": [2019, 2020, 2021], "columns": {}}),
        (
            ["--exclude-years=2020", "--column=a=b=value"],
            {"exclude_years": [2020], "columns": {"a=b": "value"}},
        ),
        (["--exclude-years", "2021-2020"], None),
        (["--column", "value"], None),
    ],
)
def test_years_and_columns_are_parsed_or_refused(words, parsed):
    command = click.command()(options.exclude_years(options.columns(lambda **given: given)))
    if parsed:
        assert command.main(words, standalone_mode=False) == parsed
    else:
        with pytest.raises(click.BadParameter, match="such as"):
            command.main(words, standalone_mode=False)
