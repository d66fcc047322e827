import hashlib
import os

from burdencast.lib.runtime.cache import Cache


def test_least_recently_used_entry_is_evicted(tmp_path):
    cache = Cache(tmp_path, limit_bytes=2500)
    paths = [tmp_path / cache.touch_entry(letter * 64) for letter in "abc"]
    for age, path in enumerate(paths):
        path.write_bytes(b"x" * 1000)
        os.utime(path, (age, age))
    cache.touch_entry("a" * 64)
    cache.evict_entries()
    assert [path.exists() for path in paths] == [True, False, True]


def test_only_cache_entries_are_evicted(tmp_path):
    cache = Cache(tmp_path, limit_bytes=0)
    entries = {cache.touch_entry("a" * 64): b"x", cache.touch_entry("b" * 64, True): b"x"}
    user_files = {"thesis.docx": b"x", hashlib.sha256(b"x").hexdigest(): b"x"}
    for name, content in (entries | user_files).items():
        (tmp_path / name).write_bytes(content)
    (tmp_path / ("c" * 64)).mkdir()
    cache.evict_entries()
    assert {path.name for path in tmp_path.iterdir()} == {*user_files, "c" * 64}
