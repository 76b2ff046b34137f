"""Runs the shell script in argv[1] beside a mock model, and prints what the model was sent.

It is run in a network namespace that has only loopback.
"""

import json
import subprocess
import sys
from pathlib import Path

from harness.mocks import mock
from harness.model import Model

model = Model("mcp__shop__{}".format, ["echo", "crash", "fail"])
with mock(model) as served:
    config = Path.home() / ".hermes/config.yaml"
    config.write_text(config.read_text().replace("MODEL_URL", served.origin))
    subprocess.run(["sh", "-ec", sys.argv[1]], stdout=sys.stderr, check=True, timeout=120)
messages = json.loads(model.transcript)["messages"]
offered = [tool["function"]["name"] for tool in model.offered[0]]
print(json.dumps([offered, [it["content"] for it in messages if it["role"] == "tool"]]))
