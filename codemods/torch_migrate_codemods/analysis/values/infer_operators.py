"""What an arithmetic operator or a comparison gives."""

import ast

from torch_migrate_codemods.analysis.ir.terms import Op, Term
from torch_migrate_codemods.analysis.resolve.calls import Operation
from torch_migrate_codemods.analysis.values import dtypes
from torch_migrate_codemods.analysis.values.infer_calls import CallInference
from torch_migrate_codemods.analysis.values.lattice import (
    GRAPHS,
    NOTHING,
    SCALARS,
    TEXT,
    TRUTH,
    UNKNOWN,
    Is,
    Value,
    join,
)


class OperatorInference(CallInference):
    def of_operator(self, term: Term) -> Value:
        operation = self.calls.operator(term)
        if operation is None:
            return TRUTH
        operands = [self.value(arg) for arg in term.args]
        if term.label is ast.Mod and term.args[0].op is Op.CONST and isinstance(term.args[0].label, str):
            return TEXT
        merged = join(operands)
        found = NOTHING
        if term.label in (ast.Add, ast.Mult) and merged.may(Is.CONTAINER | Is.SEQUENCE):
            found |= Value(merged.flags & (Is.CONTAINER | Is.SEQUENCE), None, (merged.part(None),) * bool(merged.parts))
        if term.label in (ast.Add, ast.Mod) and operands[0].may(Is.TEXT) and operands[-1].may(Is.TEXT | Is.UNKNOWN):
            found |= TEXT
        if term.op is Op.COMPARE and merged.may(Is.TEXT | Is.OBJECT | Is.CONTAINER | Is.SEQUENCE | Is.NONE):
            found |= TRUTH
        elif term.op is not Op.COMPARE and merged.may(Is.OBJECT):
            found |= UNKNOWN
        if not all(operand.may(Is.TENSOR | Is.NUMBER | Is.ARRAY | Is.UNKNOWN) for operand in operands):
            return found
        return found | self._numeric(operation, operands, merged)

    def _numeric(self, operation: Operation, operands: list[Value], merged: Value) -> Value:
        term = operation.call
        flags = merged.flags & (Is.TENSOR | Is.FROM_TENSOR | Is.FROM_DATA | Is.FROM_VARIABLE)
        for kind in (Is.UNKNOWN, Is.ARRAY):
            if merged.may(kind) and all(operand.may(Is.UNKNOWN | Is.ARRAY | Is.NUMBER) for operand in operands):
                flags |= kind
        if all(operand.may(Is.NUMBER) for operand in operands):
            flags |= Is.NUMBER
        if all(operand.may(Is.NUMBER | SCALARS) or not operand.may(Is.TENSOR) for operand in operands):
            flags |= merged.flags & SCALARS
        shape = self.shape_of(operation, operands[0])
        # `1 - mask` raises on today's bool tensors; old code means the complement.
        is_complement = term.label is ast.Sub and term.args[0].is_constant(1) and operands[1].may(Is.BOOL | Is.BYTE)
        flags |= dtypes.promoted(operands[1:]) if is_complement else self.dtype_of(operation, operands[0])
        if term.label is ast.Pow and flags & Is.NUMBER and _is_negated(term.args[1].source):
            flags |= Is.FLOAT
        if not operation.row.keeps_graph:
            return Value(flags, shape)
        if term.op is Op.UPDATE:
            flags |= operands[0].flags & GRAPHS
        return Value(flags if self.is_grad_off(term) else flags | self.graph_from(operands), shape)


def _is_negated(term: Term) -> bool:
    return term.operator is ast.USub or (term.op is Op.CONST and isinstance(term.label, int) and term.label < 0)
