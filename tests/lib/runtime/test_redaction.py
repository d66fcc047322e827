import pytest

from burdencast.lib.runtime.redaction import redact_secrets


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("at https://me:p@ss@host/a.zip?sig=x&se=1 failed", "at https://host/a.zip failed"),
        ("'postgresql://me:pw@db:5432/mlflow'", "'postgresql://db:5432/mlflow'"),
        ("http://host/a#key and https://token@other", "http://host/a and https://other"),
        ("http://me:a/b@host/a;key=1", "http://host/a"),
        ("with url: /a.zip?sig=x (Caused", "with url: /a.zip (Caused"),
        ("http://me:pw@host/#/experiments/1?view=2", "http://host/#/experiments/1?view=2"),
        ("Is it a@b.org? No.", "Is it a@b.org? No."),
    ],
)
def test_urls_lose_their_credentials(text, shown):
    assert redact_secrets(text) == shown


@pytest.mark.parametrize("name", ["MLFLOW_TRACKING_TOKEN", "PREFECT_API_KEY"])
def test_a_secret_from_the_environment_is_redacted_anywhere(name, monkeypatch):
    monkeypatch.setenv(name, "hunter2")
    assert redact_secrets("Invalid header: 'Bearer hunter2'") == "Invalid header: 'Bearer ***'"
