name: Test

on:
  push:
    branches: [main]
  pull_request:
  workflow_call:
  workflow_dispatch:

permissions:
  contents: read

concurrency:
  group: test-${{ github.ref }}
  cancel-in-progress: true

jobs:
  tests:
    name: Python ${{ matrix.python }} on ${{ matrix.os }}
    runs-on: ${{ matrix.os }}
    timeout-minutes: 60
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-latest, windows-latest, macos-latest]
        python: ["3.10", "3.15"]
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          persist-credentials: false

      # Poetry and real torch run on this Python, and so do the tests that install what has no wheel for the newest.
      - if: runner.os == 'Linux'
        uses: actions/setup-python@5fda3b95a4ea91299a34e894583c3862153e4b97 # v7.0.0
        with:
          python-version: "3.11"
      - name: Install Poetry and torch
        if: runner.os == 'Linux'
        env:
          TORCH_INDEX: https://download.pytorch.org/whl/cpu
        run: |
          .ci/install poetry torch
          echo "TORCHREADY_TEST_POETRY=$PWD/.tools/poetry/bin/poetry" >> "$GITHUB_ENV"
          echo "TORCHREADY_TEST_TORCH_VENV=$PWD/.tools/torch" >> "$GITHUB_ENV"

      - uses: actions/setup-python@5fda3b95a4ea91299a34e894583c3862153e4b97 # v7.0.0
        with:
          python-version: ${{ matrix.python }}
      - run: python tools/dev.py example
      - run: python tools/dev.py test

  lint:
    name: Lint and install the packages
    runs-on: ubuntu-latest
    timeout-minutes: 15
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          persist-credentials: false
          # pip clones this checkout.
          fetch-depth: 0
      - uses: actions/setup-python@5fda3b95a4ea91299a34e894583c3862153e4b97 # v7.0.0
        with:
          python-version: "3.11"
      - uses: mamba-org/setup-micromamba@d7c9bd84e824b79d2af72a2d4196c7f4300d3476 # v3.0.0
      - run: .ci/lint
      - run: .ci/packages

  extension:
    name: The extension in VS Code
    runs-on: ubuntu-latest
    timeout-minutes: 40
    # Debian has Chromium as a plain package. The capabilities let the tests make a network namespace.
    container:
      image: node:20-bookworm
      options: --init --cap-add SYS_ADMIN --cap-add NET_ADMIN
    steps:
      - run: apt-get update -qq && apt-get install -y -qq python3-venv
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          persist-credentials: false
      - uses: mamba-org/setup-micromamba@d7c9bd84e824b79d2af72a2d4196c7f4300d3476 # v3.0.0
      - run: .ci/extension
