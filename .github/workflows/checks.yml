name: Tests and builds

on:
  push:
    branches: [main]
    tags: ["v*"]
  pull_request:
  workflow_dispatch:

permissions:
  contents: read

jobs:
  test:
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-24.04, windows-2025]
    runs-on: ${{ matrix.os }}
    timeout-minutes: 30
    env:
      PYTHONUTF8: "1"
    steps:
      - name: Keep the test files' line endings
        run: git config --global core.autocrlf false
      - uses: actions/checkout@v7
      - uses: actions/setup-python@v7
        with:
          python-version-file: .python-version
          cache: pip
      - name: Check style, types and layers, and test, on Linux
        if: runner.os == 'Linux'
        run: .ci/run --no-build
      - name: Test on Windows
        if: runner.os == 'Windows'
        run: python run.py test

  build:
    strategy:
      fail-fast: false
      matrix:
        include:
          - os: ubuntu-24.04
            container: debian:12 # the xcb helpers of a newer system need more than glibc 2.34
          - os: windows-2025
    runs-on: ${{ matrix.os }}
    container: ${{ matrix.container }}
    timeout-minutes: 30
    steps:
      - name: Let the container make downloads
        if: runner.os == 'Linux'
        run: apt-get update -qq && apt-get install -qq -y ca-certificates git
      - uses: actions/checkout@v7
      - uses: mamba-org/setup-micromamba@v3
        with:
          init-shell: none
      - name: Build and smoke-test for Linux
        if: runner.os == 'Linux'
        run: packaging/linux.sh
      - name: Install NSIS
        if: runner.os == 'Windows'
        run: choco install nsis --yes --no-progress
      - name: Build and smoke-test for Windows
        if: runner.os == 'Windows'
        shell: cmd
        run: packaging\windows.cmd
      - uses: actions/upload-artifact@v7
        with:
          name: trauma-survival-${{ runner.os }}
          path: dist/
          compression-level: 0
