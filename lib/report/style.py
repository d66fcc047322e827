"""Matplotlib settings, and Okabe and Ito's colour-blind-safe palette."""

from typing import Any

from matplotlib.font_manager import get_font_names
from matplotlib.rcsetup import cycler

BLUE = "#0072B2"
ORANGE = "#E69F00"
GREEN = "#009E73"
VERMILION = "#D55E00"
PURPLE = "#CC79A7"
SKY = "#56B4E9"
BLACK = "#1A1A1A"
GREY = "#8A8A8A"
PALETTE = [BLUE, ORANGE, GREEN, VERMILION, PURPLE, SKY, BLACK]
WARNING_COLOUR = "#A33B00"
# Matplotlib's own font has no Chinese, Japanese or Korean; these come with the common systems.
EAST_ASIAN_FONTS = {"Arial Unicode MS", "Microsoft YaHei", "Noto Sans CJK JP", "WenQuanYi Zen Hei"}

STYLE: dict[Any, Any] = {
    "axes.edgecolor": "0.55",
    "axes.formatter.useoffset": False,
    "axes.labelsize": 8.5,
    "axes.linewidth": 0.7,
    "axes.prop_cycle": cycler(color=PALETTE),
    "axes.spines.right": False,
    "axes.spines.top": False,
    "axes.titlelocation": "left",
    "axes.titlesize": 9.5,
    "axes.titley": 1.0,  # a fixed position saves measuring every label at each draw
    "font.family": ["sans-serif", *sorted(EAST_ASIAN_FONTS.intersection(get_font_names()))],
    "font.size": 9,
    "grid.color": "0.9",
    "legend.frameon": False,
    "lines.linewidth": 1.4,
    "pdf.fonttype": 42,  # embedded TrueType, as journals ask
    "svg.fonttype": "none",  # text stays editable
    "svg.hashsalt": "burdencast",  # the same chart gives the same bytes
    "text.parse_math": False,  # a $ in a label is a dollar sign
    "xtick.color": "0.55",
    "xtick.labelcolor": "0.2",
    "xtick.labelsize": 8,
    "ytick.color": "0.55",
    "ytick.labelcolor": "0.2",
    "ytick.labelsize": 8,
}
