"""Source files as text and back, without losing their encoding, BOM or line ends."""

import io
import re
import tokenize
from collections import Counter, defaultdict, deque
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar, NamedTuple

MEGABYTE = 1_000_000
_LINE_END = re.compile(r"\r\n|\r|\n")


class FileError(Exception):
    """A file that could not be read, parsed, fixed or written. It is left as it was."""

    def __init__(self, path: Path, cause: str, line: int | None = None) -> None:
        super().__init__(path, cause, line)
        self.path, self.cause, self.line = path, cause, line

    def __str__(self) -> str:
        return self.cause


class Position(NamedTuple):
    """Where the user finds a line of a source's text. Everything counts from 1."""

    cell: int | None
    """The cell's number in a notebook, and None elsewhere."""
    line: int
    """The line within the cell or, outside a notebook, within the file."""
    file_line: int


@dataclass(frozen=True)
class Source:
    """A source file as it was read."""

    path: Path
    data: bytes
    encoding: str

    MAX_BYTES: ClassVar[int] = 5 * MEGABYTE

    @classmethod
    def read(cls, path: Path) -> "Source":
        try:
            cls.check_size(path, path.stat().st_size)
            return cls.decode(path, path.read_bytes())
        except OSError as error:
            raise FileError(path, f"cannot be read: {error.strerror}") from None

    @classmethod
    def check_size(cls, path: Path, size: int) -> None:
        if size > cls.MAX_BYTES:
            limit = f"{cls.MAX_BYTES // MEGABYTE} MB"
            raise FileError(path, f"is too large: {size:,} bytes, and the limit is {limit}; split it or exclude it")

    @classmethod
    def decode(cls, path: Path, data: bytes) -> "Source":
        cls.check_size(path, len(data))
        if data.startswith((b"\xff\xfe", b"\xfe\xff")):
            raise FileError(path, "is UTF-16, which Python cannot run; save it as UTF-8", 1)
        opening = b"\n".join(re.split(rb"\r\n|\r|\n", data, maxsplit=2)[:2])
        try:
            # Undecodable bytes are left to `decode`, which can tell the line.
            declared = opening.decode("utf-8", "ignore").encode()
            encoding = tokenize.detect_encoding(io.BytesIO(declared).readline)[0]
            data.decode(encoding)
        except UnicodeDecodeError as error:
            line = len((error.object[: error.start] + b".").splitlines())
            cause = f"byte 0x{error.object[error.start]:02x} is not valid {error.encoding}"
            raise FileError(
                path, f"cannot be decoded: {cause}; declare the encoding in a `# coding:` line", line
            ) from None
        except (SyntaxError, LookupError, UnicodeError) as error:
            raise FileError(path, f"cannot be decoded: {getattr(error, 'msg', error)}", 1) from None
        return cls(path, data, encoding)

    @property
    def text(self) -> str:
        """The file's Python code, with `\\n` line ends."""
        return with_newlines(self.data.decode(self.encoding))

    def encode(self, text: str) -> bytes:
        """The bytes to write for a new version of the file's code, in its encoding and with its line ends."""
        old = self.data.decode(self.encoding)
        try:
            if old.encode(self.encoding) != self.data:
                raise FileError(self.path, f"writing it as {self.encoding} would change other lines; save it as UTF-8")
            return with_line_ends(text, like=old).encode(self.encoding)
        except UnicodeEncodeError as error:
            raise FileError(self.path, f"the result cannot be written as {self.encoding}: {error.reason}") from None

    def by_cell(self, text: str) -> dict[int | None, str]:
        """A version of the file's code by notebook cell. A plain file is one piece, under the key None."""
        return {None: text}

    def locator(self, text: str) -> Callable[[int], Position]:
        """A function that gives the position of each line in a version of the file's code."""
        return lambda line: Position(None, line, line)


def with_newlines(text: str) -> str:
    return text.replace("\r\n", "\n").replace("\r", "\n")


def with_line_ends(text: str, *, like: str) -> str:
    """Undo `with_newlines` after an edit. Unchanged lines keep their own ends, and new ones get the commonest."""
    if "\r" not in like:
        return text
    import difflib

    ends = _LINE_END.findall(like)
    usual = Counter(ends).most_common(1)[0][0]
    lines = text.split("\n")
    new_ends = [usual] * (len(lines) - 1)
    if len(set(ends)) > 1:
        old_lines = _LINE_END.split(like)[:-1]
        for _, old_start, old_stop, start, stop in difflib.SequenceMatcher(None, old_lines, lines[:-1]).get_opcodes():
            count = min(old_stop - old_start, stop - start)
            new_ends[start : start + count] = ends[old_start : old_start + count]
            # To be quick, difflib does not match frequent lines, such as blank ones, between two changes.
            waiting: dict[str, deque[str]] = defaultdict(deque)
            for index in range(old_start, old_stop):
                waiting[old_lines[index]].append(ends[index])
            for index in range(start, stop):
                if waiting[lines[index]]:
                    new_ends[index] = waiting[lines[index]].popleft()
    return "".join(line + end for line, end in zip(lines, [*new_ends, ""], strict=True))
