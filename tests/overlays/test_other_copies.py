"""Which copy of a project's code is loaded, and the warning if it is not the one at hand."""

import sys

import pytest
from hypothesis import given, strategies as st

from mcp_shell.guard.execution.other_copies import OtherCopyRecorder
from tests.support import requires_programs

PYTHON_PROJECT = f"""
mkdir -p src/shop; echo 'RATE = 5' > src/shop/__init__.py
{sys.executable} -m venv --without-pip .venv
echo "$PWD/src" > $(echo .venv/lib/python3*/site-packages)/shop.pth
printf '#!%s\\nimport shop; print(shop.RATE)' "$PWD/.venv/bin/python" > .venv/bin/rate
chmod +x .venv/bin/rate
"""
NODE_PROJECT = """
mkdir -p packages/core node_modules/@shop node_modules/two
echo 'exports.rate = 5' > packages/core/index.js; ln -s ../../packages/core node_modules/@shop/core
echo 'exports.two = 2' > node_modules/two/index.js
echo 'import { rate } from "@shop/core"; import "two"; console.log(rate)' > main.mjs
"""


def summarize_call(call):
    return call.stdout.text, [finding.rule for finding in call.findings]


def test_an_editable_install_resolves_to_the_overlay(user, open_guard):
    user.run_bash(PYTHON_PROJECT)
    guard = open_guard()
    call = guard.call("rate; sed -i s/5/7/ src/shop/__init__.py; rate", overlay="a")
    assert summarize_call(call) == ("5\n7\n", [])


@pytest.mark.parametrize("open_guard", ["copied"], indirect=True)
def test_a_copy_that_imports_the_original_is_reported_only_if_it_differs(user, open_guard):
    user.run_bash(PYTHON_PROJECT)
    guard = open_guard()
    assert summarize_call(guard.call('cp -r src "$TMPDIR"; cd "$TMPDIR" && rate')) == ("5\n", [])
    guard.call('sed -i s/5/7/ "$TMPDIR/src/shop/__init__.py"')
    assert summarize_call(guard.call("rate", cwd="$TMPDIR")) == ("5\n", ["other-copy-loaded"])
    assert summarize_call(guard.call("PYTHONPATH=src rate", cwd="$TMPDIR")) == ("7\n", [])
    assert summarize_call(guard.call('rate > "$TMPDIR/out"; cat "$TMPDIR/out"')) == ("5\n", [])


@requires_programs("node")
def test_a_workspace_package_resolves_to_the_overlay(user, open_guard):
    user.run_bash(NODE_PROJECT)
    call = open_guard().call("sed -i s/5/7/ packages/core/index.js; node main.mjs", overlay="a")
    assert summarize_call(call) == ("7\n", [])


@requires_programs("node")
@pytest.mark.parametrize("open_guard", ["mounted"], indirect=True)
def test_a_work_tree_that_loads_the_main_checkout_is_reported(user, open_guard):
    user.run_bash(
        f"""{NODE_PROJECT} git init -q; printf 'node_modules\\ntask' > .gitignore
        git add .; git commit -qm one; git worktree add -q task"""
    )
    guard = open_guard()
    assert summarize_call(guard.call("node main.mjs", cwd="task")) == ("5\n", [])
    user.run_bash("echo 'exports.rate = 7' > task/packages/core/index.js")
    assert summarize_call(guard.call("cd task && node main.mjs")) == ("5\n", ["other-copy-loaded"])
    assert summarize_call(guard.call("node main.mjs")) == ("5\n", [])


@pytest.mark.parametrize("directory", ['"$TMPDIR"/copy', "/tmp/copy"])
@pytest.mark.parametrize("open_guard", ["mounted"], indirect=True)
def test_a_copy_is_reported_for_a_runner_with_its_own_loader(user, open_guard, directory):
    user.run_bash(
        f"""{NODE_PROJECT} mkdir node_modules/.bin; echo '#!/bin/sh' > node_modules/.bin/jest
        chmod +x node_modules/.bin/jest; echo 'require("./index.js")' > packages/core/a.test.js"""
    )
    guard = open_guard()

    def list_rules(command):
        return summarize_call(guard.call(f"cd {directory} && {command}"))[1]

    guard.call(f"mkdir {directory} && cp -r packages main.mjs {directory}")
    assert list_rules(f"ln -s {user.root}/node_modules . && jest") == []
    assert list_rules("sed -i s/5/7/ packages/core/index.js && jest") == ["other-checkout"]
    assert list_rules("jest packages/core") == []
    assert list_rules("echo moduleNameMapper > jest.config.js && jest") == []


@given(st.lists(st.integers(0, 24)))
def test_reports_are_removed_from_a_trace_however_it_is_split(offsets):
    data, trace = b"one\0/a\x1f/b\0two\0/c\x1f/d\0end", bytearray()
    recorder, offsets = OtherCopyRecorder(trace.extend), sorted(offsets)
    for start, end in zip([0, *offsets], [*offsets, None], strict=True):
        recorder.append_chunk(data[start:end])
    assert (trace, recorder.get_other_copy()) == (b"onetwoend", ("/a", "/b"))
