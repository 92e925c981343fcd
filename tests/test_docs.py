"""The examples in docstrings, the README and the manual run, and their links lead somewhere."""

import doctest
import importlib
import importlib.util
import re
from pathlib import Path

import matplotlib.pyplot as plt
import pytest

import rankedrange as rr

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


MODULES = [rr, rr.theory, rr.plot, rr.datasets, rr.updates]
if importlib.util.find_spec("torch"):
    MODULES.append(importlib.import_module("rankedrange.torch"))
PUBLIC = {f"{module.__name__}.{name}": getattr(module, name) for module in MODULES for name in module.__all__}


@pytest.mark.parametrize("name", [name for name, thing in PUBLIC.items() if callable(thing)])
def test_a_public_name_is_in_the_reference_and_its_example_runs(name, tmp_path, monkeypatch):
    reference = "".join(page.read_text(encoding="utf-8") for page in ROOT.glob("docs/reference/*.md"))
    assert f"::: {name.replace('theory.verify', 'verify')}\n" in reference
    monkeypatch.chdir(tmp_path)
    plt.switch_backend("Agg")
    example = doctest.DocTestParser().get_doctest(PUBLIC[name].__doc__, {}, name, None, None)
    failed, attempted = doctest.DocTestRunner().run(example)
    plt.close("all")
    assert attempted and not failed


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_a_page(page, tmp_path, monkeypatch):
    text = page.read_text(encoding="utf-8")
    for link in re.findall(r"\]\((?!https?:)([^)#]+)", text):
        assert (page.parent / link).exists(), link
    code = "\n".join(re.findall(r"```python\n(.*?)```", text, re.DOTALL))
    if "import torch" in code and importlib.util.find_spec("torch") is None:
        pytest.skip("PyTorch, an optional extra, is not installed")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MPLBACKEND", "Agg")
    exec(compile(code, page.name, "exec"), {})
