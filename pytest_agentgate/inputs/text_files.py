"""Opens text files, with errors that name the file and the line."""

import codecs
import json
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from itertools import islice
from pathlib import Path
from typing import TextIO

from pytest_agentgate.common.errors import UsageError
from pytest_agentgate.inputs.limits import MAX_FILE, MAX_LINE, too_large

UTF8 = "utf-8-sig"
# A few lines are enough, and a damaged byte after them is then an error, not a reason to guess.
_SAMPLE_LINES, _SAMPLE_LINE_BYTES = 10, 1 << 16
_READ = ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "gb18030", "cp1252"]
# Other code pages that spreadsheets write. They are candidates only so that they are not misread.
_REFUSED = ["big5", "cp932", "cp949"]
_REMEDY = 'save it as UTF-8 (in Excel or WPS: "CSV UTF-8"), or give the dataset its `encoding`'


@contextmanager
def reading(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise UsageError(f"cannot read {path}: {error.strerror or error}") from None


def codec_name(name: str) -> str:
    """Python's name for an encoding. UTF-8 is always read with or without a byte-order mark."""
    try:
        "".encode(name)
    except LookupError:
        raise ValueError(f"{name!r} is no text encoding; name one such as utf-8 or gbk") from None
    name = codecs.lookup(name).name
    return UTF8 if name == "utf-8" else name


def encoding_of(path: Path) -> str:
    """UTF-8 or UTF-16, as a document's first bytes show."""
    with reading(path), path.open("rb") as file:
        return codec_name(json.detect_encoding(file.read(4)))


def table_encoding(path: Path) -> str:
    """As `encoding_of`, or the code page in which a spreadsheet saved a table."""
    import chardet

    with reading(path), path.open("rb") as file:
        # Plain ASCII lines tell nothing, and many of them would outweigh the few that do.
        lines = iter(partial(file.readline, _SAMPLE_LINE_BYTES), b"")
        telling = (line for line in lines if not line.isascii() or b"\0" in line)
        sample = b"".join(islice(telling, _SAMPLE_LINES))
    found = chardet.detect(
        sample, include_encodings=_READ + _REFUSED, no_match_encoding="utf-8", compat_names=False
    )
    encoding = codec_name(found["encoding"] or UTF8)
    if encoding not in _READ:
        raise UsageError(f"{path} is not UTF-8, and its encoding is unclear; {_REMEDY}")
    return encoding


@contextmanager
def open_text(
    path: Path, encoding: str | None = None, *, newline: str | None = None
) -> Iterator[TextIO]:
    encoding = encoding or encoding_of(path)
    with reading(path), path.open(encoding=encoding, newline=newline) as file:
        try:
            yield file
        except UnicodeError:
            raise _undecodable(path, encoding) from None


def read_text(path: Path, encoding: str | None = None) -> str:
    with open_text(path, encoding) as file:
        if path.stat().st_size > MAX_FILE:
            raise too_large(path, "the file", MAX_FILE, "split it, or use JSONL for a dataset")
        return file.read()


def lines_of(file: TextIO, path: Path) -> Iterator[str]:
    for number, line in enumerate(iter(partial(file.readline, MAX_LINE), ""), 1):
        if len(line) == MAX_LINE:
            raise too_large(f"{path}:{number}", "the line", MAX_LINE, "put one row on each line")
        yield line


def _undecodable(path: Path, encoding: str) -> UsageError:
    name = "UTF-8" if encoding == UTF8 else encoding
    try:
        with path.open(encoding=encoding, errors="replace") as file:
            lines = enumerate(lines_of(file, path), 1)
            line = next((number for number, text in lines if "\ufffd" in text), 1)
    except UnicodeError:
        line = 1
    return UsageError(f"{path}:{line}: this is not {name} text; {_REMEDY}")
