"""Find and edit the entries of a list of requirements in its text, so that all else stays as it is."""

import re
from collections.abc import Iterator, Sequence
from pathlib import PurePosixPath
from typing import NamedTuple

_NAME = r"(?P<name>[A-Za-z][\w.-]*)(?:\[[\w, -]*\])?"
_CLAUSE = r"[<>=!~]{1,3} *\d[\w.*+]*"
_VERSIONS = rf"(?P<versions>(?: *\(?{_CLAUSE}(?: *, *{_CLAUSE})*\)?(?:=[\w.*]+)?)?)"
_LINE = re.compile(rf"(?m)^(?P<lead>[ \t]*(?:- +(?:[\w-]+::)?)?){_NAME}{_VERSIONS}(?=[ \t]*(?:[;#]|$))")
_WHEEL = re.compile(r"(?m)^(?P<lead>[ \t]*(?:- +)?)https?://\S+/(?P<name>\w+)(?P<versions>-\d[\w.]*)\S*\.whl")
_STRING = re.compile(rf"""(?P<quote>['"]){_NAME}{_VERSIONS}(?: *;.*?)?(?P=quote)""")
_KEY = re.compile(rf"""(?m)^(?P<quote>"?){_NAME}(?P=quote) *= *(?:\{{.*?\bversion *= *)?['"](?P<versions>[^'"\n]*)""")

# The parts of a file that list requirements. In the group `main` if the project always needs them.
_WHOLE = re.compile(r"(?s)(?P<main>).+")
_OPTION = re.compile(
    r"(?m)^(?:(?P<main>install_requires) *=|\[options\.extras_require\]).*\n(?:(?(main)[ \t#]|[^\[]).*\n?)*"
)
_ARRAY = re.compile(
    r"""(?i)(?:(?P<main>(?<![\w-])(?:install_requires|dependencies|require(?:ments|d|s)?))|[\w'"-]+)\s*[=:]\s*"""
    r"""\[(?:#.*\n|'[^'\n]*'|"[^"\n]*"|[^\]#'"])*\]"""
)
_TABLE = re.compile(
    r"(?m)^\[(?:(?P<main>packages|tool\.poetry\.dependencies)|[\w.-]*(?:packages|dependencies))\]\n(?:(?!\[).*\n?)*"
)
_FORMATS = {
    "*.txt": [(_WHOLE, _LINE), (_WHOLE, _WHEEL)],
    "*.y*ml": [(_WHOLE, _LINE), (_WHOLE, _WHEEL)],
    "setup.cfg": [(_OPTION, _LINE)],
    "setup.py": [(_ARRAY, _STRING)],
    "pyproject.toml": [(_ARRAY, _STRING), (_TABLE, _KEY)],
    "pipfile": [(_TABLE, _KEY)],
}
_CONDA_NAMES = {"pytorch": "torch", "pytorch-cpu": "torch", "torchvision-cpu": "torchvision"}

Splice = tuple[int, int, str]
"""The start and the end of a part of the text, and what takes its place."""


class Listed(NamedTuple):
    match: re.Match[str]
    is_main: bool
    """Whether the project always needs it, unlike an extra."""

    @property
    def package(self) -> str:
        return package_name(self.match["name"])

    @property
    def clauses(self) -> list[tuple[str, tuple[int, ...]]]:
        """Each operator with its version. The operator is empty where the version stands alone."""
        versions = re.sub(r"(?<=[\w*])=.*", "", self.match["versions"])  # A build of conda's.
        found = re.findall(r"(?:^|[ ,(-])([<>=!~^]*) *(\d+(?:\.\d+)*)", versions)
        return [(operator, tuple(map(int, version.split(".")))) for operator, version in found]

    def with_versions(self, versions: str) -> Splice:
        if self.match.re is _WHEEL:
            return self.match.end("lead"), self.match.end(), self.match["name"] + versions
        return *self.match.span("versions"), versions

    def followed_by(self, package: str, versions: str) -> Splice:
        """Add an entry of the same form after this one."""
        match, text = self.match, self.match.string
        start, end = text.rfind("\n", 0, match.start()) + 1, (text + "\n").index("\n", match.end())
        if match.re is _KEY:
            return end, end, f'\n{package} = "{versions or "*"}"'
        if match.re is not _STRING:
            return end, end, f"\n{re.sub(r'[^ ]+::', '', match['lead'])}{package}{versions}"
        new, indent = f"{match['quote']}{package}{versions}{match['quote']}", text[start : match.start()]
        if not indent.strip() and re.fullmatch(r",\s*(#.*)?", text[match.end() : end]):
            return end, end, f"\n{indent}{new},"
        return match.end(), match.end(), f", {new}"


def package_name(written: str) -> str:
    """The normalised name of a package on PyPI."""
    from packaging.utils import canonicalize_name

    name = canonicalize_name(written)
    return _CONDA_NAMES.get(name, name)


def entries(name: str, text: str) -> Iterator[Listed]:
    """The entries in a file, whose name gives its format."""
    path = PurePosixPath(name.lower())
    for part, entry in next((forms for pattern, forms in _FORMATS.items() if path.match(pattern)), []):
        for found in part.finditer(text):
            yield from (Listed(match, found["main"] is not None) for match in entry.finditer(text, *found.span()))


def spliced(text: str, splices: Sequence[Splice]) -> str:
    for start, end, new in sorted(splices, key=lambda splice: splice[:2])[::-1]:
        text = text[:start] + new + text[end:]
    return text
