"""The examples in docstrings, the README and the manual run, and their links lead somewhere."""

import doctest
import importlib.util
import re
from pathlib import Path

import pytest

from rankedrange._base import ranking

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def test_docstring_examples():
    failed, attempted = doctest.testmod(ranking)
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
