"""Every server scenario that the official conformance suite requires, with no failure excused."""

import json
import re
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import pytest

from harness.clients import VERSIONS, Era
from harness.gateway import serve
from harness.processes import NODE_BIN, PATIENCE, ROOT, listening

REQUIREMENTS = ROOT / "node_modules" / "@modelcontextprotocol" / "conformance" / "requirements"
each_era = pytest.mark.parametrize(("era", "required"), [("legacy", 30), ("modern", 37)])


@contextmanager
def upstream(era: Era, folder: Path) -> Iterator[str]:
    program = ROOT / "servers" / "conformance" / "main.ts"
    with listening(["node", program, era], folder / "upstream.log") as url:
        yield f"{url}/mcp"


def required_scenarios(revision: str) -> list[str]:
    text = (REQUIREMENTS / f"{revision}.yaml").read_text()
    section = re.split(r"^server:\n", text, flags=re.MULTILINE)[1].split("\n\n")[0]
    return re.findall(r"- (\S+)", section)


def assert_conforms(url: str, era: Era, required: int, folder: Path) -> None:
    """Runs the scenarios. Unlike the suite, this fails on a warning (a missed SHOULD) too."""
    revision, results = VERSIONS[era], folder / "results"
    arguments = ["server", "--url", url, "--requirements", revision, "-o", str(results)]
    done = subprocess.run([NODE_BIN / "conformance", *arguments], timeout=3 * PATIENCE)

    scenarios = required_scenarios(revision)
    faults = []
    for scenario in scenarios:
        (path,) = results.glob(f"server-{scenario}-[0-9]*/checks.json")
        checks = json.loads(path.read_text())
        faults += [
            f"{scenario}: {check['status']} {check['id']}: {check.get('errorMessage')}"
            for check in checks
            if check["status"] not in ("SUCCESS", "INFO")
        ]
        if not any(check["status"] == "SUCCESS" for check in checks):
            faults.append(f"{scenario}: no check passed")
    assert not faults, "\n".join(faults)
    assert len(scenarios) == required
    assert done.returncode == 0


@each_era
def test_through_the_gateway(era: Era, required: int, tmp_path: Path) -> None:
    with upstream(era, tmp_path) as url:
        entry = {"url": url, "protocol": era, "prefix": "", "forward_unlisted": True}
        with serve(tmp_path, {"mcp_servers": {"upstream": entry}}) as gateway:
            assert_conforms(f"{gateway.url}/mcp", era, required, tmp_path)


@pytest.mark.slow
@each_era
def test_the_upstream_alone(era: Era, required: int, tmp_path: Path) -> None:
    """If this passes while `test_through_the_gateway` fails, the fault is mcpool's."""
    with upstream(era, tmp_path) as url:
        assert_conforms(url, era, required, tmp_path)
