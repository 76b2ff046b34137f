"""Runs several nodes on one Postgres, behind nginx as the manual sets it up."""

import json
import os
import re
import shutil
import socket
import subprocess
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

from harness.gateway import Gateway
from harness.postgres import Postgres
from harness.processes import PATIENCE, ROOT, running

T = TypeVar("T")


@dataclass(frozen=True)
class Node:
    url: str
    process: subprocess.Popen[bytes]

    def kill(self) -> None:
        self.process.kill()
        self.process.wait()


@dataclass(frozen=True)
class Cluster:
    balancer: Gateway
    nodes: list[Node]
    env: dict[str, str]
    """What a command needs to work on the cluster's store."""
    start: Callable[[str, str], Node]
    """Starts the node of a name at an address."""

    def run(self, *arguments: str) -> str:
        """Runs an mcpool command beside the first node, and gives its stdout."""
        command = self.balancer.command(*arguments)
        return subprocess.check_output(command, env=os.environ | self.env, text=True)


def eventually(find: Callable[[], T | None], accept: Callable[[T], object] = bool) -> T:
    """Polls `find` until it gives a value that `accept` takes. A timeout reports the last value."""
    deadline = time.monotonic() + PATIENCE
    while (found := find()) is None or not accept(found):
        assert time.monotonic() < deadline, f"timed out; last saw: {found!r}"
        time.sleep(0.02)
    return found


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return int(probe.getsockname()[1])


@contextmanager
def cluster(
    folder: Path, database: Postgres, config: Mapping[str, object], *flags: str, names: str = "abc"
) -> Iterator[Cluster]:
    """Nodes on a new database, each with a home of its own."""
    path, env, port = folder / "mcpool.json", database.env(database.new_database()), free_port()
    url, auth = f"http://127.0.0.1:{port}", config.get("auth")
    auth = {"public_url": url, **auth} if isinstance(auth, dict) else True
    path.write_text(json.dumps({"startup_wait": PATIENCE, **config, "auth": auth}))
    with ExitStack() as stack:

        def start(name: str, address: str) -> Node:
            own = Gateway("", path, folder / name)
            command, log = own.command("serve", "--listen", address, *flags), folder / f"{name}.log"
            process, url = stack.enter_context(running(command, log, own.env | env))
            return Node(url, process)

        nodes = [start(name, "127.0.0.1:0") for name in names]
        stack.enter_context(_nginx(folder, port, [node.url for node in nodes]))
        balancer = Gateway(url, path, folder / names[0])
        yield Cluster(balancer, nodes, balancer.env | env, start)


def _manuals_block(port: int, urls: list[str]) -> str:
    """The manual's nginx block, with these addresses and without TLS."""
    pages = "".join(page.read_text() for page in (ROOT.parent / "docs").rglob("*.md"))
    (block,) = re.findall(r"```nginx\n(.*?)```", pages, re.DOTALL)
    first, *others = re.findall(r"server (10\.\S+?:7411)([^;]*);", block)
    servers = "".join(f"server {url.removeprefix('http://')}{first[1]};" for url in urls)
    block = block.replace(f"server {first[0]}{first[1]};", servers)
    block = re.sub(r"server 10\.\S+?:7411[^;]*;|ssl_\w+ [^;]*;", "", block)
    assert others
    return re.sub(r"listen 443[^;]*;", f"listen 127.0.0.1:{port};", str(block))


@contextmanager
def _nginx(folder: Path, port: int, urls: list[str]) -> Iterator[None]:
    program = shutil.which("nginx", path=f"{os.environ['PATH']}:/usr/sbin")
    assert program, "Install nginx."
    kinds = ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"]
    temporary = " ".join(f"{kind}_temp_path {kind};" for kind in kinds)
    (folder / "nginx.conf").write_text(
        "daemon off; master_process off; pid nginx.pid; events { worker_connections 4096; }\n"
        f"http {{ access_log off; {temporary}\n{_manuals_block(port, urls)}}}\n"
    )

    def is_up() -> bool:
        assert process.poll() is None, "nginx did not start"
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    process = subprocess.Popen([program, "-p", folder, "-c", "nginx.conf", "-e", "stderr"])
    try:
        eventually(is_up)
        yield
    finally:
        process.kill()
        process.wait()
