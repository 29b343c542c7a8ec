"""The type of the elements that an operation returns, on today's torch."""

from collections.abc import Sequence
from typing import Final

from torch_migrate_codemods.analysis.ir.terms import Op, Term
from torch_migrate_codemods.analysis.resolve.calls import Operation
from torch_migrate_codemods.analysis.resolve.names import Names
from torch_migrate_codemods.analysis.values.lattice import DTYPES, INTEGER, KINDS, TYPING, Flags, Is, Value, join
from torch_migrate_codemods.analysis.values.shapes import Evaluate
from torch_migrate_codemods.torch_model.names import dtype_named
from torch_migrate_codemods.torch_model.rows import Dtype

LONG: Final = Is.INTEGER | Is.LONG
_BOOL: Final = Is.MASK | Is.BOOL
_BYTE: Final = Is.MASK | Is.BYTE
_FIXED: Final = {Dtype.FLOAT: Is.FLOAT, Dtype.LONG: LONG, Dtype.BOOL: _BOOL, Dtype.BYTE: _BYTE}


def promoted(operands: Sequence[Value]) -> Flags:
    """The type of a sum or a product."""
    merged = join(operands).flags
    found = merged & Is.FLOAT
    if all(operand.may(Is.INTEGER | Is.MASK) for operand in operands):
        found |= merged & (LONG | Is.MASK | Is.BYTE)
    if all(operand.may(Is.BOOL) or operand.flags & DTYPES == DTYPES for operand in operands):
        found |= merged & Is.BOOL
    return found


def _named(term: Term, names: Names) -> Flags:
    """The type that a dtype, a tensor class or its name stands for; 0 for any other expression."""
    source = term.source
    name = source.label if source.op is Op.CONST and isinstance(source.label, str) else names.qualified(term)
    return _FIXED.get(dtype_named(name or "") or "", 0)


def _is_device(term: Term, value: Evaluate, names: Names) -> bool:
    source = term.source
    if source.op is Op.CALL:
        return names.qualified(source.args[0]) == "torch.device"
    return (source.op is Op.ATTR and source.label == "device") or value(term).only(Is.TEXT)


def _cast(operation: Operation, subject: Value, value: Evaluate, names: Names) -> Flags:
    others = [term for term in operation.operands[1:] if operation.name != "to" or not _is_device(term, value, names)]
    if not others:
        return DTYPES if "**" in operation.call.label else subject.flags & TYPING
    wanted = value(others[0])
    return _named(others[0], names) or (wanted.flags & TYPING if wanted.is_tensor or not wanted.flags else DTYPES)


def _of_data(data: Term, value: Evaluate) -> Flags:
    """The type of a tensor made of nested lists, a number or another tensor."""
    if data.op is Op.CONTAINER:
        return promoted([Value(_of_data(item, value)) for item in data.args]) if data.args else Is.FLOAT
    given = value(data)
    if given.may(KINDS & ~(Is.NUMBER | Is.TENSOR)):
        return DTYPES
    if not given.may(Is.NUMBER):
        return given.flags & TYPING
    is_whole = given.flags & DTYPES == Is.INTEGER
    return given.flags & TYPING | (LONG if is_whole else 0) | (_BOOL if given.is_mask else 0)


def of_operation(
    operation: Operation, subject: Value, operands: Sequence[Value], value: Evaluate, names: Names
) -> Flags:
    """`subject` is the tensor that it works on, or any of a list of them. `operands` are those that set the type."""
    rule, own = operation.row.dtype, subject.flags & TYPING
    if operation.call.op is Op.CALL and (dtype := operation.call.keyword("dtype")) and not dtype.is_constant(None):
        return _named(dtype, names) or DTYPES
    if rule in _FIXED:
        return _FIXED[rule]
    if rule == Dtype.SAME:
        return own
    if rule == Dtype.PROMOTE:
        return promoted([operand for operand in operands if operand.may(DTYPES) or not operand.flags]) or own
    if rule == Dtype.SUM:
        is_traced = subject.may(Is.BOOL | Is.BYTE | Is.LONG)
        return own & Is.FLOAT | ((LONG if is_traced else Is.INTEGER) if subject.may(Is.INTEGER | Is.MASK) else 0)
    if rule == Dtype.ARITHMETIC:
        return promoted([subject, INTEGER])
    if rule == Dtype.TRUTH:
        return _BYTE if subject.is_byte else _BOOL | own & Is.BYTE
    if rule == Dtype.CAST:
        return _cast(operation, subject, value, names)
    last = operation.given(operation.row.parameters[-1].names[0])
    if rule == Dtype.BITS:
        return (_named(last[0], names) if len(last) == 1 else 0) or own
    if rule == Dtype.OTHER and last:
        return value(last[0]).flags & TYPING
    if rule == Dtype.DATA and last:
        return _of_data(last[0], value)
    if rule == Dtype.NUMBERS:
        numbers = [value(term) for term in operation.parameters]
        is_float = any(number.only(Is.NUMBER) and number.flags & DTYPES == Is.FLOAT for number in numbers)
        return Is.FLOAT if is_float else DTYPES
    return DTYPES
