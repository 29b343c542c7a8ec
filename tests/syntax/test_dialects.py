"""Python 2 that Python 3 misreads or refuses, and syntax that is newer than the running Python."""

import ast
import sys

import pytest

from tests.support import migrated
from torch_migrate_codemods.syntax.parse import ParseError, parse

HANDLER = "try:\n    r = int('x')\nexcept {}:\n    r = 1\n"


def result(source):
    names = {}
    exec(parse(source).text, names)
    return names["r"]


@pytest.mark.parametrize(
    ("source", "on_python_2"),
    [
        ("import io\nf = io.BytesIO() if str is bytes else io.StringIO()\nprint >>f, 1, 2\nr = f.getvalue()", "1 2\n"),
        ("import io\nf = io.BytesIO() if str is bytes else io.StringIO()\nprint >> f\nr = f.getvalue()", "\n"),
        ("r = 1\nprint -r * 2", 1),
        ("r = 1\nprint [r]", 1),
        ("try:\n    raise KeyError(3)\nexcept KeyError, e:\n    r = e.args", (3,)),
        ("try:\n    raise KeyError(3)\nexcept (KeyError, OSError), error:\n    r = error.args", (3,)),
        ("for e in [0]:\n    try:\n        r = 1 // e\n    except Exception, e:\n        r = 5", 5),
        ("r = 0\nif r:\n\tr += 1\n        r += 2\nr += 4", 4),
        ("r = 0\nfor i in 1, 2:\n    if i > 1:\n\tr += 1\n\tr += 2\n    r += 4", 11),
        ("if 1:\n        a = 1\n\tr = '''\n\tx\n        y'''", "\n\tx\n        y"),
        (r"r = ur'\d+'", "\\d+"),
        (r"r = 'C:\Users\\user\New\up'  # \U", r"C:\Users\user\New\up"),
        (r"r = 'X\U' + r'\U' + u'\u0041'", r"X\U\UA"),
        (r'''r = UR"\d\u00e9\\u00e9\"'"''', "\\d\u00e9\\\\u00e9\\\"'"),
        ("r = ur'''\\u0041\\\n\\n'''", "A\\\n\\n"),
        ("r = ur'a' + \"ur'b'\"", "aur'b'"),
    ],
)
def test_python_2_gives_what_it_gave(source, on_python_2):
    assert parse(source).python2_lines
    assert result(source) == on_python_2


def test_only_the_lines_that_break_with_the_indentation_change():
    assert parse("if a:\n\tb\n\tc\n        d\n").text == "if a:\n\tb\n\tc\n\td\n"
    assert parse("if a:\n\tprint b\n").text == "if a:\n\tprint(b)\n"


def test_a_tab_has_no_width_in_a_file_that_needs_python_3():
    with pytest.raises(ParseError, match="tabs and spaces"):
        parse("if a:\n    if b:\n        c = f'{a}'\n\td = 1\n")


@pytest.mark.parametrize(
    "source",
    [
        "print = 8\nprint >> 1, 2\n",
        "text = 'print >>f, x'\n",
        "from __future__ import print_function\nshift = print >> 1\n",
        "log.print[0]\n",
        HANDLER.format("(KeyError, errors)"),
    ],
)
def test_python_3_that_looks_like_it_is_kept(source):
    assert (parse(source).text, parse(source).python2_lines) == (source, ())


@pytest.mark.parametrize(
    ("source", "release"),
    [
        ("try:\n    pass\nexcept* KeyError:\n    pass\n", (3, 11)),
        ("x = y[*shape, 0]\n", (3, 11)),
        ("x = 1\ntype Pair = tuple[int, int]\n", (3, 12)),
        ("def first[T](items: list[T]) -> T: ...\n", (3, 12)),
        ("class Box[T]: ...\n", (3, 12)),
        ('text = f"{table["loss"]:.2f}"\n', (3, 12)),
        ("text = f'{\"\\n\".join(lines)}'\n", (3, 12)),
        ("class Box[T = int]: ...\n", (3, 13)),
        ("text = t'{x}'\n", (3, 14)),
        (HANDLER.format("KeyError, ValueError"), (3, 14)),
        (HANDLER.format("KeyError, errors, os.error"), (3, 14)),
        ("from socket import error, timeout\n" + HANDLER.format("error, timeout"), (3, 14)),
    ],
)
def test_newer_syntax_is_read_or_named(source, release):
    if sys.version_info >= release:
        assert ast.dump(parse(source).tree) == ast.dump(ast.parse(source))
    else:
        with pytest.raises(ParseError, match=rf"needs Python 3\.{release[1]} or newer, and torch-migrate runs on"):
            parse(source)


@pytest.mark.parametrize("source", ["def f(:\n", 'x = f"{a"\n', 'x = ("don\'t" "a" 1)\n', "x = 1 1  # t'a'\n"])
def test_a_mistake_is_not_blamed_on_the_python(source):
    with pytest.raises(ParseError) as raised:
        parse(source)
    assert "newer" not in raised.value.cause


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("y = f((*a), 1)  # (*a)\nz = '((*a))'\n", "y = f(*a, 1)  # (*a)\nz = '((*a))'\n"),
        ("y = [(*f(a, b)), (*c,), g(*c), h[0](*c)]\n", "y = [*f(a, b), (*c,), g(*c), h[0](*c)]\n"),
        ("y = sum(a / 2 for a, b in pairs,)\n", "y = sum(a / 2 for a, b in pairs)\n"),
    ],
)
def test_syntax_that_python3_dropped_is_not_taken_for_python2(old, new):
    assert migrated("import torch\n" + old, version="1.4") == "import torch\n" + new
