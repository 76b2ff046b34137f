# Builds the packages of a tag and keeps them with the run. It publishes nothing.
name: Release

on:
  push:
    tags: ["v*"]
  workflow_dispatch:

permissions:
  contents: read

jobs:
  packages:
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-24.04, macos-15]
    runs-on: ${{ matrix.os }}
    timeout-minutes: 180
    steps:
      - uses: actions/checkout@v4
      - run: rustup default 1.95
      - if: runner.os == 'Linux'
        run: sudo apt-get update && sudo apt-get install -y gcc-mingw-w64-x86-64
      - run: scripts/package
      - if: runner.os == 'Linux'
        run: scripts/release-check --built
      - uses: actions/upload-artifact@v4
        with:
          name: packages-${{ runner.os }}
          path: target/packages

  install:
    needs: packages
    strategy:
      fail-fast: false
      matrix:
        include:
          - { os: macos-15, built-on: macOS }
          - { os: windows-2025, built-on: Linux }
          - { os: ubuntu-24.04-arm, built-on: Linux }
    runs-on: ${{ matrix.os }}
    steps:
      - uses: actions/setup-python@v5
        with:
          python-version: "3.12"
      - uses: actions/download-artifact@v4
        with:
          name: packages-${{ matrix.built-on }}
      - run: python -m pip install --no-index --only-binary mcpool --find-links . mcpool
      - shell: python
        run: |
          import mcpool
          with mcpool.Pool({"mcp_servers": {"demo": {"command": "mcpool demo-server"}}}) as pool:
              assert pool.agent().call("demo__echo", {"text": "hello"}).text == "hello"
