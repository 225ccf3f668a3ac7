name: Tests

on:
  push:
    branches: [main]
  pull_request:
  workflow_dispatch:

permissions:
  contents: read

jobs:
  tests:
    runs-on: ubuntu-24.04
    strategy:
      fail-fast: false
      matrix:
        python: ["3.10", "3.15"]
    steps:
      - &checkout
        uses: actions/checkout@v6
        with:
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: ${{ matrix.python }}
          cache: pip
      - run: .ci/run

  aarch64:
    name: aarch64 under qemu-user
    runs-on: ubuntu-24.04
    steps:
      - *checkout
      - &python
        uses: actions/setup-python@v6
        with:
          python-version-file: .python-version
      - run: sudo apt-get update && sudo apt-get install -y qemu-user
      - run: python -m pip install --upgrade pip && pip install ".[build]" --group dev
      - run: python ci/aarch64.py

  # To turn this on, set the repository variable GPU_RUNNERS to labels, such as ["h100", "mi300x"].
  # Pull requests never reach those machines.
  gpu:
    if: vars.GPU_RUNNERS != '' && github.event_name != 'pull_request'
    runs-on: ${{ matrix.runner }}
    strategy:
      fail-fast: false
      matrix:
        runner: ${{ fromJSON(vars.GPU_RUNNERS || '["none"]') }}
    steps:
      - *checkout
      - *python
      - run: make test
