"""Opens text files, with errors that name the file and the line."""

import codecs
import json
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from itertools import islice
from pathlib import Path
from typing import TextIO

from pytest_agentgate.common.errors import UsageError
from pytest_agentgate.inputs.limits import MAX_FILE, MAX_LINE, too_large

UTF8 = "utf-8-sig"
_SAMPLE_LINES, _SAMPLE_LINE_BYTES = 10, 1 << 16
_READ = ("gb18030", "cp1252")
# Other code pages that spreadsheets write. They are candidates only so that they are not misread.
_REFUSED = [
    "big5",
    "cp932",
    "cp949",
    "cp874",
    "cp866",
    "koi8-r",
    "cp1250",
    "cp1251",
    "cp1253",
    "cp1254",
    "cp1255",
    "cp1256",
]
# Bytes outside ASCII, with a little of their line. More English than this would outweigh them.
_PASSAGE = re.compile(rb"[^\x80-\xff\n]{0,6}(?:[\x80-\xff][^\x80-\xff\n]{0,6})+")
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
    if (marked := encoding_of(path)) != UTF8:
        return marked
    with reading(path), path.open("rb") as file:
        lines = iter(partial(file.readline, _SAMPLE_LINE_BYTES), b"")
        sample = b"".join(islice((line for line in lines if not line.isascii()), _SAMPLE_LINES))
    passages = _PASSAGE.findall(sample)
    # A table that starts or goes on as UTF-8 is read as that, and a damaged byte is then an error.
    if not passages or _decoded(passages[0], UTF8) or _decoded(b" ".join(passages[1:]), UTF8):
        return UTF8
    import chardet

    sample = b" ".join(passages)
    found = chardet.detect(sample, include_encodings=[*_READ, *_REFUSED], no_match_encoding=None)
    # Code pages overlap: "Müller" is the same text whichever of several chardet names.
    text = found["encoding"] and _decoded(sample, found["encoding"])
    for encoding in _READ:
        if text and text == _decoded(sample, encoding):
            return encoding
    raise UsageError(f"{path} is not UTF-8, and its encoding is unclear; {_REMEDY}")


def _decoded(data: bytes, encoding: str) -> str | None:
    with suppress(UnicodeError):
        return data.decode(encoding)
    return None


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


def refuse_merge_conflict(text: str, path: Path, first_line: int = 1) -> None:
    """For text that did not parse. A value that did may well quote a conflict."""
    if mark := re.search(r"^(<{7} |>{7} |={7}$)", text, re.MULTILINE):
        line = first_line + text.count("\n", 0, mark.start())
        raise UsageError(
            f"{path}:{line}: this is Git's mark of a merge conflict; keep the lines that you "
            "want from each side, and delete the marks"
        ) from None
