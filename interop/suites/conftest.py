from collections.abc import Iterator
from pathlib import Path

import pytest

from harness.desktop import Desktop, new_desktop


@pytest.fixture
def desktop(tmp_path: Path) -> Iterator[Desktop]:
    with new_desktop(tmp_path) as made:
        yield made
