"""A program that follows a release's manual keeps working: every name and call in `public_names.txt` still exists.

Names, members and optional parameters may be added. Annotations are not compared.
"""

import inspect
import pkgutil
import re
from functools import cache
from operator import attrgetter
from pathlib import Path

import cvxpy as cp
import numpy as np
import pandas as pd
import pytest
from helpers import PROBLEMS, binary, multilabel, regression
from sklearn.naive_bayes import GaussianNB

import rankedrange as rr

# To change a default on purpose, record its new value here, and its upgrade step in CHANGELOG.md.
CHANGED_DEFAULTS = {
    ("AoRRClassifier", "alpha"): "auto",
    ("AoRRClassifierCV", "alphas"): "auto",
    ("AoRRRegressor", "alpha"): "auto",
    ("TKMLClassifier", "alpha"): "auto",
    ("TKMLClassifier", "loss"): "auto",
}

LINES = (Path(__file__).parent / "public_names.txt").read_text(encoding="utf-8").splitlines()
CALLS = dict(found.groups() for line in LINES if (found := re.fullmatch(r"([\w.]+)(\(.*\)|)", line)))
ATTRIBUTES = dict(found.groups() for line in LINES if (found := re.fullmatch(r"([\w.]+): (.*)", line)))


def breaks(old, new):
    """The ways in which a call that fits the signature `old` could fail with `new`, or mean something else."""
    places = {name: place for place, name in enumerate(new.parameters)}
    for place, (name, before) in enumerate(old.parameters.items()):
        if (now := new.parameters.get(name)) is None:
            yield f"{name} is gone"
            continue
        if now.kind not in (before.kind, now.POSITIONAL_OR_KEYWORD):
            yield f"{name} is now {now.kind.description}"
        elif before.kind == before.POSITIONAL_OR_KEYWORD and places[name] != place:
            yield f"{name} has moved"
        if before.default is not before.empty and now.default is now.empty:
            yield f"{name} is now required"
        elif before.default not in (before.empty, ...) and repr(now.default) != repr(before.default):
            yield f"{name} now defaults to {now.default!r}"  # by repr, since k=1 and k=1.0 differ
    for name, now in new.parameters.items():
        is_optional = now.default is not now.empty or now.kind in (now.VAR_POSITIONAL, now.VAR_KEYWORD)
        if name not in old.parameters and not is_optional:
            yield f"{name} is new and required"


def signature(text):
    return inspect.signature(
        eval(f"lambda {text[1:-1]}: None", {"nan": np.nan, "inf": np.inf, "tkml_loss": rr.tkml_loss})
    )


def test_every_line_and_every_changed_default_is_read():
    assert len(CALLS) + len(ATTRIBUTES) == sum(bool(line) and line[0] != "#" for line in LINES)
    assert all(parameter in signature(CALLS[name]).parameters for name, parameter in CHANGED_DEFAULTS)


@pytest.mark.parametrize(
    ("new", "found"),
    [
        ("(a, b=1, e=0, *, d=3, c=2, **more)", []),
        ("(a=0, b=1, c=2)", []),
        ("(a, *, c=2)", ["b is gone"]),
        ("(a, e=0, b=1, *, c=2)", ["b has moved"]),
        ("(a, *, b=1, c=2)", ["b is now keyword-only"]),
        ("(a, b=1.0, *, c)", ["b now defaults to 1.0", "c is now required"]),
        ("(a, b=1, *, c=2, d)", ["d is new and required"]),
    ],
)
def test_the_comparison_allows_additions_and_nothing_else(new, found):
    assert list(breaks(signature("(a, b=1, *, c=2)"), signature(new))) == found


@pytest.mark.parametrize("name", CALLS)
def test_a_shown_call_still_fits(name):
    if name.startswith("torch."):
        pytest.importorskip("torch")
    thing = pkgutil.resolve_name(f"rankedrange.{name}")
    if CALLS[name]:
        shown = [
            each.replace(default=CHANGED_DEFAULTS.get((name, each.name), each.default))
            for each in signature(CALLS[name]).parameters.values()
        ]
        current = [each for each in inspect.signature(thing).parameters.values() if each.name != "self"]
        assert list(breaks(inspect.Signature(shown), inspect.Signature(current))) == []


def fitted(model, X, y):
    """To frames, so that it has their names."""
    X, y = (pd.DataFrame(each).add_prefix("c") if each.ndim == 2 else each for each in (X, y))
    return [model.set_params(random_state=0).fit(X, y)]


@cache
def run():
    """What one solve hands to the user's own code, and returns."""
    seen = {}

    class Watching(rr.Backend):
        def solve(self, subproblem, tol=None, random_state=None):
            found = rr.SGD(trace=True).solve(subproblem, tol, random_state)
            seen.update(Backend=self, Subproblem=subproblem, Solution=found, Trace=found.trace)
            return found

    def update(state):
        seen["updates.State"], found = state, state.solve()
        return found.coef, found.intercept

    options = {"init": "zeros", "update": update, "keep_iterates": True, "random_state": 0}
    result = rr.solve(
        PROBLEMS["logistic"](), Watching(), callback=lambda s: seen.update(Step=s) or True, **options
    )
    return seen | {"Result": result, "History": result.history, "Iterates": result.iterates}


def report():
    return rr.verify(PROBLEMS["logistic"](), run()["Result"])


QUICK = {"backend": "newton", "init": "average"}
# Objects that between them have each of a class's attributes. The classes that are not here come from `run`.
EXAMPLES = {
    "RobustClassifier": lambda: (
        fitted(rr.RobustClassifier(), *binary()) + fitted(rr.RobustClassifier(GaussianNB()), *binary())
    ),
    "RobustRegressor": lambda: fitted(rr.RobustRegressor(), *regression()),
    "TopKClassifier": lambda: fitted(rr.TopKClassifier(), *multilabel()),
    "AoRRClassifier": lambda: fitted(rr.AoRRClassifier(**QUICK), *binary()),
    "AoRRClassifierCV": lambda: fitted(rr.AoRRClassifierCV((1.0,), (2,), (0.01,), cv=2, **QUICK), *binary()),
    "AoRRRegressor": lambda: fitted(rr.AoRRRegressor(**QUICK), *regression()),
    "TKMLClassifier": lambda: fitted(rr.TKMLClassifier(2, 0.01, loss="smooth", **QUICK), *multilabel()),
    "AoRRProblem": lambda: [PROBLEMS["logistic"]()],
    "TKMLProblem": lambda: [PROBLEMS["tkml"]()],
    "CustomProblem": lambda: [rr.CustomProblem(cp.abs(cp.Variable(3)), 2)],
    "Exact": lambda: [rr.Exact()],
    "Newton": lambda: [rr.Newton()],
    "SGD": lambda: [rr.SGD()],
    "LBFGS": lambda: [rr.LBFGS()],
    "Study": lambda: [rr.study(PROBLEMS["logistic"](), {"quick": QUICK}, 1, verbose=False)],
    "Path": lambda: [rr.path(PROBLEMS["logistic"](), ms=[0, 2], verbose=False, **QUICK)],
    "theory.Report": lambda: [report()],
    "theory.Check": lambda: [report()["objective"]],
    "theory.Consistency": lambda: [rr.theory.consistency({(0,): 0.6, (1,): 0.4}, 1)],
}


def has(thing, dotted_name):
    try:
        attrgetter(dotted_name)(thing)
    except AttributeError:
        return False
    return True


@pytest.mark.parametrize("name", ATTRIBUTES)
def test_the_shown_attributes_still_exist(name):
    examples = EXAMPLES[name]() if name in EXAMPLES else [run()[name]]
    assert all(isinstance(example, attrgetter(name)(rr)) for example in examples)
    missing = [each for each in ATTRIBUTES[name].split() if not any(has(one, each) for one in examples)]
    assert missing == []


REFERENCE = "".join(
    page.read_text(encoding="utf-8")
    for page in (Path(__file__).parents[1] / "docs" / "reference").glob("*.md")
)
LISTED = dict(re.findall(r"::: rankedrange\.([\w.]+)\n(?: +options: .*members: \[(.*)\])?", REFERENCE))
LATER_EXAMPLES = {
    "FunctionProblem": lambda: [
        rr.FunctionProblem(np.square, np.ones(3), refit=lambda theta, weights: 0 * theta)
    ],
    "Spectrum": lambda: [rr.Spectrum.extremile(2)],
    "MarginLoss": lambda: [rr.MarginLoss(lambda t: np.exp(-t), lambda t: -np.exp(-t))],
    "ResidualLoss": lambda: [rr.ResidualLoss(lambda r: r * r, lambda r: 2 * r)],
    "top_k_scorer": lambda: [rr.top_k_scorer(1)],
    "precision_at_k_scorer": lambda: [rr.precision_at_k_scorer(1)],
    "torch.AoRRLoss": lambda: [pkgutil.resolve_name("rankedrange.torch.AoRRLoss")()],
    "torch.TKMLLoss": lambda: [pkgutil.resolve_name("rankedrange.torch.TKMLLoss")()],
}
CLASSES = [name for name in LISTED if name.startswith("torch.") or inspect.isclass(attrgetter(name)(rr))]


def own_members(thing):
    """Its public members, but for those of other packages' base classes, and scikit-learn's generated ones."""
    foreign = [
        base for base in type(thing).__mro__ if not base.__module__.startswith(("rankedrange", __name__))
    ]
    inherited = {name for base in foreign for name in [*dir(base), *inspect.get_annotations(base)]}
    return {name for name in dir(thing) if not re.fullmatch(r"_.*|set_\w+_request", name)} - inherited


def described(kind):
    """The names that a class's docstring has as entries or in backticks, with its parameters and its bases' names.

    It may say that others are "those of" another class.
    """
    text = inspect.getdoc(kind).partition("Examples\n")[0]
    entries = re.findall(r"^(\w+(?:, \w+)*)(?: :.*)?$", text, re.MULTILINE)
    names = {*", ".join(entries).split(", "), *re.findall(r"`(\w+)`", text)}
    others = [getattr(rr, name) for name in re.findall(r"those of `(\w+)`", text)]
    others += [base for base in kind.__mro__[1:] if base.__name__ in rr.__all__]
    return names.union(inspect.signature(kind.__init__).parameters, *map(described, others))


def test_the_reference_has_every_public_class():
    for prefix, module in ("", rr), ("theory.", rr.theory):
        assert {prefix + name for name in module.__all__ if inspect.isclass(getattr(module, name))} <= {
            *CLASSES
        }


@pytest.mark.parametrize("name", CLASSES)
def test_every_public_member_is_in_the_reference(name):
    if name.startswith("torch."):
        pytest.importorskip("torch")
    kind, makers = pkgutil.resolve_name(f"rankedrange.{name}"), EXAMPLES | LATER_EXAMPLES
    examples = makers[name]() if name in makers else [kind() if issubclass(kind, Warning) else run()[name]]
    members = set().union(*map(own_members, examples))
    assert sorted(members - described(kind) - set(LISTED[name].split(", "))) == []
