"""Follows a page of the manual as a reader would, and checks what its commands print.

- In a `console` block, a line that starts with `$ ` is a command, and the lines below it are what
  it prints on stdout and stderr. `…` stands for any text within a line, and `~` for the user's
  folder. Runs of spaces count as one, since columns are as wide as their contents.
- A `yaml` block whose first line is `# config.yaml` becomes the user's config.
- `mcpool serve`, and a command that ends in `# leave it running`, go on in the background. The
  gateway listens on a free port, which then stands in for 7411.
- An `ID` in a command is the id that began the output of the command before it.
"""

import re
import subprocess
import time
from collections.abc import Mapping
from contextlib import ExitStack
from pathlib import Path

from .processes import PATIENCE

DEFAULT_ADDRESS = "127.0.0.1:7411"
#: Commands that only look, at something that another process may not have done yet.
REPEATABLE = re.compile(r"mcpool (status|audit.*|approvals)")


def fits(shown: str, printed: str) -> bool:
    """Whether `printed` is what a page shows as `shown`."""
    shown, printed = (re.sub(r" +", " ", text.strip()) for text in [shown, printed])
    return bool(re.fullmatch(".*".join(map(re.escape, shown.split("…"))), printed))


class Reader(ExitStack):
    """One user at a terminal. Leaving the context stops what runs in the background."""

    def __init__(self, env: Mapping[str, str]) -> None:
        super().__init__()
        self.env = env
        self.folder = Path(env["HOME"])
        self.address = DEFAULT_ADDRESS
        self.commands = 0
        self.last_output = ""

    def follow(self, page: str) -> None:
        for language, block in re.findall(r"^```(\w+)\n(.*?)^```", page, re.M | re.S):
            if language == "yaml" and block.startswith("# config.yaml\n"):
                config = self.folder / ".config/mcpool/config.yaml"
                config.parent.mkdir(parents=True, exist_ok=True)
                config.write_text(block)
            elif language == "console":
                for example in re.split(r"^\$ ", block, flags=re.M)[1:]:
                    command, shown = re.split(r"(?<!\\)\n", example, maxsplit=1)
                    self.check(command, shown)

    def check(self, command: str, shown: str) -> None:
        command = command.replace(DEFAULT_ADDRESS, self.address)
        command = re.sub(r"\bID\b", lambda _: self.last_output.split()[0], command)
        is_gateway = command.startswith("mcpool serve")
        if is_gateway:
            command = command.replace("mcpool serve", "mcpool serve --listen 127.0.0.1:0")
        in_background = is_gateway or command.endswith("# leave it running")
        log = self.folder / f"output-{self.commands}.log"
        self.commands += 1
        if in_background:
            process = self.start(f"exec {command}", log)
            self.callback(process.wait, PATIENCE)
            self.callback(process.terminate)
        deadline = time.monotonic() + PATIENCE
        while True:
            if not in_background:
                # The variables that one command exports are kept for the next.
                self.start(f"{command}\nexport -p >~/.exported", log).wait(PATIENCE)
            printed = log.read_text()
            if is_gateway and (found := re.search(r"listening on http://(\S+)\n", printed)):
                self.address = found[1]
            printed = printed.replace(str(self.folder), "~").replace(self.address, DEFAULT_ADDRESS)
            if in_background:
                printed = "".join(printed.splitlines(keepends=True)[: shown.count("\n")])
            if fits(shown, printed):
                self.last_output = printed
                return
            may_change = in_background or REPEATABLE.fullmatch(command)
            assert may_change and time.monotonic() < deadline, f"{command} prints:\n{printed}"
            time.sleep(0.1)

    def start(self, script: str, log: Path) -> subprocess.Popen[bytes]:
        with log.open("wb") as output:
            return subprocess.Popen(
                ["bash", "-c", f"[ -f ~/.exported ] && . ~/.exported\n{script}"],
                cwd=self.folder,
                env=self.env,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
            )
