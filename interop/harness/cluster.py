"""Runs several nodes on one Postgres, behind nginx in plain round-robin."""

import json
import os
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
from harness.processes import PATIENCE, running

T = TypeVar("T")

NGINX = """
daemon off;
master_process off;
pid nginx.pid;
events {{ worker_connections 4096; }}
http {{
    access_log off;
    {temporary}
    upstream nodes {{ {servers} keepalive 32; }}
    server {{
        listen 127.0.0.1:{port};
        location / {{
            proxy_pass http://nodes;
            proxy_http_version 1.1;
            proxy_set_header Connection "";
            proxy_set_header Host $http_host;
        }}
    }}
}}
"""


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


def eventually(find: Callable[[], T | None], accept: Callable[[T], object] = bool) -> T:
    """Polls `find` until it gives a value that `accept` takes. A timeout reports the last value."""
    deadline = time.monotonic() + PATIENCE
    while (found := find()) is None or not accept(found):
        assert time.monotonic() < deadline, f"timed out; last saw: {found!r}"
        time.sleep(0.02)
    return found


@contextmanager
def cluster(
    folder: Path, database: Postgres, config: Mapping[str, object], *flags: str
) -> Iterator[Cluster]:
    """Three nodes on a new database, each with a home of its own."""
    path, env = folder / "mcpool.json", database.env(database.new_database())
    path.write_text(json.dumps({"startup_wait": PATIENCE, "auth": True, **config}))
    with ExitStack() as stack:
        nodes = []
        for name in "abc":
            own = Gateway("", path, folder / name)
            command = own.command("serve", "--listen", "127.0.0.1:0", *flags)
            log = folder / f"{name}.log"
            process, url = stack.enter_context(running(command, log, own.env | env))
            nodes.append(Node(url, process))
        url = stack.enter_context(_nginx(folder, [node.url for node in nodes]))
        yield Cluster(Gateway(url, path, folder / "a"), nodes)


@contextmanager
def _nginx(folder: Path, urls: list[str]) -> Iterator[str]:
    program = shutil.which("nginx", path=f"{os.environ['PATH']}:/usr/sbin")
    assert program, "Install nginx."
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    kinds = ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"]
    (folder / "nginx.conf").write_text(
        NGINX.format(
            temporary=" ".join(f"{kind}_temp_path {kind};" for kind in kinds),
            servers=" ".join(f"server {url.removeprefix('http://')};" for url in urls),
            port=port,
        )
    )

    def is_up() -> bool:
        assert process.poll() is None, "nginx did not start"
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    process = subprocess.Popen([program, "-p", folder, "-c", "nginx.conf", "-e", "stderr"])
    try:
        eventually(is_up)
        yield f"http://127.0.0.1:{port}"
    finally:
        process.kill()
        process.wait()
