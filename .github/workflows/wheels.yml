# Builds polykern with cibuildwheel, then polykern-kernels with one job per target. No job of the
# build has a GPU.
name: Wheels

on:
  push:
    branches: [main]
    tags: ["v*"]
  pull_request:
  workflow_dispatch:

permissions:
  contents: read

jobs:
  polykern:
    runs-on: ${{ matrix.runner }}
    strategy:
      matrix:
        runner: [ubuntu-24.04, ubuntu-24.04-arm]
    steps:
      - &checkout
        uses: actions/checkout@v6
        with:
          persist-credentials: false
      - &python
        uses: actions/setup-python@v6
        with:
          python-version-file: .python-version
      - run: pipx run --spec "cibuildwheel>=4.4,<5" cibuildwheel
      - uses: actions/upload-artifact@v7
        with:
          name: polykern-${{ matrix.runner }}
          path: wheelhouse

  plan:
    needs: polykern
    runs-on: ubuntu-24.04
    outputs:
      matrix: ${{ steps.matrix.outputs.matrix }}
    steps:
      - *checkout
      - *python
      - &polykern
        uses: actions/download-artifact@v8
        with:
          pattern: polykern-*
          merge-multiple: true
          path: dist
      - &install
        name: Install polykern
        run: pip install "$(echo dist/polykern-*-abi3-*"$(uname -m)".whl)[build]" numpy
      - id: matrix
        run: |
          matrix=$(polykern matrix kernels --machines x86_64 aarch64 --json)
          echo "matrix=$matrix" >> "$GITHUB_OUTPUT"

  kernels:
    name: ${{ matrix.id }}
    needs: plan
    runs-on: ubuntu-24.04
    strategy:
      fail-fast: false
      matrix: ${{ fromJSON(needs.plan.outputs.matrix) }}
    env:
      CCACHE_COMPILERCHECK: content
      CMAKE_CXX_COMPILER_LAUNCHER: ccache
      CMAKE_CUDA_COMPILER_LAUNCHER: ccache
      CMAKE_HIP_COMPILER_LAUNCHER: ccache
    steps:
      - *checkout
      - *python
      - *polykern
      - *install
      - run: sudo apt-get update && sudo apt-get install -y ccache
      - uses: actions/cache@v5
        with:
          path: ~/.cache/ccache
          key: ccache-${{ matrix.id }}-${{ github.sha }}
          restore-keys: ccache-${{ matrix.id }}-
      - run: polykern toolchain install ${{ matrix.toolchain }}
      - run: polykern wheel kernels --part --targets ${{ matrix.target }} --machine ${{ matrix.machine }}
      - uses: actions/upload-artifact@v7
        with:
          name: part-${{ matrix.id }}
          path: kernels/wheelhouse

  gather:
    needs: kernels
    runs-on: ubuntu-24.04
    steps:
      - *checkout
      - *python
      - *polykern
      - *install
      - uses: actions/download-artifact@v8
        with:
          pattern: part-*
          path: kernels/wheelhouse
      - run: polykern wheel kernels --from kernels/wheelhouse -o dist
      - run: polykern audit dist
      - run: python -m build --sdist -o dist .
      - run: python -m build --sdist --no-isolation -o dist kernels
      - uses: actions/upload-artifact@v7
        with:
          name: dist
          path: dist

  test:
    needs: gather
    runs-on: ${{ matrix.runner }}
    strategy:
      matrix:
        runner: [ubuntu-24.04, ubuntu-24.04-arm]
    steps:
      - *checkout
      - *python
      - &dist
        uses: actions/download-artifact@v8
        with:
          name: dist
          path: dist
      - *install
      - &kernels
        run: "pip install --no-index --find-links dist --only-binary=:all: polykern-kernels"
      - run: python ci/check_kernels.py

  # To turn this on, set the repository variable GPU_RUNNERS to labels, such as ["h100", "mi300x"].
  # Pull requests never reach those machines.
  gpu:
    if: vars.GPU_RUNNERS != '' && github.event_name != 'pull_request'
    needs: gather
    runs-on: ${{ matrix.runner }}
    strategy:
      matrix:
        runner: ${{ fromJSON(vars.GPU_RUNNERS || '["none"]') }}
    steps:
      - *checkout
      - *python
      - name: Use an environment of this run's own
        run: |
          python -m venv "$RUNNER_TEMP/venv"
          echo "$RUNNER_TEMP/venv/bin" >> "$GITHUB_PATH"
      - *dist
      - *install
      - *kernels
      - run: python ci/check_kernels.py --gpu

  # Each wheel's name is a project on PyPI. Add this workflow as a trusted publisher of each.
  publish:
    if: ${{ startsWith(github.ref, 'refs/tags/v') && !cancelled() && needs.test.result == 'success' && needs.gpu.result != 'failure' }}
    needs: [test, gpu]
    runs-on: ubuntu-24.04
    environment: pypi
    permissions:
      id-token: write
    steps:
      - *dist
      - uses: pypa/gh-action-pypi-publish@release/v1
