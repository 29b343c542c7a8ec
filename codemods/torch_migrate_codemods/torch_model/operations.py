"""What torch's functions, methods and operators do: the rows by name, and the sets of names that follow from them."""

import ast
from collections.abc import Callable
from typing import Final

from torch_migrate_codemods.torch_model.rows import (
    ALIASING,
    EXTRA,
    Aliasing,
    Dtype,
    Effect,
    OperationRow,
    Rank,
    SaveRule,
    read_rows,
)
from torch_migrate_codemods.torch_model.tables import functions, tensors

_FORM_OF_NAMESPACE: Final = {"torch": "t", "torch.Tensor": "m", "torch.nn.functional": "f"}


def _in_place(row: OperationRow) -> OperationRow:
    """The row of `name_`. Where `name` keeps its input, this keeps a copy of it."""
    saves = [SaveRule(EXTRA, *rule[1:]) if rule.target == "input" else rule for rule in row.saves]
    is_view = row.effect == Effect.VIEW
    return row._replace(
        name=row.name + "_",
        effect=Effect.RESIZE if is_view else Effect.WRITE,
        rank=row.rank if is_view else Rank.SAME,
        dtype=Dtype.SAME,
        aliasing=Aliasing.VIEW,
        saves=tuple(saves),
    )


def _read_tables() -> list[OperationRow]:
    tables = [*tensors.TABLES.items(), *functions.TABLES.items()]
    written = [row for effect, table in tables for row in read_rows(effect, table)]
    return written + [_in_place(row) for row in written if "_" in row.forms]


def _by_form_and_name() -> dict[tuple[str, str], list[OperationRow]]:
    found: dict[tuple[str, str], list[OperationRow]] = {}
    for row in sorted(ROWS, key=lambda row: bool(row.noted("with:"))):
        for form in row.forms.rstrip("_"):
            found.setdefault((form, row.name), []).append(row)
    return found


ROWS: Final = _read_tables()
_ROWS: Final = _by_form_and_name()
_UNLISTED: Final = read_rows(Effect.COMPUTE, "unlisted(input) f any any new ?input,?result")[0]


def method_rows(name: str) -> list[OperationRow]:
    """The rows of a tensor method: the general one, then those for particular arguments. Empty for any other name."""
    return _ROWS.get(("m", name), [])


def function_rows(dotted: str) -> list[OperationRow]:
    """The rows of a function such as `torch.linalg.norm`. Whatever is in `torch.nn.functional` has at least one."""
    namespace, _, name = dotted.rpartition(".")
    if namespace == "torch.cuda" and name.endswith("Tensor"):
        namespace = "torch"
    if namespace not in _FORM_OF_NAMESPACE:
        return _ROWS.get(("t", dotted.removeprefix("torch.")), []) if dotted.startswith("torch.") else []
    form = _FORM_OF_NAMESPACE[namespace]
    return _ROWS.get((form, name)) or ([_UNLISTED._replace(name=name)] if form == "f" else [])


OPERATORS: Final[dict[type[ast.AST], str]] = {
    ast.Add: "add",
    ast.Sub: "sub",
    ast.Mult: "mul",
    ast.Div: "div",
    ast.FloorDiv: "floor_divide",
    ast.Mod: "remainder",
    ast.Pow: "pow",
    ast.MatMult: "matmul",
    ast.BitAnd: "bitwise_and",
    ast.BitOr: "bitwise_or",
    ast.BitXor: "bitwise_xor",
    ast.LShift: "bitwise_left_shift",
    ast.RShift: "bitwise_right_shift",
    ast.USub: "neg",
    ast.UAdd: "positive",
    ast.Invert: "bitwise_not",
    ast.Eq: "eq",
    ast.NotEq: "ne",
    ast.Lt: "lt",
    ast.LtE: "le",
    ast.Gt: "gt",
    ast.GtE: "ge",
}
"""The method that each of Python's operators stands for."""


def _names(is_wanted: Callable[[OperationRow], object], forms: str = "tmf") -> frozenset[str]:
    return frozenset([row.name for row in filter(is_wanted, ROWS) if not set(forms).isdisjoint(row.forms)])


def names_with(*effects: str, forms: str = "tmf") -> frozenset[str]:
    return _names(lambda row: row.effect in effects, forms)


def names_taking(parameter: str) -> frozenset[str]:
    return _names(lambda row: row.position(parameter) is not None)


METHODS: Final = frozenset([name for form, name in _ROWS if form == "m"])
FUNCTIONS: Final = frozenset([name for form, name in _ROWS if form == "t" and "." not in name and name[-1] != "_"])
"""What is directly in `torch`. Only some in-place forms are, so all are left out here and in FUNCTIONALS."""
FUNCTIONALS: Final = frozenset([name for form, name in _ROWS if form == "f" and name[-1] != "_"])
WRITES: Final = names_with(Effect.WRITE, Effect.FILL, forms="m")
"""The methods that overwrite values and keep the shape."""
RESIZES: Final = names_with(Effect.RESIZE, forms="m")
REDUCTIONS: Final = names_with(Effect.REDUCE, forms="tm")
USUALLY_COPYING: Final = _names(lambda row: row.effect in ALIASING and row.aliasing == Aliasing.COPY)
"""The conversions and views that normally make a copy."""
PERHAPS_COPYING: Final = _names(lambda row: row.effect in ALIASING and row.aliasing != Aliasing.VIEW)
CASTS: Final = _names(lambda row: row.effect == Effect.CONVERT and row.dtype != Dtype.SAME)
"""The conversions that can change the dtype."""
FACTORIES: Final = _names(lambda row: row.effect == Effect.CREATE and row.aliasing == Aliasing.NEW, "t")
"""The functions that make a tensor and take `requires_grad`."""
FLOAT_CONSTRUCTORS: Final = _names(
    lambda row: row.rank in (Rank.DATA, Rank.SIZE_OR_DATA) and row.dtype not in (Dtype.LONG, Dtype.BOOL, Dtype.BYTE)
)
"""What can make a float tensor of a list."""
