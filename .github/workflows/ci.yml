name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  checks:
    runs-on: ubuntu-latest
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          # The last is `python3`. The accelerators' compilers need the first.
          python-version: |
            3.13
            3.11
          cache: pip
          cache-dependency-path: .ci/constraints.txt
      - run: .ci/run
      - run: scripts/check-package beside-jax
      - uses: actions/upload-artifact@v5
        with:
          name: docs-site
          path: site

  stacks:
    runs-on: ubuntu-latest
    timeout-minutes: 45
    strategy:
      fail-fast: false
      matrix:
        stack: [oldest, colab, newest]
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: |
            3.13
            3.11
      - run: scripts/test-stacks ${{ matrix.stack }}

  systems:
    runs-on: ${{ matrix.system }}
    timeout-minutes: 45
    strategy:
      fail-fast: false
      matrix:
        system: [macos-latest, windows-latest]
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: "3.13"
      - if: runner.os == 'macOS'
        run: brew install libomp
      - run: python scripts/install.py test --constraint=.ci/constraints.txt
      - run: python -m pytest -q -n 2 --dist loadfile -m "not slow"
