"""Rebuild the built-in population table from the UN's population by five-year age, both sexes.

Usage: python scripts/rebuild_population.py WPP2022_POP_F02_1_..._BOTH_SEXES.xlsx
"""

import io
import sys
from pathlib import Path

import numpy as np

from burdencast.lib.data import countries
from burdencast.lib.data.population import (
    FIVE_YEAR_AGES,
    LOG_STEP,
    UN_POPULATION_PATH,
    PopulationTable,
)
from burdencast.lib.errors import InputError
from burdencast.lib.readers.layouts.un_wpp import UN_NAME
from burdencast.lib.readers.population_files import read_population
from burdencast.lib.runtime.files import write_atomically

YEARS = range(1980, 2101)


def rebuild_population(source: str | Path, output_path: Path = UN_POPULATION_PATH) -> None:
    table = PopulationTable.from_frame(read_population(source))
    edition = table.name.removeprefix(UN_NAME).strip()
    if not edition.isdigit():
        raise InputError(f"{source} is not one edition of the {UN_NAME}.")
    populations = {}  # by location: [age, year]
    names = [x["name"] for x in countries.load_country_rows() if x["iso3"] not in countries.UNIONS]
    for name in [countries.GLOBAL, *names]:
        if population := table.find_population(name, "Both"):
            starts = [interval.start for interval in population.intervals]
            first_indices = [starts.index(interval.start) for interval in FIVE_YEAR_AGES]
            by_age = np.add.reduceat(population.values, first_indices)
            populations[name] = by_age[:, [population.years.index(year) for year in YEARS]]
    steps = np.rint(np.log(np.maximum(list(populations.values()), 1)) / LOG_STEP).astype(np.int16)
    archive = io.BytesIO()
    np.savez_compressed(
        archive,
        name=table.name,
        last_estimate=int(edition) - 1,
        places=list(populations),
        first_year=YEARS.start,
        yearly_steps=np.diff(steps, prepend=np.int16(0)),
    )
    write_atomically(output_path, archive.getvalue())


if __name__ == "__main__":
    rebuild_population(sys.argv[1])
