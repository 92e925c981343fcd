"""The shape of the package, and of its problems."""

import ast
import graphlib
import importlib.util
from pathlib import Path

import cvxpy as cp
import numpy as np
import pytest
from helpers import PROBLEMS

import rankedrange as rr

ROOT = Path(rr.__file__).parent
TREES = {
    ".".join(path.relative_to(ROOT.parent).with_suffix("").parts): ast.parse(path.read_text(encoding="utf-8"))
    for path in ROOT.rglob("*.py")
}


def imported(module, tree):
    for node in ast.walk(tree):
        if isinstance(node, ast.ImportFrom) and node.level:
            source = importlib.util.resolve_name(
                "." * node.level + (node.module or ""), module.rpartition(".")[0]
            )
            for name in node.names:
                options = (
                    f"{source}.{name.name}",
                    f"{source}.{name.name}.__init__",
                    source,
                    f"{source}.__init__",
                )
                yield next(option for option in options if option in TREES)


def test_there_are_no_import_cycles():
    graph = {module: set(imported(module, tree)) for module, tree in TREES.items()}
    order = list(graphlib.TopologicalSorter(graph).static_order())
    assert order.index("rankedrange._data.kernels") < order.index("rankedrange._solver.solve")


LAYERS = [
    "_support",
    "_ranking",
    "_data",
    "_losses",
    "_problems",
    "_backends",
    "_solver updates",
    "_dask",
    "theory",
    "_estimators",
    "plot datasets torch",
    "_paper _demo",
    "_command",
    "__main__",
]


def test_imports_run_only_one_way():
    """Each folder imports from those before it. Only a function that has been given Dask data may import `_dask`."""
    layer = {folder: place for place, line in enumerate(LAYERS) for folder in line.split()}
    upwards = []
    for module, tree in TREES.items():
        at_top = set(
            imported(module, ast.Module([node for node in tree.body if isinstance(node, ast.ImportFrom)], []))
        )
        for target in imported(module, tree):
            own, other = module.split(".")[1], target.split(".")[1]
            if "__init__" in (own, other) or (other == "_dask" and target not in at_top):
                continue
            if layer[other] > layer[own]:
                upwards.append(f"{module} imports {target}")
    assert upwards == []


def test_no_object_reads_the_private_members_of_another():
    """But for what a public object must carry for the package. Each of those is read in one module alone."""
    carried = {
        "_inner": "_problems.subproblem",  # what a `Subproblem` shows, which a built-in backend needs back
        # What differs from one built-in backend to the next, and the loop or the verifier must ask.
        "_finest_gap": "_backends.base",
        "_refusal": "_backends.base",
        "_solve_with_cuts": "_backends.base",
        "_function": "_problems.base",  # a problem's objective, which is what the solver works with
        "_names": "_problems.base",  # of a problem's columns, which its arrays have lost
    }
    reads = [
        f"{module}: {ast.unparse(node)}"
        for module, tree in TREES.items()
        for node in ast.walk(tree)
        if isinstance(node, ast.Attribute)
        and node.attr.startswith("_")
        and not node.attr.endswith("__")
        and node.attr not in ("_replace", "_asdict", "_fields", "_make")  # a named tuple's public methods
        and module != f"rankedrange.{carried.get(node.attr)}"
        and ast.unparse(node.value)
        not in ("self", "cls", "super()", "draft", "part")  # the last two are copies
    ]
    assert reads == []


@pytest.mark.parametrize("name", ["k", "m", "loss", "alpha", "y", "X", "n"])
def test_problems_are_frozen(name):
    for problem in (PROBLEMS["hinge"](), PROBLEMS["tkml"](), rr.CustomProblem(cp.abs(cp.Variable(3)), 2)):
        if hasattr(problem, name):
            with pytest.raises(AttributeError, match=name):
                setattr(problem, name, np.ones(1))
