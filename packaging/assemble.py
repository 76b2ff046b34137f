"""Puts built binaries into archives and npm packages. `scripts/package` runs it.

Usage: assemble.py OUTPUT-FOLDER COMMAND-THAT-RUNS-HERE TARGET=BINARY…
"""

import hashlib
import json
import shutil
import subprocess
import sys
import tarfile
import tempfile
from pathlib import Path

CHECKOUT = Path(__file__).parent.parent
LICENCES = ["LICENSE-APACHE", "LICENSE-MIT"]
COMPLETIONS = {
    "bash": "mcpool.bash",
    "zsh": "_mcpool",
    "fish": "mcpool.fish",
    "powershell": "mcpool.ps1",
}
# npm's names for the system, the processor and, on Linux, the C library.
PLATFORMS = [
    ("linux", "x64", "glibc"), ("linux", "arm64", "glibc"), ("linux", "x64", "musl"),
    ("linux", "arm64", "musl"), ("darwin", "x64", ""), ("darwin", "arm64", ""),
    ("win32", "x64", ""),
]  # fmt: skip


def npm_platform(target: str) -> tuple[str, str, str]:
    system = "linux" if "linux" in target else "darwin" if "darwin" in target else "win32"
    library = "" if system != "linux" else "musl" if "musl" in target else "glibc"
    return system, "arm64" if target.startswith("aarch64") else "x64", library


def npm_name(system: str, processor: str, library: str) -> str:
    return f"mcpool-{system}-{processor}" + ("-musl" if library == "musl" else "")


def dependency_notices() -> str:
    """The licence files of every crate that a binary may contain."""
    listing = ["cargo", "metadata", "--locked", "--format-version=1", "--all-features"]
    crates = json.loads(subprocess.check_output(listing, cwd=CHECKOUT))["packages"]
    users: dict[str, list[str]] = {}
    for crate in (it for it in crates if it["source"]):
        folder = Path(crate["manifest_path"]).parent
        files = [
            it
            for it in sorted(folder.iterdir())
            if it.name.upper().startswith(("LICEN", "COPYING", "NOTICE"))
        ]
        texts = [it.read_text("utf-8", "replace") for it in files if it.is_file()]
        for text in texts or [f"Licensed under {crate['license']}."]:
            users.setdefault(text.strip(), []).append(f"{crate['name']} {crate['version']}")
    return "".join(f"==== {', '.join(names)}\n\n{text}\n\n" for text, names in users.items())


def write_documents(folder: Path, command: str) -> None:
    for name in [*LICENCES, "README.md"]:
        shutil.copy(CHECKOUT / name, folder)
    (folder / "LICENSE-DEPENDENCIES").write_text(dependency_notices(), "utf-8")
    (folder / "mcpool.1").write_bytes(subprocess.check_output([command, "manual-page"]))
    (folder / "completions").mkdir()
    for shell, name in COMPLETIONS.items():
        script = subprocess.check_output([command, "completions", shell])
        (folder / "completions" / name).write_bytes(script)


def write_archive(output: Path, name: str, documents: Path, binary: Path) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        shutil.copy(binary, shutil.copytree(documents, Path(scratch, name)))
        kind = "zip" if binary.suffix == ".exe" else "gztar"
        shutil.make_archive(str(output / name), kind, scratch, name)


def write_npm(output: Path, documents: Path, manifest: dict[str, object], program: Path) -> None:
    def as_program(member: tarfile.TarInfo) -> tarfile.TarInfo:
        member.mode = 0o755
        return member

    manifest = {
        "description": "Many MCP servers, kept healthy, behind one endpoint",
        "license": "MIT OR Apache-2.0",
        **manifest,
    }
    with (
        tempfile.TemporaryDirectory() as scratch,
        tarfile.open(output / f"{manifest['name']}-{manifest['version']}.tgz", "w:gz") as package,
    ):
        Path(scratch, "package.json").write_text(json.dumps(manifest, indent=2))
        for file in [
            Path(scratch, "package.json"),
            documents / "README.md",
            *documents.glob("LICENSE-*"),
        ]:
            package.add(file, f"package/{file.name}")
        package.add(program, f"package/{program.name}", filter=as_program)


def write_checksums(output: Path) -> None:
    files = sorted(it for it in output.iterdir() if it.is_file() and it.name != "SHA256SUMS")
    lines = [f"{hashlib.sha256(it.read_bytes()).hexdigest()}  {it.name}\n" for it in files]
    (output / "SHA256SUMS").write_bytes("".join(lines).encode())


def main() -> None:
    output, command = Path(sys.argv[1]), sys.argv[2]
    version = subprocess.check_output([command, "--version"], text=True).split()[-1]
    with tempfile.TemporaryDirectory() as scratch:
        documents = Path(scratch)
        write_documents(documents, command)
        for target, _, binary in (it.partition("=") for it in sys.argv[3:]):
            write_archive(output, f"mcpool-{version}-{target}", documents, Path(binary))
            system, processor, library = npm_platform(target)
            own: dict[str, object] = {
                "name": npm_name(system, processor, library),
                "version": version,
            }
            own |= {"os": [system], "cpu": [processor]} | ({"libc": [library]} if library else {})
            write_npm(output, documents, own, Path(binary))
        launcher: dict[str, object] = {
            "name": "mcpool",
            "version": version,
            "bin": {"mcpool": "mcpool.js"},
            "engines": {"node": ">=18"},
            "optionalDependencies": {npm_name(*platform): version for platform in PLATFORMS},
        }
        write_npm(output, documents, launcher, CHECKOUT / "packaging/npm/mcpool.js")
    write_checksums(output)


if __name__ == "__main__":
    main()
