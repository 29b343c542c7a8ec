"""Let what a run saw settle what the source leaves open.

The run was of the original, under its old semantics; the analysis speaks of the edited code on today's torch. So
where the source does tell, it is believed: a number may be a 0-dim tensor by now, and a tensor a number.
"""

from torch_migrate_codemods.analysis.value import ANY_SHAPE, DTYPES, GRAPHS, KINDS, SCALARS, TYPING, Is, Shape, Value

_NUMERIC = Is.TENSOR | Is.NUMBER


def refined(inferred: Value, seen: Value) -> Value:
    """`seen` has none of the GRAPHS only if it is of a type that could have no graph."""
    if not inferred.flags or seen.flags == Is.NONE:
        return inferred
    if not seen.may(_NUMERIC):
        is_open = inferred.may(Is.UNKNOWN) or (inferred.may(_NUMERIC) and not inferred.may(seen.flags & KINDS))
        return seen if is_open and not inferred.may(Is.BOX | Is.SEQUENCE | Is.SETTINGS) else inferred
    if not inferred.may(_NUMERIC | Is.UNKNOWN):
        return inferred
    kinds = _kinds(inferred, seen)
    flags = kinds | _typing(inferred, seen) | inferred.flags & Is.FROM_DATA
    shape = _shape(inferred, seen)
    if kinds & Is.TENSOR:
        flags |= _graphs(inferred, seen) | seen.flags & Is.FROM_VARIABLE
        flags |= inferred.flags & SCALARS if shape == ANY_SHAPE else Is(0) if shape else Is.ZERO_DIM
    return Value(flags, shape if kinds != Is.NUMBER else (), inferred.parts)


def _kinds(inferred: Value, seen: Value) -> Is:
    known = inferred.flags & KINDS & ~Is.UNKNOWN
    if not seen.may(Is.ARRAY):
        known &= ~Is.ARRAY
    if not inferred.may(Is.UNKNOWN):
        return known
    return known | seen.flags & KINDS & ~(Is.NUMBER if known & Is.TENSOR else Is(0))


def _typing(inferred: Value, seen: Value) -> Is:
    dtypes = inferred.flags & seen.flags & DTYPES
    if not dtypes or dtypes == inferred.flags & DTYPES:
        return inferred.flags & TYPING
    masks = inferred.flags & (Is.BOOL | Is.BYTE) or seen.flags & (Is.BOOL | Is.BYTE)
    is_long = dtypes & Is.INTEGER and (inferred.may(Is.TENSOR) or seen.may(Is.TENSOR))
    return dtypes | (masks if dtypes & Is.MASK else Is(0)) | (Is.LONG if is_long else Is(0))


def _shape(inferred: Value, seen: Value) -> Shape | None:
    return seen.shape if inferred.rank in (None, seen.rank) else inferred.shape


def _graphs(inferred: Value, seen: Value) -> Is:
    graphs = inferred.flags & GRAPHS
    return graphs & ~Is.UNTRACED | seen.flags & GRAPHS if graphs & Is.UNTRACED else graphs
