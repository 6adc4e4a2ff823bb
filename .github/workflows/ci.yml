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
      - uses: actions/upload-artifact@v5
        with:
          name: docs-site
          path: site
