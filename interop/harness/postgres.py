"""Runs a real Postgres on loopback, with its data in a folder of its own."""

import os
import pwd
import secrets
import shutil
import signal
import socket
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from harness.processes import CACHE, PATIENCE

USER = "mcpool"
PASSWORD = "interop-postgres-password"
SECRET_KEY = "5e" * 32


def _programs() -> Path:
    """The folder of Postgres's programs, where `scripts/interop` found or installed them."""
    on_path = shutil.which("initdb")
    found = [
        *([Path(on_path).resolve()] if on_path else []),
        *sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb"), reverse=True),
        *CACHE.glob("postgres/bin/initdb"),
    ]
    if not found:
        raise RuntimeError("There is no Postgres. Run the suite through scripts/interop.")
    return found[0].parent


class Postgres:
    """One server. It keeps its port and its data when it is restarted."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._data = folder / "data"
        # Postgres refuses to run as root.
        self._owner = pwd.getpwnam("nobody") if os.geteuid() == 0 else None
        with socket.create_server(("127.0.0.1", 0)) as probe:
            self.port: int = probe.getsockname()[1]
        self._own(folder)
        password = self.write("password", PASSWORD)
        self._run(
            "initdb",
            *("-D", self._data, "-U", USER, f"--pwfile={password}", "--auth=scram-sha-256"),
            *("--encoding=UTF8", "--locale=C", "--no-sync"),
        )
        self.configure(
            listen_addresses="127.0.0.1",
            port=self.port,
            unix_socket_directories="",
            shared_buffers="32MB",
            max_connections=300,
            # Only the server is crashed, never the machine, so this loses no data. It saves time.
            fsync="off",
        )

    @property
    def url(self) -> str:
        """The URL of the default database."""
        return self._url_of("postgres")

    def new_database(self, options: str = "") -> str:
        """Creates a database and gives its URL. `options` are those of CREATE DATABASE."""
        name = f"test_{secrets.token_hex(6)}"
        self.query(f"CREATE DATABASE {name} {options}")
        return self._url_of(name)

    def env(self, url: str | None = None) -> dict[str, str]:
        """The variables that make mcpool use a database as its store."""
        return {"MCPOOL_STORE": url or self.url, "MCPOOL_SECRET_KEY": SECRET_KEY}

    def query(self, statement: str, url: str | None = None) -> str:
        """Runs SQL, and gives the rows, one on each line, with `|` between their columns."""
        return self._run("psql", "-XAtq", "-c", statement, url or self.url).strip()

    def dump(self, url: str) -> str:
        """A database as SQL that `query` can run, without comments or psql's own commands."""
        lines = self._run("pg_dump", "--inserts", "--no-owner", "--no-privileges", url).splitlines()
        return "".join(f"{line}\n" for line in lines if line and not line.startswith(("--", "\\")))

    def configure(self, **settings: object) -> None:
        """Changes settings, which take effect at the next start."""
        with (self._data / "postgresql.conf").open("a") as file:
            file.writelines(f"{name} = '{value}'\n" for name, value in settings.items())

    def write(self, name: str, text: str) -> Path:
        """Makes a file that only the server can read."""
        path = self.folder / name
        path.write_text(text)
        path.chmod(0o600)
        self._own(path)
        return path

    def start(self) -> None:
        """Starts the server, and waits until it accepts connections."""
        self._control("start", "-l", self.folder / "log")

    def stop(self, crash: bool = False) -> None:
        """Stops the server. A crash flushes nothing, so the next start recovers from the log."""
        self._control("stop", "-m", "immediate" if crash else "fast")

    def restart(self, crash: bool = False) -> None:
        self.stop(crash)
        self.start()

    @property
    def is_running(self) -> bool:
        return (self._data / "postmaster.pid").exists()

    @contextmanager
    def frozen(self) -> Iterator[None]:
        """Suspends the server for the block. Its connections stay open, and nothing answers."""
        server = int((self._data / "postmaster.pid").read_text().split()[0])
        os.kill(server, signal.SIGSTOP)
        children: list[int] = []
        try:
            listed = subprocess.check_output(["pgrep", "-P", str(server)], text=True)
            children = [int(child) for child in listed.split()]
            _signal(children, signal.SIGSTOP)
            yield
        finally:
            _signal([*children, server], signal.SIGCONT)

    def _url_of(self, database: str) -> str:
        return f"postgres://{USER}:{PASSWORD}@127.0.0.1:{self.port}/{database}"

    def _own(self, path: Path) -> None:
        if self._owner:
            os.chown(path, self._owner.pw_uid, self._owner.pw_gid)

    def _control(self, *arguments: str | Path) -> None:
        self._run("pg_ctl", *arguments, "-D", self._data, "-w", "-t", str(PATIENCE))

    def _run(self, program: str, *arguments: str | Path) -> str:
        done = subprocess.run(
            [_programs() / program, *arguments],
            user=self._owner.pw_uid if self._owner else None,
            group=self._owner.pw_gid if self._owner else None,
            extra_groups=[] if self._owner else None,
            cwd=self.folder,
            env={"PATH": os.environ["PATH"], "LC_ALL": "C", "HOME": str(self.folder)},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=PATIENCE,
        )
        if done.returncode != 0:
            raise RuntimeError(f"{program} failed:\n{done.stdout}{done.stderr}")
        return done.stdout


def _signal(processes: list[int], number: signal.Signals) -> None:
    for process in processes:
        with suppress(ProcessLookupError):
            os.kill(process, number)


def _memory_disk() -> str | None:
    """A RAM disk, if there is room: some disks take a second to delete a database's files."""
    path = "/dev/shm"
    return path if os.path.isdir(path) and shutil.disk_usage(path).free > 4 << 30 else None


@contextmanager
def postgres() -> Iterator[Postgres]:
    """Yields a running server, and removes it afterwards."""
    # The server may run as another user, who could not enter pytest's folder.
    with tempfile.TemporaryDirectory(prefix="mcpool-postgres-", dir=_memory_disk()) as folder:
        server = Postgres(Path(folder))
        try:
            server.start()
            yield server
        finally:
            if server.is_running:
                server.stop(crash=True)
            if (log := server.folder / "log").exists():
                # pytest shows this beside a failure.
                print(f"Postgres:\n{log.read_text()[-2000:]}")
