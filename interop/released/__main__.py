"""Records the binary in MCPOOL_BIN as a release. `scripts/interop --record` runs this."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

from harness.postgres import postgres
from released import RELEASES, stores
from released.surface import surface

version = subprocess.check_output([os.environ["MCPOOL_BIN"], "--version"], text=True).split()[1]
release = RELEASES / version
if (release / "surface.txt").exists():
    sys.exit(f"{version} is recorded already, and a record never changes.")
release.mkdir(exist_ok=True)
with postgres() as server, tempfile.TemporaryDirectory() as folder:
    stores.record(release, Path(folder) / "stores", server)
    facts = surface(Path(folder) / "surface", server)
(release / "surface.txt").write_text("".join(f"{fact}\n" for fact in sorted(facts)))
print(f"Recorded {release}.")
