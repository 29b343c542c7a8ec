"""Read and write source files without losing their encoding, BOM, line ends or mode."""

import difflib
import io
import os
import re
import shutil
import tempfile
import tokenize
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

_LINE_END = re.compile(r"\r\n|\r|\n")


class FileError(Exception):
    """A file that could not be read, parsed, fixed or written. It is left as it was."""

    def __init__(self, path: Path, cause: str, line: int | None = None) -> None:
        super().__init__(cause)
        self.path, self.cause, self.line = path, cause, line


@dataclass(frozen=True)
class Source:
    path: Path
    data: bytes
    encoding: str

    @classmethod
    def read(cls, path: Path) -> "Source":
        try:
            data = path.read_bytes()
        except OSError as error:
            raise FileError(path, f"cannot be read: {error.strerror}") from None
        if data.startswith((b"\xff\xfe", b"\xfe\xff")):
            raise FileError(path, "is UTF-16, which Python cannot run; save it as UTF-8", 1)
        opening = b"\n".join(data.splitlines()[:2])
        try:
            # Undecodable bytes are left to `decode`, which can tell the line.
            declared = opening.decode("utf-8", "ignore").encode()
            encoding = tokenize.detect_encoding(io.BytesIO(declared).readline)[0]
            data.decode(encoding)
        except (SyntaxError, LookupError) as error:
            raise FileError(path, f"cannot be decoded: {getattr(error, 'msg', error)}", 1) from None
        except UnicodeDecodeError as error:
            line = len((error.object[: error.start] + b".").splitlines())
            cause = f"byte 0x{error.object[error.start]:02x} is not valid {error.encoding}"
            raise FileError(
                path, f"cannot be decoded: {cause}; declare the encoding in a `# coding:` line", line
            ) from None
        return cls(path, data, encoding)

    @property
    def text(self) -> str:
        """With `\\n` line ends."""
        return self.data.decode(self.encoding).replace("\r\n", "\n").replace("\r", "\n")

    def encode(self, text: str) -> bytes:
        """A new version of `text`. Unchanged lines keep their own ends, and new ones get the commonest."""
        ends = _LINE_END.findall(self.data.decode(self.encoding))
        usual = Counter(ends).most_common(1)[0][0] if ends else "\n"
        lines = text.split("\n")
        new_ends = [usual] * (len(lines) - 1)
        if len(set(ends)) > 1:
            matcher = difflib.SequenceMatcher(None, self.text.split("\n")[:-1], lines[:-1], autojunk=False)
            for _, old_start, old_stop, start, stop in matcher.get_opcodes():
                count = min(old_stop - old_start, stop - start)
                new_ends[start : start + count] = ends[old_start : old_start + count]
        try:
            return "".join(line + end for line, end in zip(lines, [*new_ends, ""], strict=True)).encode(self.encoding)
        except UnicodeEncodeError as error:
            raise FileError(self.path, f"the result cannot be written as {self.encoding}: {error.reason}") from None


def write_together(contents: Mapping[Source, bytes]) -> None:
    """Replace files that depend on each other. All are staged before any is replaced, and each is replaced whole."""
    staged: dict[Path, Path] = {}
    try:
        for source, data in contents.items():
            path = source.path
            if path.read_bytes() != source.data:
                raise FileError(path, "was changed by something else since it was read")
            handle, name = tempfile.mkstemp(dir=path.parent, prefix=".torch-migrate-", suffix=".tmp")
            staged[path] = Path(name)
            with os.fdopen(handle, "wb") as file:
                file.write(data)
                file.flush()
                os.fsync(handle)
            _copy_owner_and_mode(path, name)
        for path, temporary in staged.items():
            temporary.replace(path)
    except OSError as error:
        raise FileError(path, f"cannot be written: {error.strerror}") from None
    finally:
        for temporary in staged.values():
            temporary.unlink(missing_ok=True)


def _copy_owner_and_mode(original: Path, copy: str) -> None:
    if hasattr(os, "geteuid") and os.geteuid() == 0:
        status = original.stat()
        os.chown(copy, status.st_uid, status.st_gid)
    shutil.copymode(original, copy)
