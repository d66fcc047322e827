"""A table of unparsed cells, with the file and line of each."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import pandas as pd

from ..data.labels import normalize_key
from ..errors import InputError

DEFAULT_REMEDY = "Correct it, or use the data as it was downloaded."


@dataclass(frozen=True)
class Sheet:
    name: str
    cells: pd.DataFrame  # indexed by line number; all strings if read from a text file
    surrounding_text: str = ""  # titles and footers
    delimiter: str = ","
    unit: str = "line"  # what the index of `cells` counts: "line" or "row"
    citation: str = ""  # the citation.txt that came with the file
    notes: list[str] = field(default_factory=list)  # warnings, shared by all sheets of one read

    @cached_property
    def columns(self) -> list[str]:
        """The column names as `normalize_key` returns them, which the methods below take."""
        return [normalize_key(name) for name in self.cells.columns]

    def has_column(self, *names: str) -> bool:
        return any(name in self.columns for name in names)

    def get_column(self, *names: str) -> pd.Series | None:
        """Return the first of the columns `names` that is present."""
        name = next(filter(self.has_column, names), None)
        if name and self.columns.count(name) > 1:
            raise InputError(f"{self.name} has two columns named {name}. Keep one.")
        return self.cells.iloc[:, self.columns.index(name)] if name else None

    def get_columns(self, names_by_role: dict[str, list[str]]) -> dict[str, pd.Series]:
        """Return `get_column` of each role's names, for the roles that are present."""
        return {
            role: self.require_column(*names)
            for role, names in names_by_role.items()
            if self.has_column(*names)
        }

    def require_column(self, *names: str) -> pd.Series:
        if (column := self.get_column(*names)) is None:
            raise InputError(f"{self.name} has no {names[0]} column. Use it as it was downloaded.")
        return column

    def raise_for_invalid_cells(
        self,
        invalid: pd.Series | np.ndarray,
        column: pd.Series,
        problem: str,
        remedy: str = DEFAULT_REMEDY,
    ) -> None:
        """Raise InputError for the first cell of `column` in the mask `invalid`, if any."""
        if invalid.any():
            raise InputError(f"{self._describe_cells(invalid, column)} {problem}. {remedy}")

    def add_cell_note(self, mask: pd.Series | np.ndarray, column: pd.Series, remark: str) -> None:
        """Add a note that names the first cell of `column` in `mask`, if any."""
        if mask.any():
            self.notes.append(f"{self._describe_cells(mask, column)} {remark}.")

    def _describe_cells(self, mask: pd.Series | np.ndarray, column: pd.Series) -> str:
        first, *others = np.flatnonzero(mask)
        more = f" (and {len(others):,} more)" if others else ""
        cell = f"{column.name} {str(column.iloc[first])[:100]!r}"
        return f"{self.name}, {self.unit} {column.index[first]}{more}: {cell}"
