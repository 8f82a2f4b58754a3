import fnmatch

import pytest
from hypothesis import given, strategies as st

from mcp_shell.core.errors import InputError
from mcp_shell.secrets.patterns import PathPatternSet
from mcp_shell.workspace.roots import Workspace
from tests.sandbox import helpers
from tests.support import requires_programs


@pytest.mark.parametrize(
    ("pattern", "matching", "non_matching"),
    [
        (".env", ".env a/.env .ENV .env/inside", ".envrc a.env"),
        ("*.pem", "a.pem a/b/.pem", "a.pem.txt pem"),
        ("id_[rd]sa*", "id_rsa id_dsa.old", "id_esa"),
        ("[!a]?", "bc x/bc", "ab b"),
        (
            ".aws/credentials",
            ".aws/credentials a/.aws/credentials",
            "credentials x.aws/credentials",
        ),
        ("/deploy/keys", "deploy/keys deploy/keys/a", "a/deploy/keys"),
        ("./top", "top", "a/top"),
        ("secrets/", "secrets/a a/secrets/b/c", "secrets"),
        ("secrets/**", "secrets/a", "secrets"),
        ("conf/**/*.key", "conf/a.key conf/a/b/c.key", "a.key"),
        ("**/token", "token a/b/token", "tokens"),
        ("a[b(+", "a[b(+", "ab"),
        ("keys/*", "keys/a a/keys/b/c", "keys monkeys/a"),
        ("conf/**.key", "conf/a.key conf/a/b.key", "a.key"),
        ("/a**/*", "a ab a/b ab/c", "b b/a"),
        ("!a", "!a", "a b"),
        ("#a#", "#a#", "a"),
        (r"a\*", r"a\b", "a*"),
        ("a[!x]b", "acb", "a/b axb"),
        ("[z-a]", "z", "a m"),
    ],
)
def test_pattern_matches_expected_paths(pattern, matching, non_matching):
    paths = f"{matching} {non_matching}".split()
    assert list(filter(PathPatternSet([pattern]).matches_path, paths)) == matching.split()


def test_newline_in_name_is_matched_literally():
    assert list(filter(PathPatternSet([".env"]).matches_path, ["a\nb/.env", ".env\n"])) == [
        "a\nb/.env"
    ]


names = st.text("abA.", min_size=1, max_size=3)
globs = st.lists(st.sampled_from([*"ab.*?/[]!-^\\", "**", "[ab]", "[!a]"]), max_size=6).map("".join)


@given(st.lists(globs, max_size=3), st.lists(names, max_size=2), names)
def test_scan_prefilter_has_no_false_negatives(globs, directories, name):
    patterns, directory = PathPatternSet(globs), "/".join(directories)
    if patterns.matches_path("/".join([*directories, name])):
        inherited = directory and patterns.matches_path(directory, is_directory=True)
        assert inherited or patterns.find_candidates(directory, [name]) == {name}
        assert patterns.may_match("/".join(["/srv", *directories, "other", name]))


@given(st.lists(st.sampled_from([*"ab*?", "[ab]", "[!a]"]), min_size=1).map("".join), names)
def test_simple_pattern_agrees_with_fnmatch(glob, name):
    assert PathPatternSet([glob]).matches_path(name) == fnmatch.fnmatchcase(name.lower(), glob)


@pytest.mark.parametrize(
    ("path", "expected"),
    [
        ("a.txt", True),
        ("not-there", True),
        ("nul\0byte", True),
        (".env.example", True),
        (".env.sample-link", True),
        (".env", False),
        ("to-env", False),
        (".env.local", False),
        ("traces/new.jsonl", False),
        ("out/x", False),
        ("../root-twin", False),
    ],
)
def test_only_visible_paths_in_roots_are_readable(tmp_path, path, expected):
    root = helpers.write_files(
        tmp_path / "root", dict.fromkeys(["a.txt", ".env", ".env.example", "b"], "")
    )
    links = {"to-env": ".env", ".env.local": "b", ".env.sample-link": ".env.example", "out": ".."}
    for name, target in links.items():
        (root / name).symlink_to(target)
    workspace = Workspace([root], helpers.HIDDEN, helpers.VISIBLE, [root / "traces"])
    assert workspace.is_readable(f"{root}/{path}") == expected


def test_system_paths_are_recognized(tmp_path):
    paths = ["/dev/null", "/dev/fd/63", "/usr/share/x", "/etc/shadow", "/usr/lib/../../etc", "/tmp"]
    assert list(filter(Workspace([tmp_path]).is_system_path, paths)) == paths[:3]


@requires_programs("git")
def test_tracked_files_are_found_among_similar_names(tmp_path):
    tracked = ["a.pem", "a.pem.pem", "a-b/c.pem", "a/b.pem", "z.pem", "é.pem"]
    untracked = ["0.pem", "a/a.pem", "b.pem", "zz.pem", "ü.pem"]
    root = helpers.create_repository(tmp_path / "repo", {f"tests/{name}": "" for name in tracked})
    workspace = Workspace([root], helpers.HIDDEN)
    assert [
        name for name in tracked + untracked if workspace.is_hidden(f"{root}/tests/{name}")
    ] == untracked


def test_invalid_root_error_includes_path(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(InputError, match="nosuch: this root does not exist"):
        Workspace([tmp_path / "nosuch"])
    with pytest.raises(InputError, match="file: this root is not a directory"):
        Workspace([tmp_path / "file"])
    with pytest.raises(InputError, match="cannot be the trace directory"):
        Workspace([tmp_path], private=[tmp_path])
