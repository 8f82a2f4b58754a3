# Each target sets up what it needs, inside this directory and with no need of root.

PYTHON ?= $(shell for name in python3.15 python3; do \
	$$name -c 'import sys; sys.exit(sys.version_info < (3, 15))' 2>/dev/null && echo $$name && break; done)
BIN := $(CURDIR)/.venv/bin
BASELINE_COMMIT := 0248b40
BASELINE_PYTHON ?= .tools/baseline/bin/python
OFFLINE = unshare --net $$([ "$$(id -u)" = 0 ] || echo --map-root-user)
export PATH := $(PATH):$(CURDIR)/.tools/bin

.PHONY: demo test test-clients lint format docs bench bench-rules soak tools

demo: .venv/installed
	$(BIN)/mcp-shell demo

test: .venv/installed-dev tools
	$(BIN)/pytest -q -n auto --dist loadgroup $(ARGS)

# The agents call their vendors by default, so they run where there is only loopback.
test-clients: .venv/installed-dev .tools/clients/installed
	$(OFFLINE) sh -c \
		'PATH=$$PATH:/usr/sbin:/sbin ip link set lo up && exec "$$@"' sh \
		$(BIN)/pytest -q tests/clients_live $(ARGS)

lint: .venv/installed-dev
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/deptry mcp_shell

format: .venv/installed-dev
	$(BIN)/ruff check --fix
	$(BIN)/ruff format

docs: .venv/installed
	$(BIN)/mcp-shell rules --markdown > docs/rules.md
	$(BIN)/python -m mcp_shell.cli.reference > docs/commands.md

# A missed target fails the run, but only after every benchmark has printed its rows.
bench: .venv/installed-dev $(BASELINE_PYTHON)
	@status=0; run() { "$$@" || status=1; }; \
	run $(BIN)/python -m benchmarks.speed $(ARGS); \
	run $(BIN)/python -m benchmarks.score; \
	run $(BIN)/python -m benchmarks.baseline $(BASELINE_PYTHON) $(if $(CALLS_LOG),--calls-log $(CALLS_LOG)); \
	$(if $(SESSIONS),run $(OFFLINE) $(BIN)/python -m benchmarks.traffic $(SESSIONS) $(CHECKOUTS) --part aside;) \
	exit $$status

bench-rules: .venv/installed-dev tools
	$(BIN)/python -m benchmarks.rules $(ARGS)

soak: .venv/installed-dev
	$(BIN)/python -m benchmarks.soak

tools:
	@.ci/tools rg:ripgrep jq:jq

.tools/clients/installed: tests/clients_live/setup tests/clients_live/package.json | .venv/bin/pip
	tests/clients_live/setup $(BIN)/python
	@touch $@

.tools/baseline/bin/python: | .venv/bin/pip
	$(BIN)/python -m venv .tools/baseline
	git archive --prefix=source/ --output=.tools/baseline/source.tar $(BASELINE_COMMIT) \
		&& .tools/baseline/bin/pip install --quiet .tools/baseline/source.tar \
		|| { rm -r .tools/baseline; exit 1; }

.venv/bin/pip:
	@test -n "$(PYTHON)" || { printf '%s\n' "mcp-shell needs Python 3.15. Install it with one of:" \
		"  uv python install 3.15" "  pyenv install 3.15" "  brew install python@3.15" \
		"Then run make again, or: make PYTHON=/path/to/python3.15" >&2; exit 2; }
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml | .venv/bin/pip
	$(BIN)/pip install --quiet --editable '.[models]'
	@touch $@

.venv/installed-dev: pyproject.toml | .venv/bin/pip
	$(BIN)/pip install --quiet --editable '.[dev]'
	@touch $@ .venv/installed
