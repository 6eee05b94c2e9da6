"""The docs' examples run, and their generated parts and links are up to date."""

import os
import re
import runpy
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support import ROOT

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


@pytest.mark.long
@pytest.mark.parametrize(
    "name", ["audit-your-model", "compare-methods", "add-an-algorithm", "python", "experiments", "monitor"]
)
def test_the_examples_run(name, monkeypatch):
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}")
    blocks = re.findall(r"```(\w+)\n(.*?)```", (ROOT / "docs" / f"{name}.md").read_text(), re.DOTALL)
    assert blocks
    for language, code in blocks:
        if file := re.match(r"# (\w+\.\w+)\n", code):
            Path(file[1]).write_text(code)
            continue
        done = subprocess.run(
            [sys.executable, "-c", code] if language == "python" else ["sh", "-ec", code],
            capture_output=True,
            text=True,
        )
        assert done.returncode == 0, f"{code}\n{done.stderr}"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_generated_parts_and_links_are_current(page):
    text = page.read_text()
    assert runpy.run_path(str(ROOT / "experiments" / "update_docs.py"))["updated"](page) == text
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", text):
        linked = page.parent / target if target else page
        assert linked.exists()
        if anchor:
            assert anchor in [
                title.lower().replace(" ", "-") for title in re.findall(r"^#+ (.*)", linked.read_text(), re.MULTILINE)
            ]
