"""Analyse a program, and find its terms by the markers that it calls."""

import random

from tests.support import MAIN, clean
from torch_migrate_codemods.analysis.program import Analysis
from torch_migrate_codemods.analysis.project.files import Files
from torch_migrate_codemods.torch_model.version import TODAY


def analysed(files):
    files = {MAIN: files} if isinstance(files, str) else files
    return Analysis(Files({name: clean(text) for name, text in files.items()}), lambda _: TODAY)


def calls_of(analysis, name):
    """The calls of a function in the main file, in the order of the source."""
    return [term for term in analysis.files.lowered(MAIN).terms if term.is_call and term.callee.name == name]


def marks(source, *names):
    """The analysis, and the one call of each of these functions."""
    analysis = analysed(source)
    return analysis, *(only for name in names for [only] in [calls_of(analysis, name)])


def plain(answer):
    return repr(sorted(map(repr, answer)))


def answers(analysis, shuffle=None):
    """For each term, one answer of each layer."""
    terms = [term for path in sorted(analysis.files.texts) for term in analysis.files.lowered(path).terms]
    if shuffle is not None:
        random.Random(shuffle).shuffle(terms)
    return {
        (term.path, term.order): (
            plain(use.user for use in analysis.gradients.fate(term).backwards) if term.is_call else None,
            analysis.values.value(term),
            plain(analysis.objects.of(term)),
            plain(analysis.names.meanings(term)),
        )
        for term in terms
    }
