"""Every server scenario of the official conformance suite, scored or not. None may fail."""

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
# The suite skips this scenario for every server.
NEVER_RUN = "tasks-status-notifications"


@contextmanager
def upstream(era: Era, folder: Path) -> Iterator[str]:
    program = ROOT / "servers" / "conformance" / "main.ts"
    with listening(["node", program, era], folder / "upstream.log") as url:
        yield f"{url}/mcp"


def required_scenarios(revision: str) -> list[str]:
    text = (REQUIREMENTS / f"{revision}.yaml").read_text()
    section = re.split(r"^server:\n", text, flags=re.MULTILINE)[1].split("\n\n")[0]
    return re.findall(r"- (\S+)", section)


def unscored_scenarios(revision: str) -> list[str]:
    text = (REQUIREMENTS / f"{revision}.yaml").read_text()
    return re.findall(r"- scenario: (\S+)\n +leg: server", text)


def assert_conforms(url: str, era: Era, scenarios: list[str], folder: Path) -> None:
    """Runs the scenarios. Unlike the suite, this fails on a warning (a missed SHOULD) too."""
    results = folder / "results"
    arguments = ["server", "--url", url, "--requirements", VERSIONS[era], "-o", str(results)]
    done = subprocess.run([NODE_BIN / "conformance", *arguments], timeout=3 * PATIENCE)

    faults = []
    for scenario in scenarios:
        (path,) = results.glob(f"server-{scenario}-[0-9][0-9][0-9][0-9]-*/checks.json")
        checks = json.loads(path.read_text())
        passing = "SKIPPED" if scenario == NEVER_RUN else "SUCCESS"
        # The suite leaves out the checks of what a later revision added.
        allowed = (passing, "INFO", *(["SKIPPED"] if scenario.startswith("json-schema") else []))
        faults += [
            f"{scenario}: {check['status']} {check['id']}: {check.get('errorMessage')}"
            for check in checks
            if check["status"] not in allowed
        ]
        if not any(check["status"] == passing for check in checks):
            faults.append(f"{scenario}: no check passed")
    assert not faults, "\n".join(faults)
    assert done.returncode == 0


@pytest.mark.parametrize(("era", "count"), [("legacy", 30 + 3), ("modern", 37 + 13)])
def test_through_the_gateway(era: Era, count: int, tmp_path: Path) -> None:
    scenarios = required_scenarios(VERSIONS[era]) + unscored_scenarios(VERSIONS[era])
    assert len(scenarios) == count
    with upstream(era, tmp_path) as url:
        entry = {"url": url, "protocol": era, "prefix": "", "forward_unlisted": True}
        with serve(tmp_path, {"mcp_servers": {"upstream": entry}}) as gateway:
            assert_conforms(f"{gateway.url}/mcp", era, scenarios, tmp_path)


@pytest.mark.slow
@pytest.mark.parametrize("era", VERSIONS)
def test_the_upstream_alone(era: Era, tmp_path: Path) -> None:
    """If this passes while `test_through_the_gateway` fails, the fault is mcpool's."""
    with upstream(era, tmp_path) as url:
        assert_conforms(url, era, required_scenarios(VERSIONS[era]), tmp_path)
