"""Which files mention a word, so that only those need be parsed when something of that name is looked for."""

import re
from collections.abc import Mapping
from typing import Final

STAR_IMPORT: Final = "import *"
"""Counts as a word."""
_STAR_IMPORT: Final = re.compile(r"import\s*\*")
_WORD: Final = re.compile(r"\w+")
_SEPARATORS: Final = {code: " " for code in range(128) if not _WORD.match(chr(code))}
_IMPORTED_AS: Final = re.compile(r"\b(\w+) +as +(\w+)")
_ASSIGNED: Final = re.compile(r"[ \t]*(\w+) *= *(?:\w+\.)*(\w+)[ \t]*(?:#|$)")


class WordIndex:
    def __init__(self, texts: Mapping[str, str]) -> None:
        self._texts = dict(texts)
        self._paths: dict[str, list[str]] = {}
        self._renamings: dict[str, set[str]] = {}
        self._aliases: dict[str | frozenset[str], set[str]] = {}
        for path in sorted(texts):
            for word in _words_in(texts[path]):
                self._paths.setdefault(word, []).append(path)
            for old, new in _renamings_in(texts[path]):
                self._renamings.setdefault(old, set()).add(new)

    def replace(self, path: str, text: str) -> None:
        """Take in the new text of a file."""
        before, after = _words_in(self._texts.get(path, "")), _words_in(text)
        self._texts[path] = text
        for word in before - after:
            self._paths[word] = [other for other in self._paths[word] if other != path]
        for word in after - before:
            self._paths[word] = sorted([*self.mentioning(word), path])

    def mentioning(self, word: str) -> list[str]:
        """The sorted paths of the files that hold a word."""
        return self._paths.get(word, [])

    def aliases(self, words: str | frozenset[str]) -> set[str]:
        """Some words, and the names that `import ... as` or a plain assignment may give to what they name."""
        found = self._aliases.get(words)
        if found is None:
            given = {words} if isinstance(words, str) else set(words)
            found = self._aliases[words] = given.union(*[self._renamings.get(word, ()) for word in given])
        return found


def _words_in(text: str) -> set[str]:
    """The identifiers in a text. Splitting ASCII is several times as fast as a regular expression."""
    words = set(text.translate(_SEPARATORS).split() if text.isascii() else _WORD.findall(text))
    return words | {STAR_IMPORT} if _STAR_IMPORT.search(text) else words


def _renamings_in(text: str) -> list[tuple[str, str]]:
    found: list[tuple[str, str]] = []
    for line in text.split("\n"):
        if " as " in line:
            found += _IMPORTED_AS.findall(line)
        if "=" in line and ("#" in line or not line.endswith((")", ",", "]"))) and (match := _ASSIGNED.match(line)):
            found.append((match[2], match[1]))
    return found
