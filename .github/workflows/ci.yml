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
  lint:
    runs-on: ubuntu-latest
    timeout-minutes: 10
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version-file: .python-version
      - run: make lint

  test:
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-latest, macos-latest]
        resolution: [highest]
        include:
          - { os: ubuntu-latest, resolution: lowest-direct }
    runs-on: ${{ matrix.os }}
    timeout-minutes: 20
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version-file: .python-version
      - uses: actions/setup-node@v6
        with:
          node-version: 26
      - if: runner.os == 'Linux'
        # Ubuntu forbids the user namespaces that bubblewrap needs.
        run: |
          sudo apt-get update -qq
          sudo apt-get install -qq -y ripgrep jq libseccomp2 bubblewrap zsh busybox
          sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0
      - if: runner.os == 'macOS'
        run: brew install ripgrep jq
      - run: pip install uv && uv venv --python "$(command -v python)"
      - name: A plain install runs the demo
        run: |
          uv pip install --resolution ${{ matrix.resolution }} .
          .venv/bin/mcp-shell demo
      - name: Install the test tools
        # They have no floors, so they come last.
        run: |
          uv pip install --resolution ${{ matrix.resolution }} --editable '.[dask,models]'
          uv pip install --editable '.[dev]'
      - name: Test the sandbox with Apple's bash and programs
        if: runner.os == 'macOS'
        run: .venv/bin/pytest -q tests/sandbox
      - name: Put GNU's first, as most tests expect their output
        if: runner.os == 'macOS'
        run: |
          brew install bash coreutils diffutils findutils gawk gnu-sed gnu-tar grep
          printf '%s\n' "$(brew --prefix)"/opt/*/libexec/gnubin >> "$GITHUB_PATH"
      - run: .venv/bin/pytest -q -n auto --dist loadgroup
