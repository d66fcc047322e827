import numpy as np

from burdencast.lib.data.panel import Panel, SeriesKey
from burdencast.lib.study.batching import MAX_BATCHES, batch_series, format_series_name


def test_with_many_series_a_task_takes_a_batch_and_its_name_says_which(make_table):
    places = [f"Place {number:02}" for number in range(2 * MAX_BATCHES)]
    keys = Panel.from_table(make_table(locations=places)).keys
    names = [format_series_name([keys[row] for row in rows]) for rows in batch_series(keys)]
    assert len(names) == MAX_BATCHES
    assert names[-1] == "Deaths, Place 46 to Deaths, Place 47 (2 series)"


def test_batches_are_by_measure_and_location_up_to_the_limit():
    def make_keys(location_count):
        pairs = [(m, f"Place {p}") for m in ("Deaths", "DALYs") for p in range(location_count)]
        return [SeriesKey(m, metric, "", p, "", "", "") for m, p in pairs for metric in "NR"]

    assert [rows.tolist() for rows in batch_series(make_keys(2))] == [
        [0, 1],
        [2, 3],
        [4, 5],
        [6, 7],
    ]
    many = batch_series(make_keys(200))
    assert len(many) == 24
    assert sorted(np.concatenate(many)) == list(range(800))
