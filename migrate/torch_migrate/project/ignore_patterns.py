"""Path patterns in the syntax of `.gitignore`."""

import contextlib
import os
import re
from collections.abc import Iterable, Sequence
from pathlib import Path


class Patterns:
    """Patterns that are relative to one folder."""

    def __init__(self, folder: Path, lines: Sequence[str]) -> None:
        """Raises ValueError if a line is not a pattern."""
        from pathspec import GitIgnoreSpec

        self._prefix = folder.as_posix().rstrip("/") + "/"
        self._for_files = GitIgnoreSpec.from_lines(lines)
        # pathspec takes the path `data/` for the folder's content, so folders are matched without the slash.
        self._for_folders = GitIgnoreSpec.from_lines(re.sub(r"(?<=[^!])/ *$", "", line) for line in lines)

    @classmethod
    def of_user(cls, folder: Path, lines: Iterable[str]) -> "Patterns":
        """The patterns of a setting or an option, where `./name` is a natural way to write `/name`."""
        try:
            return cls(folder, [re.sub(r"^(!?)\./", r"\1/", line) for line in lines])
        except re.error as error:
            raise ValueError(f"invalid pattern: {error.msg}") from None

    @classmethod
    def of_git(cls, folder: Path, file: Path) -> "Patterns | None":
        """The patterns of an ignore file, if there is one. Like git, skip a symbolic link and invalid lines."""
        if os.path.islink(file) or not os.path.isfile(file) or not os.access(file, os.R_OK):
            return None
        lines = file.read_text("utf-8-sig", errors="surrogateescape").split("\n")
        if all(line[:1] in ("", "#") for line in lines):  # As `git init` leaves it.
            return None
        with contextlib.suppress(ValueError, re.error):
            return cls(folder, lines)
        return cls(folder, list(filter(_is_pattern, lines)))

    def match(self, path: Path, *, is_folder: bool = False) -> bool | None:
        """True if a pattern matches, False if a `!` pattern takes that back, and None if they say nothing."""
        name = path.as_posix()
        if not name.startswith(self._prefix):
            return None
        return (self._for_folders if is_folder else self._for_files).check_file(name[len(self._prefix) :]).include

    def cover(self, file: Path) -> bool:
        """Whether the patterns match a file, or a folder above it."""
        return self.match(file) or any(self.match(folder, is_folder=True) for folder in file.parents)


def _is_pattern(line: str) -> bool:
    try:
        Patterns(Path(), [line])
    except (ValueError, re.error):
        return False
    return True
