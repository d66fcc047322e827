import pydantic
import pytest

from burdencast.configs.study import load_settings
from burdencast.lib.errors import InputError


def test_file_merges_over_its_preset_and_overrides_apply_last(tmp_path):
    file = tmp_path / "mine.yaml"
    file.write_text("extends: paper\nseed: 3\ntraining: {epochs: 7}\n", encoding="utf-8-sig")
    settings = load_settings(str(file), ["seed=4", "training.kl_weight=1e-3"])
    assert (settings.seed, settings.training.epochs, settings.training.kl_weight) == (4, 7, 0.001)
    assert (settings.training.window, settings.test_years) == (5, 7)
    with pytest.raises(pydantic.ValidationError):
        settings.seed = 5


@pytest.mark.parametrize(
    ("config", "override", "message"),
    [
        ("fast", "seed=1", "No preset or file named 'fast'. Presets: default, paper, thorough"),
        ("default", "sed=1", "Unknown setting 'sed'. Choices: seed, seeds, workers"),
        ("default", "training.epoch=1", "'training.epoch'. Choices: pooled, window, epochs"),
        ("default", "grids.gru=[{size: [1]}]", "Choices: layers, width"),
        ("default", "seed", "write it as key=value"),
        ("default", "seed=[1", "not valid YAML"),
        ("default", "missing=20", "Setting missing: Input should be less than 1, not 20"),
        ("default", "models=[prophet]", "'transformer_vae'.*not 'prophet'"),
        ("default", "members=[arima]", "Setting members"),
        ("default", "grids.transformer=[{heads: [5]}]", "multiple of heads"),
        ("thorough", "models=[gru]", "vae needs transformer_vae"),
    ],
)
def test_invalid_setting_error_names_the_key_and_its_choices(config, override, message):
    with pytest.raises(InputError, match=message):
        load_settings(config, [override])
