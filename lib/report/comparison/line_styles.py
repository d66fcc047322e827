"""Each model's colour, line and marker, the same in every chart. Baselines have broken lines."""

from typing import Any
from zlib import crc32

from ...study.leaderboard import PUBLISHED_MODEL
from ..style import BLACK, BLUE, GREEN, GREY, ORANGE, PALETTE, PURPLE, SKY, VERMILION

MODEL_STYLES = {
    "ensemble": (BLUE, "-", "o"),
    "transformer_vae": (VERMILION, "-", "s"),
    "transformer": (VERMILION, "-.", "P"),
    "lstm": (GREEN, "-", "^"),
    "gru": (PURPLE, "-", "v"),
    "pretrained": (SKY, "-", "o"),
    "fine_tuned": (SKY, "-.", "x"),
    "arima": (ORANGE, "-", "D"),
    "lee_carter": (BLACK, "-.", "<"),
    "constant_rates": (BLACK, ":", ">"),
    "drift": (GREY, "--", "+"),
    "naive": (GREY, ":", "x"),
    "last_growth": (GREEN, "--", "+"),
    "damped": (PURPLE, "--", "+"),
}
DEFAULT_DASHES = (0, (4, 1, 1, 1, 1, 1))


def get_line_style(model: str) -> dict[str, Any]:
    """Return keyword arguments of `Axes.plot` for `model`, which need not be in MODEL_STYLES."""
    default = PALETTE[crc32(model.encode()) % len(PALETTE)], DEFAULT_DASHES, "*"
    color, linestyle, marker = MODEL_STYLES.get(model, default)
    return {
        "color": color,
        "linestyle": linestyle,
        "linewidth": 1.1,
        "marker": marker,
        "markersize": 2.6,
        "markeredgewidth": 0.6,
        "label": model,
        "zorder": 2 + (model == PUBLISHED_MODEL),
    }
