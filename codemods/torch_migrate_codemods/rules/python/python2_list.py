import ast

from torch_migrate_codemods.rule_api import (
    RuleContext,
    Scope,
    Stage,
    Violation,
    enclose,
    identifier,
    rule,
    safe,
    same_code,
    words,
)
from torch_migrate_codemods.rules.python.dialect import is_python2

_ITERATORS = ("filter", "map", "zip")
_VIEWS = ("items", "keys", "values")
_OF_SETS = (ast.BitAnd, ast.BitOr, ast.BitXor, ast.Sub)
_CONSUMERS = words("all any dict enumerate extend filter frozenset iter join list map max min set sorted sum tuple zip")


@rule("TM006", "python2-list", on=ast.Call, stage=Stage.PREPARE, named=[*_ITERATORS, *_VIEWS, "range"])
def python2_list(node: ast.Call, ctx: RuleContext) -> Violation | None:
    """In Python 2, `map`, `filter`, `zip`, `range` and a dictionary's `keys` gave lists.

    An iterator is empty the second time round, without a word, and none of them can be shuffled or added. In a
    Python 2 file, `list` goes around each one that is not used up on the spot.

    Before:
        print 'pairs'
        pairs = zip(x, y)
    After:
        print('pairs')
        pairs = list(zip(x, y))
    Kept:
        print('pairs')
        pairs = zip(x, y)
    """
    name = identifier(node.func)
    is_method = isinstance(node.func, ast.Attribute)
    if name not in (_VIEWS if is_method else (*_ITERATORS, "range")) or (is_method and node.args):
        return None
    if not is_python2(ctx) or _is_used_up(node, ctx):
        return None
    if not is_method and ctx.qualified(node.func) != f"builtins.{name}":
        return None
    if (isinstance(node.func, ast.Attribute) and _is_other_method(node.func, ctx)) or _needs_python3(node, ctx):
        return None
    if name == "range" and not _is_changed(node, ctx):
        return None
    return Violation(node, f"`{name}` gave a list in Python 2", safe("make it one", enclose(node, "list")))


def _is_other_method(method: ast.Attribute, ctx: RuleContext) -> bool:
    """Whether it is no dictionary's, as the `values()` of a sparse tensor."""
    own = (base for cls in ctx.classes_of(method.value) for base in ctx.lineage(cls) if isinstance(base, Scope))
    return any(method.attr in cls.bindings for cls in own) or ctx.value(method.value).is_like_tensor


def _needs_python3(node: ast.Call, ctx: RuleContext) -> bool:
    """Whether the result is used as an iterator or as a set, which a list is not."""
    reach = ctx.follow(node)
    advanced = (call.args[0] for call in ctx.document.nodes(ast.Call) if call.args and identifier(call.func) == "next")
    is_set = any(use.user.operator in _OF_SETS for use in reach.uses if not use.nesting)
    return is_set or any(ctx.term(each) in reach.terms for each in advanced if not isinstance(each, ast.Call))


def _is_used_up(node: ast.Call, ctx: RuleContext) -> bool:
    match ctx.parent(node):
        case ast.For() as loop:
            return not _changes_keys(loop, node)
        case ast.comprehension() | ast.Starred() | ast.Compare(ops=[ast.In() | ast.NotIn()]):
            return True
        case ast.Assign(targets=[ast.Tuple() | ast.List()]):
            return True
        case ast.Call(func=function):
            return identifier(function) in _CONSUMERS
    return False


def _changes_keys(loop: ast.For, view: ast.Call) -> bool:
    """Whether a loop over a dictionary's view may add or delete keys, which raises unless the view is copied."""
    if not isinstance(view.func, ast.Attribute):
        return False
    own_key = loop.target.elts[0] if isinstance(loop.target, ast.Tuple) and loop.target.elts else loop.target
    for node in ast.walk(loop):
        match node:
            case ast.Subscript(ctx=ast.Store(), slice=key) if same_code(key, own_key):
                continue
            case (
                ast.Subscript(ctx=ast.Store() | ast.Del(), value=table)
                | ast.Attribute(attr="clear" | "pop" | "popitem" | "setdefault" | "update", value=table)
            ) if same_code(table, view.func.value):
                return True
    return False


def _is_changed(node: ast.Call, ctx: RuleContext) -> bool:
    """Whether a range meets anything that only a list is sure to bear."""
    uses = (use for use in ctx.follow(node).uses if not use.nesting)
    return any(
        use.is_receiver
        or (use.user.is_binary or use.user.is_update or use.user.is_item_store)
        or (use.user.is_call and use.user.callee.name == "shuffle")
        for use in uses
    )
