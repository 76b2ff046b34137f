"""Every client scenario that the official conformance suite requires, with no failure excused.

The client is crates/mcpool/examples/conformance_client.rs, on the library's public API.
"""

import json
import os
import re
import subprocess
from pathlib import Path

import pytest

from harness.processes import NODE_BIN, PATIENCE, ROOT

REQUIREMENTS = ROOT / "node_modules" / "@modelcontextprotocol" / "conformance" / "requirements"
# The scenarios that mcpool passes although no revision requires them.
EXTRAS = ["auth/client-credentials-basic", "auth/client-credentials-jwt"]


@pytest.fixture(scope="module")
def client() -> str:
    if given := os.environ.get("MCPOOL_CONFORMANCE_CLIENT"):
        return given
    build = ["cargo", "build", "--locked", "--workspace", "--example", "conformance_client"]
    built = subprocess.check_output([*build, "--message-format=json"], cwd=ROOT.parent, text=True)
    programs = [json.loads(line).get("executable") for line in built.splitlines()]
    return str(next(filter(None, programs)))


def required_scenarios(revision: str) -> list[str]:
    text = (REQUIREMENTS / f"{revision}.yaml").read_text()
    section = re.split(r"^client:\n", text, flags=re.MULTILINE)[1].split("\n\n")[0]
    return re.findall(r"- (\S+)", section)


def failed_checks(scenario: str, client: str, revision: str | None, folder: Path) -> list[str]:
    """The checks that failed. Unlike the suite, this counts a warning (a missed SHOULD) too."""
    results = folder / scenario
    arguments = ["client", "--command", client, "--scenario", scenario, "-o", str(results)]
    arguments += ["--timeout", str(PATIENCE * 1000)]
    arguments += ["--spec-version", revision] if revision else []
    done = subprocess.run(
        [NODE_BIN / "conformance", *arguments], capture_output=True, text=True, timeout=2 * PATIENCE
    )
    (path,) = results.rglob("checks.json")
    checks = json.loads(path.read_text())
    faults = [
        f"{scenario}: {check['status']} {check['id']}: {check.get('errorMessage')}"
        for check in checks
        if check["status"] not in ("SUCCESS", "INFO", "SKIPPED")
    ]
    if done.returncode != 0 or not any(check["status"] == "SUCCESS" for check in checks):
        faults.append(f"{scenario}: did not pass: {path.with_name('stderr.txt').read_text()}")
    return faults


@pytest.mark.parametrize(("revision", "required"), [("2025-11-25", 18), ("2026-07-28", 32)])
def test_required(client: str, revision: str, required: int, tmp_path: Path) -> None:
    scenarios = required_scenarios(revision)
    assert len(scenarios) == required
    faults = [
        fault for name in scenarios for fault in failed_checks(name, client, revision, tmp_path)
    ]
    assert not faults, "\n".join(faults)


@pytest.mark.parametrize("scenario", EXTRAS)
def test_extension(client: str, scenario: str, tmp_path: Path) -> None:
    assert not failed_checks(scenario, client, None, tmp_path)
