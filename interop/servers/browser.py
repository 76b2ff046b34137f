#!/usr/bin/env python3
"""Stands in for a person's browser: it opens the URL that it is given, and follows redirects."""

import sys
from contextlib import suppress
from urllib.request import ProxyHandler, build_opener

with suppress(OSError):
    build_opener(ProxyHandler({})).open(sys.argv[1], timeout=60)
