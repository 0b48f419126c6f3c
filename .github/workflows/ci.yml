name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: true

jobs:
  linux:
    runs-on: ubuntu-24.04
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"
      # Ubuntu's chromium package is a snap, which cannot read the tests' folders.
      - run: sudo ln -sf "$(command -v google-chrome)" /usr/local/bin/chromium
      - run: .ci/run
      - run: .venv/bin/mypy --platform win32 && .venv/bin/mypy --platform darwin

  # What a user gets from pip alone, but for the driver that the manual names for Arm.
  pip:
    strategy:
      fail-fast: false
      matrix:
        os: [windows-2025, macos-15-intel, ubuntu-24.04-arm]
    runs-on: ${{ matrix.os }}
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with:
          python-version: "3.13"
      - if: runner.os == 'Linux'
        run: .ci/packages pocl-opencl-icd libportaudio2
      - run: python -m pip install .
      - run: gcnsynth doctor
      - run: gcnsynth render moonlight.mid -o moonlight.flac --duration 10
      - run: python -m pip install ".[test]"
      - run: python -m pytest -q -n 2 --dist loadfile --ignore tests/backends/gcn

  # Apple silicon has no OpenCL device for its CPU, and a runner none for its GPU.
  apple-silicon:
    runs-on: macos-15
    timeout-minutes: 45
    defaults:
      run:
        shell: bash -el {0}
    steps:
      - uses: actions/checkout@v5
      - uses: mamba-org/setup-micromamba@v2
        with:
          environment-name: gcnsynth
          create-args: --channel conda-forge python=3.13 pip pyopencl pocl
      - run: python -m pip install ".[test]"
      - run: gcnsynth doctor
      - run: python -m pytest -q -n 2 --dist loadfile --ignore tests/backends/gcn
