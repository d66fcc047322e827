"""The options that a registered forecaster was published with, which are its defaults."""

import io
import logging
import tempfile
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, Self

import pandas as pd
from pydantic import BaseModel

from ..data.population import PopulationTable
from ..errors import InputError
from ..readers import read
from ..readers.population_files import read_population
from .request import ForecastOptions, ForecastRequest

log = logging.getLogger("burdencast")


class StoredOptions(BaseModel, frozen=True, ser_json_bytes="base64", val_json_bytes="base64"):
    """Files are held by content, so that a model works outside the workspace that fitted it.

    The names of the fields are stored keys.
    """

    horizon: int | None = None
    to: int | None = None  # takes precedence over `horizon`
    columns: dict[str, str] = {}
    totals: tuple[str, ...] = ()  # the entries of `add` that are not files
    group_files: tuple[tuple[str, bytes], ...] = ()  # the name and content of the others
    where: tuple[str, ...] = ()
    population: bytes | None = None  # the result of `read_population`, as Parquet

    @classmethod
    def from_paths(
        cls, add: Iterable[str] = (), population: str | None = None, **fields: object
    ) -> Self:
        """Read the files of location groups in `add`, and the file `population`."""
        paths = {total: Path(total) for total in add}
        files = [path for path in paths.values() if path.is_file()]
        contents = {
            "totals": [total for total, path in paths.items() if path not in files],
            "group_files": [(path.name, path.read_bytes()) for path in files],
            "population": population and read_population(population).to_parquet(),
        }
        return cls.model_validate(fields | contents)

    def read_files(self, inputs: Sequence[str], **options: Any) -> pd.DataFrame:
        """Call `read`, with the stored `columns` if `options` has none and the files have them."""
        if self.columns and not options.get("columns"):
            with suppress(InputError):
                stored: dict[str, Any] = {"columns": self.columns}
                return read(inputs, **options | stored)
        return read(inputs, **options)

    def build_request(self, table: pd.DataFrame, options: ForecastOptions) -> ForecastRequest:
        """Build the request for `table`, using the stored value of each option that is unset.

        The stored totals and selection apply together or not at all, so that the model still
        forecasts a table that lacks the series they name.
        """
        if self.columns and self.columns.keys() <= set(table.columns):
            table = read(table, columns=self.columns)
        options = self._fill_years_and_population(options)
        with tempfile.TemporaryDirectory() as directory:
            add: list[str | Path] = [*self.totals, *self._write_group_files(Path(directory))]
            stored = ForecastOptions(
                add=options.get("add") or add, where=options.get("where") or self.where
            )
            try:
                return ForecastRequest.from_table(table, **options | stored)
            except InputError as error:
                if not (add or self.where):
                    raise
                request = ForecastRequest.from_table(table, **options)
                log.warning("The model's stored `add` and `where` were not applied. %s", error)
                return request

    def _fill_years_and_population(self, options: ForecastOptions) -> ForecastOptions:
        options = options | {"default_horizon": self.horizon}
        if options.get("horizon") is None and options.get("to") is None:
            options["to"] = self.to
        if self.population and options.get("population") is None:
            rows = pd.read_parquet(io.BytesIO(self.population))
            options["population"] = PopulationTable.from_frame(rows)
        return options

    def _write_group_files(self, directory: Path) -> list[Path]:
        paths = []
        for index, (name, content) in enumerate(self.group_files):
            paths.append(directory / str(index) / Path(name).name)
            paths[-1].parent.mkdir()
            paths[-1].write_bytes(content)
        return paths
