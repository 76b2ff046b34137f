"""Certificates as `openssl` makes them."""

import subprocess
from pathlib import Path


def self_signed(path: Path, *options: str) -> Path:
    """Writes a key and its certificate to one PEM file."""
    request = ["openssl", "req", "-x509", "-nodes", "-days", "1", "-newkey", "rsa:2048"]
    pem = subprocess.check_output([*request, "-keyout", "-", *options], stderr=subprocess.DEVNULL)
    path.write_bytes(pem)
    return path
