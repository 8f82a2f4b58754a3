"""Differential tests of the probes' models of sort, uniq, comm and jq against the real programs."""

import json
import subprocess

import pytest
from hypothesis import given, settings, strategies as st

from mcp_shell.command.languages.jq import JqEvaluator
from mcp_shell.lint.probes import ordering
from mcp_shell.lint.probes.ordering import FieldKey, UniqKey
from mcp_shell.lint.probes.similar_paths import find_similar_path
from mcp_shell.lint.workspace_reader import WorkspaceReader
from mcp_shell.workspace.roots import Workspace
from tests.support import build_test_environment, requires_programs

WORDS = st.lists(st.sampled_from(["a", "b", "B", "ab", "a b"]), max_size=8)
DOCUMENT = {"a": {"b": 1}, "rows": [{"id": 1}, {"id": 2, "tag": "x"}]}


def run_program(*argv, lines=(), home="/"):
    text = "".join(f"{line}\n" for line in lines)
    env = build_test_environment(home, LC_ALL="C")
    process = subprocess.run(argv, input=text, env=env, capture_output=True, text=True)
    return process.stdout.splitlines()


@settings(max_examples=40)
@given(st.lists(st.integers(0, 200), min_size=1, max_size=6), st.sampled_from(["{}", "x,{}"]))
def test_order_violation_is_found_iff_text_and_numeric_sort_differ(numbers, template):
    lines = [template.format(number) for number in numbers]
    key, options = (FieldKey(",", 2), ["-t,", "-k2"]) if "," in template else (FieldKey(), [])
    orders_differ = run_program("sort", *options, lines=lines) != run_program(
        "sort", "-n", *options, lines=lines
    )
    assert (ordering.find_misordered_pair(lines, key) is not None) == orders_differ


@settings(max_examples=40)
@given(WORDS)
def test_nonadjacent_duplicate_is_found_iff_uniq_keeps_duplicate(lines):
    keeps_duplicate = len(run_program("uniq", lines=lines)) > len(set(lines))
    assert (ordering.find_recurring_line(lines, UniqKey()) is not None) == keeps_duplicate


@settings(max_examples=40)
@given(WORDS, WORDS)
def test_missed_pair_count_matches_comm(tmp_path_factory, left, right):
    root = tmp_path_factory.mktemp("comm")
    for name, lines in (("left", left), ("right", right)):
        (root / name).write_text("".join(f"{line}\n" for line in lines))
    missed = set(left) & set(right) - set(run_program("comm", "-12", root / "left", root / "right"))
    streams = [{"paths": [name], "likeness": "same"} for name in ("left", "right")]
    result = ordering.find_unmatched_lines(
        WorkspaceReader(Workspace([root]), str(root)), streams, [FieldKey(), FieldKey()], 0
    )
    assert (result["count"] if result else 0) == len(missed)


@pytest.mark.parametrize(
    ("program", "missing"),
    [
        (".a.b", []),
        (".a.c", ["c"]),
        ('.["b"]', ["b"]),
        (".nope.deeper", ["nope"]),
        (".rows[].tag", []),
        (".rows | map(.name)", ["name"]),
        ('.rows[] | "\\(.id) \\(.ID)"', ["ID"]),
        (".rows[] | {key: .id} | .key", []),
        (".rows[] | .a as $x | .id", ["a"]),
        (".a.c = 1 | .a.c", []),
        (".a + {c: 1} | .c", []),
        ("def f: .nope; f", []),
    ],
)
def test_key_is_missing_only_if_no_input_object_has_it(program, missing):
    assert [
        missing_key.key for missing_key in JqEvaluator(program, [DOCUMENT], {}).missing_keys
    ] == missing


@requires_programs("jq")
@pytest.mark.parametrize(
    "program", [".a.b", ".rows[].id", ".rows | map(.id)", ".a | to_entries[]", ".a, .rows[]"]
)
def test_evaluator_matches_jq_for_filters_without_select(program):
    jq_output = run_program("jq", "-c", program, lines=[json.dumps(DOCUMENT)])
    assert JqEvaluator(program, [DOCUMENT], {}).results == list(map(json.loads, jq_output))


JQ_TOKENS = (
    '. .a .rows [ ] ( ) { } | , : ; ? // == - 1 "a" " \\( $x as if then end select map any sort_by'
)


@given(st.lists(st.sampled_from(JQ_TOKENS.split()), max_size=12))
def test_evaluator_never_raises_or_mutates_documents(tokens):
    documents = json.loads(json.dumps([DOCUMENT]))
    JqEvaluator(" ".join(tokens), documents, {})
    assert documents == [DOCUMENT]


@pytest.mark.parametrize(
    ("path", "expected"),
    [
        ("SRC/App.py", "src/app.py"),
        ("src/app.js", "src/app.py"),
        ("src/deep.py", "src/pkg/deep.py"),
        ("src/api.py", None),
        ("src/app.py", None),
    ],
)
def test_similar_path_is_found_for_missing_path(workspace, path, expected):
    assert (
        find_similar_path(WorkspaceReader(Workspace([workspace]), str(workspace)), path) == expected
    )


@pytest.mark.parametrize("path", ["../outside/note.txt", "link/note.txt", "links", ".envs"])
def test_similar_path_is_never_outside_roots_or_hidden(tmp_path, path):
    root, outside = tmp_path / "root", tmp_path / "outside"
    root.mkdir()
    outside.mkdir()
    (outside / "notes.txt").touch()
    (root / ".env").touch()
    (root / "link").symlink_to(outside)
    assert (
        find_similar_path(WorkspaceReader(Workspace([root], hidden=[".env"]), str(root)), path)
        is None
    )


def test_batch_path_validation_matches_individual_validation(tmp_path):
    for name in ("a.py", ".env", "sub/b.py", "sub/key.pem", "secrets/token", "secrets/c.py"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text("x")
    (tmp_path / "link.py").symlink_to(".env")
    workspace = Workspace([tmp_path], hidden=[".env", "*.pem", "secrets/"])
    for start_directory in ("", ".", "./sub/", str(tmp_path)):
        individual_reader, batch_reader = (
            WorkspaceReader(workspace, str(tmp_path)) for _ in range(2)
        )
        paths = batch_reader.collect_paths(batch_reader.walk_directory(start_directory))
        assert None in map(individual_reader.get_file_type, paths)
        for method in (WorkspaceReader.get_file_type, WorkspaceReader.resolve_path):
            assert [method(batch_reader, path) for path in paths] == [
                method(individual_reader, path) for path in paths
            ]
