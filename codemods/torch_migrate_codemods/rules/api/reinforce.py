import ast

from torch_migrate_codemods.analysis.code import Code
from torch_migrate_codemods.findings import Finding, manual
from torch_migrate_codemods.registry import rule
from torch_migrate_codemods.syntax.document import identifier


@rule("TM810", "reinforce", on=ast.Call)
def reinforce(node: ast.Call, code: Code) -> Finding | None:
    """`action.reinforce(reward)` is gone: a sample no longer remembers the probabilities that it was drawn from.

    The same gradient comes from keeping `log_prob = probs.gather(1, action).log()` beside each action, and calling
    `backward()` on the sum of `-reward * log_prob` in place of `autograd.backward(actions, ...)`.

    Reported:
        action = F.softmax(model(x), dim=1).multinomial(1)
        action.reinforce(1.0)
    Kept:
        class Agent:
            def reinforce(self, reward):
                return reward
        Agent().reinforce(1.0)
    """
    if not isinstance(node.func, ast.Attribute) or identifier(node.func) != "reinforce" or len(node.args) != 1:
        return None
    if not code.uses_torch or code.project.calls.targets(code.term(node)) or code.qualified(node.func):
        return None
    choices = "keep each action's log-probability, and call `backward()` on the sum of `-reward * log_prob`"
    return Finding(node, "`.reinforce()` is gone", manual(choices))
