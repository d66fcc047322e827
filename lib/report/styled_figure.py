"""A figure that keeps the report's style wherever it is saved or shown."""

import io
import textwrap
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, Self

import matplotlib
from matplotlib.figure import Figure
from matplotlib.layout_engine import ConstrainedLayoutEngine

from .style import STYLE, WARNING_COLOUR

PRINT_DPI, SCREEN_DPI = 300, 130
FOOTER_LINE_HEIGHT, FOOTER_MARGIN = 0.14, 0.05  # inches
FOOTER_CHARACTERS_PER_INCH = 18
# Without dates, the same chart gives the same bytes.
SAVE_OPTIONS: dict[str, dict[str, Any]] = {
    "pdf": {"metadata": {"CreationDate": None}},
    "svg": {"metadata": {"Date": None}},
    "png": {"dpi": PRINT_DPI, "pil_kwargs": {"compress_level": 3}},
}


class StyledFigure(Figure):
    @classmethod
    def from_drawing(
        cls,
        draw: Callable[[Figure], object],
        width: float,
        height: float,
        warning: str,
        credit: str,
    ) -> Self:
        """Call `draw` on a figure of `width` x `height` inches, above a footer with the notices."""
        lines = textwrap.wrap(credit, int(FOOTER_CHARACTERS_PER_INCH * width))
        footer_height = FOOTER_MARGIN + FOOTER_LINE_HEIGHT * (len(lines) + bool(warning))
        with _apply_style():
            figure = cls(figsize=(width, height + footer_height), dpi=SCREEN_DPI)
            footer_fraction = footer_height / (height + footer_height)
            layout = ConstrainedLayoutEngine(
                wspace=0.05, hspace=0.04, rect=(0, footer_fraction, 1, 1 - footer_fraction)
            )
            figure.set_layout_engine(layout)
            draw(figure)
            # Laid out once here, because saving would do it again for each format.
            layout.execute(figure)
            figure.set_layout_engine(None)
            warning_offset = FOOTER_MARGIN + FOOTER_LINE_HEIGHT * len(lines)
            left, bottom = FOOTER_MARGIN / width, FOOTER_MARGIN / (height + footer_height)
            figure.text(left, bottom, "\n".join(lines), color="0.4", size=7)
            warning_bottom = warning_offset / (height + footer_height)
            figure.text(left, warning_bottom, warning, color=WARNING_COLOUR, size=8.5)
        return figure

    def savefig(self, *arguments: Any, **options: Any) -> None:
        with _apply_style():
            super().savefig(*arguments, **options)

    def to_bytes(self, image_format: str, **options: Any) -> bytes:
        buffer = io.BytesIO()
        self.savefig(buffer, format=image_format, **SAVE_OPTIONS[image_format] | options)
        return buffer.getvalue()

    def _repr_png_(self) -> bytes:
        """Return the PNG that a notebook displays, without pyplot."""
        return self.to_bytes("png", dpi=SCREEN_DPI)


@contextmanager
def _apply_style() -> Iterator[None]:
    with matplotlib.rc_context(STYLE), warnings.catch_warnings():
        # A character that no installed font has is a box in the PNG and PDF, and text in the SVG.
        warnings.filterwarnings("ignore", "Glyph .* missing from")
        yield
