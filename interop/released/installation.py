"""The binary under test, as a new user has it: on the PATH, with an empty home."""

import json
import os
import subprocess
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import httpx

from harness.gateway import ADMIN_TOKEN
from harness.processes import PATIENCE, running
from harness.raw import Json, http

# A server entry that names no path of this machine.
DEMO: Json = {"command": "mcpool", "args": ["demo-server"]}


@dataclass(frozen=True)
class RunningGateway:
    url: str
    process: subprocess.Popen[bytes]

    def request(
        self, method: str, path: str, body: object = None, token: str = ADMIN_TOKEN
    ) -> httpx.Response:
        headers = {"Authorization": f"Bearer {token}"}
        return http.request(method, self.url + path, json=body, headers=headers)

    def admin(self, method: str, path: str, body: object = None) -> Json:
        """The JSON answer to an admin request that must succeed."""
        response = self.request(method, path, body)
        assert response.is_success, f"{method} {path}: {response.status_code} {response.text}"
        answer: Json = response.json() if response.text else {}
        return answer


class Installation:
    def __init__(self, folder: Path, env: Mapping[str, str] | None = None) -> None:
        self.home, self.programs = folder / "home", folder / "bin"
        self.home.mkdir(parents=True)
        self.programs.mkdir()
        (self.programs / "mcpool").symlink_to(os.environ["MCPOOL_BIN"])
        self.env = {
            "PATH": f"{self.programs}{os.pathsep}{os.defpath}",
            "HOME": str(self.home),
            "MCPOOL_HOME": str(self.home),
            "MCPOOL_ADMIN_TOKEN": ADMIN_TOKEN,
            "OSV_ENDPOINT": "off",
            **(env or {}),
        }
        self.configure({})

    def configure(self, config: Json) -> None:
        (self.home / "config.yaml").write_text(json.dumps({"startup_wait": PATIENCE, **config}))

    def run(self, *arguments: str, **env: str) -> subprocess.CompletedProcess[str]:
        return subprocess.run(
            [self.programs / "mcpool", *arguments],
            cwd=self.home,
            env=self.env | env,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=PATIENCE,
        )

    @contextmanager
    def serve(self) -> Iterator[RunningGateway]:
        command = [str(self.programs / "mcpool"), "serve", "--listen", "127.0.0.1:0"]
        with running(command, self.home / "serve.log", self.env) as (process, url):
            yield RunningGateway(url, process)
