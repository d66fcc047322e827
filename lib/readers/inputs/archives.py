"""Zip archives and compressed files, decompressed in memory and within the size limits."""

import io
import zipfile
import zlib
from collections.abc import Callable
from pathlib import Path
lazy import bz2
lazy import gzip
lazy import lzma

from ...errors import InputError
from .. import limits

ZIP_SIGNATURES = (b"PK\x03\x04", b"PK\x05\x06")
COMPRESSION_SUFFIXES = {".gz", ".bz2", ".xz"}
DECOMPRESSION_ERRORS = (zipfile.BadZipFile, zlib.error, EOFError, OSError, RuntimeError, ValueError)


def decompress_file(name: str, data: bytes) -> bytes:
    """Return `data` decompressed if it is gzip, bzip2 or xz, and otherwise unchanged."""
    open_stream: Callable[[io.BytesIO], io.BufferedIOBase]
    if data.startswith(b"\x1f\x8b"):
        open_stream = gzip.open
    elif data.startswith(b"BZh") and data.startswith(b"1AY&SY", 4):
        open_stream = bz2.open
    elif data.startswith(b"\xfd7zXZ"):
        open_stream = lzma.open
    else:
        return data
    try:
        with open_stream(io.BytesIO(data)) as stream:
            data = stream.read(limits.MAX_FILE_BYTES + 1)
    except (*DECOMPRESSION_ERRORS, lzma.LZMAError) as error:
        raise InputError(f"{name} cannot be decompressed ({error}). Download it again.") from None
    limits.check_limit(name, len(data), limits.MAX_FILE_BYTES, "bytes unpacked in one file")
    return data


def open_zip(name: str, file: Path | io.BytesIO) -> zipfile.ZipFile:
    """Open an archive whose declared member count and sizes are within the limits."""
    try:
        archive = zipfile.ZipFile(file)
    except DECOMPRESSION_ERRORS:
        raise InputError(f"{name} is a damaged or unfinished zip. Download it again.") from None
    sizes = [member.file_size for member in archive.infolist()]
    largest = max(sizes, default=0)
    limits.check_limit(name, len(sizes), limits.MAX_ZIP_MEMBERS, "files")
    limits.check_limit(name, largest, limits.MAX_FILE_BYTES, "bytes unpacked in one file")
    limits.check_limit(name, sum(sizes), limits.MAX_TOTAL_BYTES, "bytes unpacked")
    return archive


def is_workbook(archive: zipfile.ZipFile) -> bool:
    return not {"[Content_Types].xml", "content.xml"}.isdisjoint(archive.namelist())


def read_zip_member(name: str, archive: zipfile.ZipFile, member_name: str) -> bytes:
    """Return the bytes of `member_name` in `archive`, which messages call `name`."""
    member = archive.getinfo(member_name)
    try:
        with archive.open(member) as file:
            return file.read(member.file_size)
    except DECOMPRESSION_ERRORS as error:
        cause = "needs a password" if member.flag_bits & 1 else f"cannot be unpacked ({error})"
        raise InputError(
            f"{name}/{member_name} {cause}. Unzip it yourself, or download it again."
        ) from None
