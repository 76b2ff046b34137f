"""An npm registry and a Python index on loopback, which serve the packages installed here.

With it the real `npx` and `uvx` install real servers, at the locked versions and from no outside
service.
"""

import io
import json
import tarfile
import threading
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from importlib import metadata
from urllib.parse import unquote

from harness.processes import ROOT


def _packument(name: str, url: str) -> bytes:
    places = json.loads((ROOT / "package-lock.json").read_text())["packages"]
    versions = {}
    for place in places:
        if place.endswith(f"node_modules/{name}"):
            manifest = json.loads((ROOT / place / "package.json").read_text())
            tarball = f"{url}/tarball/{place}/package.tgz"
            versions[manifest["version"]] = {**manifest, "dist": {"tarball": tarball}}
    if not versions:
        raise FileNotFoundError(name)
    tags = {"latest": max(versions)}
    return json.dumps({"name": name, "versions": versions, "dist-tags": tags}).encode()


def _tarball(place: str) -> bytes:
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w:gz", compresslevel=1) as archive:
        archive.add(
            ROOT / place, "package", filter=lambda it: None if "node_modules" in it.name else it
        )
    return packed.getvalue()


def _index(name: str) -> bytes:
    package = metadata.distribution(name)
    tag = (package.read_text("WHEEL") or "").split("Tag: ")[1].split()[0]
    file = f"{name.replace('-', '_')}-{package.version}-{tag}.whl"
    return f'<a href="/wheel/{name}/{file}">{file}</a>'.encode()


def _wheel(name: str) -> bytes:
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w") as archive:
        made_by_pip = ("INSTALLER", "REQUESTED")
        files = [
            file
            for file in metadata.distribution(name).files or []
            if file.parts[0] != ".." and file.suffix != ".pyc" and file.name not in made_by_pip
        ]
        for file in files:
            is_record = file.name == "RECORD"
            record = "".join(f"{it},,\n" for it in files) if is_record else ""
            archive.writestr(str(file), record or file.read_binary())
    return packed.getvalue()


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self) -> None:
        kind, _, rest = unquote(self.path).strip("/").partition("/")
        media = "text/html" if kind == "simple" else "application/json"
        try:
            if kind == "npm":
                body = _packument(rest, f"http://{self.headers['Host']}")
            elif kind == "tarball":
                body = _tarball(rest.removesuffix("/package.tgz"))
            elif kind == "simple":
                body = _index(rest)
            else:
                body = _wheel(rest.partition("/")[0])
        except (FileNotFoundError, metadata.PackageNotFoundError):
            self.send_error(404)
            return
        self.send_response(200)
        self.send_header("Content-Type", media)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def do_HEAD(self) -> None:
        """Tells uv that there are no range requests here."""
        self.send_response(200)
        self.end_headers()

    def log_message(self, format: str, *args: object) -> None:
        pass


class _Server(ThreadingHTTPServer):
    # Both `npx` and `uvx` open dozens of connections at once.
    request_queue_size = 256


@contextmanager
def registry() -> Iterator[dict[str, str]]:
    """Yields the variables that make `npx` and `uvx` use this registry and no other."""
    with _Server(("127.0.0.1", 0), _Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        url = f"http://127.0.0.1:{server.server_port}"
        try:
            yield {
                "npm_config_registry": f"{url}/npm/",
                "npm_config_audit": "false",
                "npm_config_update_notifier": "false",
                "UV_DEFAULT_INDEX": f"{url}/simple/",
                "UV_PYTHON_DOWNLOADS": "never",
                "UV_HTTP_TIMEOUT": "180",
            }
        finally:
            server.shutdown()
