"""Follows each page of docs/tutorials, in a folder that holds a copy of `inputs`.

Each `sh` and `python` block runs in order, in a process of its own. It must exit 0, or N if its
last line ends in `# exits N`. A `text` block that directly follows is what it prints, on both
streams together. There `...` stands for anything, and a line of only `...` for any lines or none.
"""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from conftest import ROOT, needs

PAGES = sorted((ROOT / "docs/tutorials").glob("[a-z]*.md"))
RUNNERS = {"sh": ["bash", "-e", "-o", "pipefail", "-c"], "python": [sys.executable, "-u", "-c"]}
BLOCK = re.compile(r"(?ms)^```(\w*)\n(.*?)^```$(?:\s*^```text\n(.*?)^```$)?")


def matches(printed, shown):
    """Blanks at the ends of lines do not count."""
    pattern = "".join(
        "(?:.*\n)?" if line == "..." else ".*".join(map(re.escape, line.split("..."))) + "\n"
        for line in map(str.rstrip, shown.splitlines())
    )
    lines = "".join(line.rstrip() + "\n" for line in printed.splitlines())
    return re.fullmatch(pattern, lines, re.DOTALL) is not None


def follow(page):
    """Returns how many blocks it ran."""
    folders = [Path(os.environ["AIRY"]).parent, Path(sys.executable).parent, os.environ["PATH"]]
    environment = os.environ | {"PATH": os.pathsep.join(map(str, folders))}
    blocks = [block for block in BLOCK.finditer(page) if block[1] in RUNNERS]
    for block in blocks:
        language, code, shown = block.groups()
        needs(code)
        line = page.count("\n", 0, block.start()) + 1
        result = subprocess.run(
            [*RUNNERS[language], code],
            env=environment,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            timeout=200,
        )
        exits = re.search(r"# exits (\d+)\s*\Z", code)
        account = f"the block at line {line} exits {result.returncode} and prints:\n{result.stdout}"
        assert result.returncode == (int(exits[1]) if exits else 0), account
        assert shown is None or matches(result.stdout, shown), account
    return len(blocks)


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    """In place of conftest's, whose set-up a reader would not have."""
    monkeypatch.chdir(tmp_path)
    shutil.copytree(ROOT / "inputs", "inputs")


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_a_reader_can_follow(page):
    text = page.read_text()
    assert follow(text)
    for link in re.findall(r"\]\((?!\w+://)([^)#]+)", BLOCK.sub("", text)):
        assert (page.parent / link).exists(), link


@pytest.mark.parametrize(
    "page",
    [
        "```sh\nfalse\ntrue\n```\n",
        "```sh\ntrue # exits 2\n```\n",
        "```python\nassert 0\n```\n",
        "```sh\necho 1.25 >&2\n```\n\n```text\n1.3...\n```\n",
        "```sh\necho a; echo b\n```\n\n```text\na\n```\n",
    ],
)
def test_a_wrong_page_fails(page):
    with pytest.raises(AssertionError, match="the block at line 1"):
        follow(page)
