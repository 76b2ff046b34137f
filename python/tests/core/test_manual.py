"""The Python examples of the README and the guide run as they are written."""

import os
import re
from pathlib import Path

import pytest

CHECKOUT = Path(__file__).parents[3]


@pytest.mark.parametrize("page", ["README.md", "docs/guides/python.md"])
def test_the_examples_run(page, capsys, monkeypatch):
    monkeypatch.setenv("PATH", os.path.dirname(os.environ["MCPOOL_BIN"]), prepend=os.pathsep)
    blocks = re.findall(r"```python\n(.*?)```", (CHECKOUT / page).read_text(), re.DOTALL)
    exec("\n".join(blocks), {})
    assert capsys.readouterr().out == "hello\n"
