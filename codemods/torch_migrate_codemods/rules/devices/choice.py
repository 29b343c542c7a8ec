"""The one `device` of a file."""

import ast
import re
from itertools import count

from torch_migrate_codemods.rule_api import Edit, Lib, Quoted, RuleContext, Template, identifier, insert_after
from torch_migrate_codemods.rules.devices.flags import flags_in, is_switch
from torch_migrate_codemods.rules.devices.gpu_test import either
from torch_migrate_codemods.rules.devices.guards import guards
from torch_migrate_codemods.rules.libraries.prologue import below_imports, define_before, is_free, top_statement

_FIRST_GPU_IF_ANY = re.compile(r"(torch\.device\()?'cuda(:0)?'\)? if .+ else (torch\.device\()?'cpu'\)?")
_CURRENT_GPU_IF_ANY = re.compile(_FIRST_GPU_IF_ANY.pattern.replace("(:0)?", ""))
_CHANGE_GPU = ("DataParallel", "data_parallel", "set_device")


def device_for(users: list[ast.expr], ctx: RuleContext) -> tuple[str, list[Edit]]:
    """The name of a device that all `users` can read, with the edits that define it if the file has none."""
    names = ("device", "DEVICE", "default_device")
    for name in names:
        if _is_ready(name, users, ctx):
            return name, []
    name = next(name for number in count() for base in names if is_free(name := base + str(number or ""), ctx))
    pattern, function = name + " = {}({})", Lib("torch.device")
    flag, setter = _flag(ctx)
    if flag and setter and _runs_first(setter, users, ctx):
        choice = Template("{} if {} else {}", Quoted("cuda"), flag, Quoted("cpu"))
        return name, [insert_after(setter, pattern, function, choice)]
    choice = either(Quoted("cuda"), Quoted("cpu"), ctx)
    return name, [define_before(below_imports(users, ctx), ctx, pattern, function, choice)]


def _is_ready(name: str, users: list[ast.expr], ctx: RuleContext) -> bool:
    """Whether a variable of the module is the GPU if there is one, and has that value for every user."""
    module = ctx.file.module
    if len(module.bindings.get(name, ())) != 1 or any(ctx.term(u).scope.home_of(name) is not module for u in users):
        return False
    # `.cuda()` means the current GPU, which these change.
    pattern = _CURRENT_GPU_IF_ANY if any(map(ctx.files_mentioning, _CHANGE_GPU)) else _FIRST_GPU_IF_ANY
    return any(
        isinstance(statement, ast.Assign)
        and identifier(statement.targets[0]) == name
        and pattern.fullmatch(ast.unparse(statement.value))
        and _runs_first(statement, users, ctx)
        for statement in ctx.document.tree.body
    )


def _flag(ctx: RuleContext) -> tuple[ast.expr | None, ast.stmt | None]:
    """The one flag under which the file calls `.cuda()`, and the last statement of the module that sets it."""
    calls = [call for call in ctx.document.nodes(ast.Call) if identifier(call.func) == "cuda"]
    tested = (flag for call in calls for test in guards(call, ctx) for flag in flags_in(test))
    flags = {ast.unparse(flag): flag for flag in tested if is_switch(flag, ctx)}
    if len(flags) != 1:
        return None, None
    ((text, flag),) = flags.items()
    root = text.partition(".")[0]
    if ctx.term(flag).scope.home_of(root) is not ctx.file.module:
        return None, None
    targets: list[ast.Name | ast.Attribute] = [*ctx.document.nodes(ast.Name), *ctx.document.nodes(ast.Attribute)]
    stores = [each for each in targets if isinstance(each.ctx, ast.Store) and ast.unparse(each) in (root, text)]
    is_plain = all(ctx.parent(ctx.document.statement(each)) is ctx.document.tree for each in stores)
    last = max(stores, key=lambda each: each.lineno, default=None)
    return (flag, top_statement(last, ctx)) if last and is_plain else (None, None)


def _runs_first(statement: ast.stmt, users: list[ast.expr], ctx: RuleContext) -> bool:
    """Whether a statement of the module runs before any of `users`."""
    early_calls = (call for call in ctx.file.module.calls if call.line <= statement.lineno)
    early = {function for call in early_calls for function in ctx.functions_during(call)}
    scopes = {user: ctx.term(user).scope for user in users}
    return not any(
        scope in early or (user.lineno <= statement.lineno and (scope.parent is None or scope.is_class))
        for user, scope in scopes.items()
    )
