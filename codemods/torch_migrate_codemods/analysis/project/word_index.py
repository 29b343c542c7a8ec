"""Which files mention a word, so that only those need be parsed when something of that name is looked for."""

import re
from bisect import bisect_left
from collections.abc import Mapping
from typing import Final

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

    def add(self, path: str, text: str) -> None:
        """Add the words of an edited file. Those that it has lost stay, which costs only a needless look at it."""
        new_lines = set(text.split("\n")).difference(self._texts.get(path, "").split("\n"))
        self._texts[path] = text
        for word in _words_in("\n".join(new_lines)):
            paths = self._paths.setdefault(word, [])
            at = bisect_left(paths, path)
            if at == len(paths) or paths[at] != path:
                paths.insert(at, path)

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
    return set(text.translate(_SEPARATORS).split() if text.isascii() else _WORD.findall(text))


def _renamings_in(text: str) -> list[tuple[str, str]]:
    found: list[tuple[str, str]] = []
    for line in text.split("\n"):
        if " as " in line:
            found += _IMPORTED_AS.findall(line)
        if "=" in line and ("#" in line or not line.endswith((")", ",", "]"))) and (match := _ASSIGNED.match(line)):
            found.append((match[2], match[1]))
    return found
