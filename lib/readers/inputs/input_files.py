"""The data files behind a list of paths and URLs. Every file that is skipped is named."""

import io
import re
import zipfile
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path, PurePath

from ...errors import InputError
from ...formatting import format_list
from .. import limits
from . import archives
from .output_detection import find_output_files, reject_output_file
from .urls import get_display_name, is_url
lazy from .download import download_bytes

DATA_SUFFIXES = {".csv", ".tsv", ".txt", ".json", ".parquet", ".zip"}
DATA_SUFFIXES |= {".xlsx", ".xlsm", ".xls", ".ods"}
# What IHME, the World Bank and Our World in Data ship beside the data.
DOCUMENTATION_PATTERN = re.compile(
    r"(?i)(citation|read_?me|licen[cs]e|notes?|terms).*\.txt"
    r"|metadata_(country|indicator)_.*|.* - metadata\.csv|.*\.metadata\.json"
)
CITATION_FILE = "citation.txt"
MAX_CITATION_BYTES = 10_000
MAX_ARCHIVE_DEPTH = 3
PART_PATTERN = re.compile(r"(GBD_\d{4}_DATA-[0-9a-f]{8})-(\d{1,5})\b", re.IGNORECASE)


@dataclass(frozen=True)
class InputFile:
    name: str
    data: bytes
    citation: str = ""  # the text of the citation.txt that came with it


def list_data_files(directory: Path) -> list[Path]:
    """Return the data files in `directory` and below, with part 2 before part 10."""
    return _classify_files(directory)[0]


def describe_skipped_files(directory: Path) -> list[str]:
    """Return notes that name the visible files below `directory` that are not read."""
    _, outputs, others = _classify_files(directory)
    output_names, other_names = (
        [path.relative_to(directory).as_posix() for path in paths] for paths in (outputs, others)
    )
    notes = _describe_non_data_files(str(directory), other_names)
    if names := list(filter(_is_data_file, output_names)):
        notes.append(f"{directory}: burdencast's own results are not data: {format_list(names)}.")
    return notes


def iter_input_files(inputs: Iterable[str | Path], notes: list[str]) -> Iterator[InputFile]:
    """Yield each data file, decompressed, and append to `notes` the names of the others.

    Sizes on disk and in zip archives are checked before the first file is yielded.
    """
    sources = [source for item in inputs for source in _expand_input(item, notes)]
    if not sources:
        raise InputError("No input was given. Pass a file, a directory or a download URL.")
    total_bytes = sum(_get_unpacked_size(source) for source in sources if isinstance(source, Path))
    limits.check_limit("The input", total_bytes, limits.MAX_TOTAL_BYTES, "bytes unpacked")
    total_bytes, names = 0, []
    for source in sources:
        for file in _unpack_file(_load_file(source), MAX_ARCHIVE_DEPTH, notes):
            total_bytes += len(file.data)
            limits.check_limit("The input", total_bytes, limits.MAX_TOTAL_BYTES, "bytes unpacked")
            names.append(file.name)
            yield file
    _validate_part_numbers(names)


def _classify_files(directory: Path) -> tuple[list[Path], list[Path], list[Path]]:
    """Return the visible files below `directory`: data, burdencast's outputs, and the others."""
    paths = [
        path
        for path in sorted(directory.rglob("*"), key=_get_natural_key)
        if not _is_hidden(path.relative_to(directory)) and (path.is_symlink() or not path.is_dir())
    ]
    outputs = find_output_files(directory, filter(Path.is_file, paths))
    data = {path for path in paths if path.is_file() and _is_data_file(path.name)} - outputs
    others = [path for path in paths if path not in data and path not in outputs]
    return sorted(data, key=_get_natural_key), sorted(outputs), others


def _describe_non_data_files(container: str, names: Iterable[str]) -> list[str]:
    skipped = [name for name in names if PurePath(name).name != CITATION_FILE]
    note = f"{container}: these files are not read, by their name or type: {format_list(skipped)}."
    return [note] if skipped else []


def _expand_input(source: str | Path, notes: list[str]) -> list[str] | list[Path]:
    if is_url(source):
        return [str(source).strip()]
    if not str(source).strip():
        raise InputError("An input is an empty string. Pass a file, a directory or a download URL.")
    path = Path(source).expanduser()
    if not path.exists():
        raise InputError(f"There is no file or directory {path}.")
    if not path.is_dir():
        reject_output_file(path)
        return [path]
    skipped = describe_skipped_files(path)
    if not (files := list_data_files(path)):
        raise InputError(" ".join([f"The directory {path} holds no data file.", *skipped]))
    notes += skipped
    return files


def _get_unpacked_size(path: Path) -> int:
    limits.check_limit(path.name, path.stat().st_size, limits.MAX_FILE_BYTES, "bytes")
    if not (path.is_file() and zipfile.is_zipfile(path)):
        return path.stat().st_size
    return sum(member.file_size for member in archives.open_zip(path.name, path).infolist())


def _load_file(source: str | Path) -> InputFile:
    if isinstance(source, str):
        return InputFile(get_display_name(source), download_bytes(source))
    try:
        with source.open("rb") as file:
            data = file.read() if source.is_file() else file.read(limits.MAX_FILE_BYTES + 1)
        limits.check_limit(source.name, len(data), limits.MAX_FILE_BYTES, "bytes")
        return InputFile(source.name, data, _read_sibling_citation(source))
    except OSError as error:
        raise InputError(f"Cannot read {source}: {error.strerror}.") from None


def _read_sibling_citation(path: Path) -> str:
    """Return the citation beside `path`, unless it could belong to another data file there."""
    citation = path.with_name(CITATION_FILE)
    if not citation.is_file():
        return ""
    siblings = {other for other in path.parent.iterdir() if _is_data_file(other.name)} - {path}
    if siblings - find_output_files(path.parent, siblings):
        return ""
    with citation.open("rb") as file:
        return file.read(MAX_CITATION_BYTES).decode(errors="replace")


def _unpack_file(file: InputFile, max_depth: int, notes: list[str]) -> Iterator[InputFile]:
    file = replace(file, data=archives.decompress_file(file.name, file.data))
    is_zip = file.data.startswith(archives.ZIP_SIGNATURES)
    archive = archives.open_zip(file.name, io.BytesIO(file.data)) if is_zip else None
    if archive is None or archives.is_workbook(archive):
        yield file
        return
    names = [name for name in archive.namelist() if name[-1:] != "/" and not _is_hidden(name)]
    data_names = sorted(filter(_is_data_file, names), key=_get_natural_key)
    skipped = _describe_non_data_files(file.name, (n for n in names if not _is_data_file(n)))
    if not data_names or max_depth == 0:
        message = f"{file.name} holds no data file, or only in zips within zips."
        raise InputError(" ".join([message, *skipped]))
    notes += skipped
    for name in data_names:
        data, citation = archives.read_zip_member(file.name, archive, name), b""
        if (citation_name := PurePath(name).with_name(CITATION_FILE).as_posix()) in names:
            citation = archives.read_zip_member(file.name, archive, citation_name)
        citation_text = citation[:MAX_CITATION_BYTES].decode(errors="replace")
        member = InputFile(f"{file.name}/{name}", data, citation_text)
        yield from _unpack_file(member, max_depth - 1, notes)


def _is_hidden(path: str | PurePath) -> bool:
    return any(re.match(r"\.(?!\.$)|~\$|__MACOSX$", part) for part in PurePath(path).parts)


def _is_data_file(name: str) -> bool:
    path = PurePath(name.lower())
    if path.suffix in archives.COMPRESSION_SUFFIXES:
        path = path.with_suffix("")
    is_documentation = DOCUMENTATION_PATTERN.fullmatch(path.name)
    return path.suffix in DATA_SUFFIXES and not _is_hidden(path) and not is_documentation


def _get_natural_key(name: str | Path) -> str:
    return re.sub(r"\d+", lambda digits: digits[0].zfill(12), str(name))


def _validate_part_numbers(names: Iterable[str]) -> None:
    """Require parts 1 to N of each GBD download, whose rows are spread over them in no order."""
    parts: dict[str, set[int]] = {}
    for name in names:
        for download, number in PART_PATTERN.findall(name):
            parts.setdefault(download, set()).add(int(number))
    for download, numbers in parts.items():
        if missing := set(range(1, max(numbers))) - numbers:
            raise InputError(
                f"Part {min(missing)} is missing from the download {download}. Add it. To read an "
                "incomplete download, unzip the other parts and rename their CSV files."
            )
