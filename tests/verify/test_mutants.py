"""Damage correct migrations, and hold the verdicts against gradients that are measured apart from the harness."""

import ast
import copy
import json
import subprocess
import sys

import pytest

from tests.verify.support import CASES, told, verdict, verify

pytestmark = pytest.mark.usefixtures("warm")

# Runs each program, and notes the gradient of every leaf after every backward.
ORACLE = """
import contextlib, io, json, sys, warnings, torch
warnings.simplefilter("ignore")
torch.set_num_threads(1)
backward = torch.Tensor.backward

def leaves(node, seen):
    if node is not None and node not in seen:
        seen.add(node)
        yield from [node.variable] if hasattr(node, "variable") else ()
        for parent, _ in node.next_functions:
            yield from leaves(parent, seen)

def gradients(source):
    found = []
    def noting(loss, *args, **kwargs):
        reached = list(leaves(loss.grad_fn, set()))
        backward(loss, *args, **kwargs)
        found.extend(leaf.grad.clone() for leaf in reached)
    torch.Tensor.backward = noting
    torch.manual_seed(0)
    try:
        with contextlib.redirect_stdout(io.StringIO()):
            exec(source, {"__name__": "__main__"})
    except Exception:
        return None
    return found

def differ(a, b):
    return a.shape != b.shape or not (a - b).abs().max() <= 1e-3 * a.abs().max()

def effect(right, found):
    if found is None:
        return "crashes"
    return "changes" if len(right) != len(found) or any(map(differ, right, found)) else "none"

results = {}
for name, (source, mutants) in json.load(sys.stdin).items():
    right = gradients(source)
    results[name] = [effect(right, gradients(mutant)) for mutant in mutants]
print(json.dumps(results))
"""


def method(node):
    return node.func.attr if isinstance(node, ast.Call) and isinstance(node.func, ast.Attribute) else None


def is_no_grad(node):
    return isinstance(node, ast.With) and method(node.items[0].context_expr) == "no_grad"


def drop_detach(node):
    if method(node) == "detach":
        node.func.attr = "contiguous"
        return True
    return False


def change_dim(node):
    dims = [keyword.value for keyword in getattr(node, "keywords", ()) if keyword.arg == "dim"]
    dims += node.args[:1] if method(node) in ("sum", "mean", "max", "unsqueeze") else []
    if dims and isinstance(dims[0], ast.Constant) and dims[0].value in (0, 1):
        dims[0].value = 1 - dims[0].value
        return True
    return False


def flip_flag(node):
    if isinstance(node, ast.keyword) and isinstance(node.value, ast.Constant) and isinstance(node.value.value, bool):
        node.value.value = not node.value.value
        return True
    return False


def no_grad_mover(direction):
    """Let a `no_grad` block take in the statement after it (1) or before it (-1), or give up its last one (0)."""

    def move(node):
        body = node.body if isinstance(getattr(node, "body", None), list) else []
        for index, block in enumerate(body):
            if is_no_grad(block) and 0 <= index + direction < len(body):
                if direction:
                    block.body.insert(len(block.body) * (direction > 0), body.pop(index + direction))
                else:
                    body.insert(index + 1, block.body.pop())
                    block.body.append(ast.Pass())
                return True
        return False

    return move


def add_detach(node):
    for side in ("left", "right") if isinstance(node, ast.BinOp) else ():
        if isinstance(getattr(node, side), ast.Call):
            setattr(node, side, ast.Call(ast.Attribute(getattr(node, side), "detach", ast.Load()), [], []))
            return True
    return False


def mutants_of(source):
    tree = ast.parse(source)
    for mutate in (drop_detach, add_detach, change_dim, flip_flag, *map(no_grad_mover, (1, -1, 0))):
        for index, node in enumerate(ast.walk(tree)):
            if isinstance(node, (ast.stmt, ast.Call, ast.BinOp, ast.keyword, ast.Module)) and mutate(
                copy.deepcopy(node)
            ):
                mutant = copy.deepcopy(tree)
                mutate(list(ast.walk(mutant))[index])
                yield ast.unparse(mutant)


def unprinted(path):
    return path.read_text().replace("print(json.dumps(", "len(json.dumps(")


def migration(folder):
    """The reference, its version, and a right result."""
    if folder.parent.name == "legacy":
        version = json.loads((folder / "case.json").read_text()).get("from", "0.3")
        return unprinted(folder / "before.py"), version, unprinted(folder / "after.py")
    right = unprinted(folder / ("after.py" if folder.parent.name == "faults" else "before.py"))
    return right, "2", right


@pytest.mark.parametrize("families", [["legacy"], ["faults", "keep"]], ids="-".join)
def test_every_mutant_that_changes_a_gradient_is_rejected(families):
    migrations = {path.name: migration(path) for family in families for path in sorted((CASES / family).iterdir())}
    programs = {name: (right, list(mutants_of(right))) for name, (_, _, right) in migrations.items()}
    oracle = subprocess.run([sys.executable, "-c", ORACLE], input=json.dumps(programs), capture_output=True, text=True)
    assert oracle.returncode == 0, oracle.stderr

    harmful = 0
    for name, effects in json.loads(oracle.stdout).items():
        reference, version, _ = migrations[name]
        for mutant, effect in zip(programs[name][1], effects, strict=True):
            if effect == "changes":
                harmful += 1
                report = verify(reference, mutant, version=version)
                assert verdict(report) == "mismatch", f"{told(report)}\n{mutant}"
    print(f"{sum(len(mutants) for _, mutants in programs.values())} mutants; {harmful} run and change a gradient")
    assert harmful >= 20
