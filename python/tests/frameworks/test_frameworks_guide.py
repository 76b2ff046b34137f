"""The guide's examples, and what importing an adapter does."""

import ast
import inspect
import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
from drivers import Script, Seen, langchain_model, openai_model, pydantic_model

ROOT = Path(__file__).parents[3]
GUIDE = (ROOT / "docs/guides/agent-frameworks.md").read_text()
EXAMPLES = re.findall(r"```python\n(.*?)```", GUIDE, re.DOTALL)
MODELS = {
    "openai_agents": openai_model,
    "pydantic_ai": pydantic_model,
    "langchain": langchain_model,
}


@pytest.mark.parametrize("example", EXAMPLES, ids=range(len(EXAMPLES)))
async def test_an_example_runs(example, shop, tmp_path, monkeypatch, capsys):
    script, rules = Script([("shop__refund", {"amount": 5})]), []
    if asks := "on_approve" in example:
        rules.append(
            {"name": "refunds", "tools": "shop__refund", "action": "ask", "approver": "caller"}
        )
        script.calls.append(("shop__ask_name", {}))
    (tmp_path / "mcpool.yaml").write_text(json.dumps(shop.config(policies=rules)))
    monkeypatch.chdir(tmp_path)
    model = MODELS[re.search(r"mcpool\.adapters\.(\w+)", example)[1]](lambda _: script)
    code = compile(example, "example", "exec", ast.PyCF_ALLOW_TOP_LEVEL_AWAIT)
    if inspect.iscoroutine(running := eval(code, {"model": model})):
        await running
    assert capsys.readouterr().out == "done\n" and script.results[0] == Seen("refunded")
    assert not asks or "Ann" in script.results[1].text


@pytest.mark.parametrize(
    ("module", "package"),
    [
        ("openai_agents", "openai-agents"),
        ("pydantic_ai", "pydantic-ai-slim"),
        ("langchain", "langchain"),
    ],
)
def test_a_missing_framework_is_named(module, package):
    # With -S, Python finds no installed package.
    program = f"import mcpool.adapters; print('imported'); import mcpool.adapters.{module}"
    environment = os.environ | {"PYTHONPATH": str(ROOT / "python")}
    command = [sys.executable, "-S", "-c", program]
    done = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=60)
    assert done.stdout == "imported\n"
    assert re.search(f"\nImportError: .*pip install --upgrade {package}\n$", done.stderr)
