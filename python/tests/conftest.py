import pytest

from shop import Shop


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    """No test touches the real home."""
    monkeypatch.setenv("MCPOOL_HOME", str(tmp_path / "mcpool"))
    return tmp_path / "mcpool"


@pytest.fixture
def shop(tmp_path):
    return Shop(tmp_path / "ledger.jsonl")
