import base64
import hashlib
import os
import sys

import pytest

from mcp_shell.workspace import package_caches
from mcp_shell.workspace.programs import find_program, find_unresolved_shim
from mcp_shell.workspace.toolchains import Toolchains


@pytest.fixture
def create_files(tmp_path, monkeypatch):
    """A function that creates executable files in `tmp_path`, the parent of `home` and `app`."""
    for name in set(os.environ) - {"PYTEST_CURRENT_TEST"}:
        monkeypatch.delenv(name)
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    (tmp_path / "app").mkdir()

    def write_executables(*programs, texts=None):
        for name, text in (dict.fromkeys(programs, "") | (texts or {})).items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(text)
            (tmp_path / name).chmod(0o755)

    return write_executables


def build_venv_files(prefix, home=""):
    return {f"{prefix}/pyvenv.cfg": f"home = {home}", f"{prefix}/lib/python3/site-packages/a": ""}


@pytest.mark.parametrize(
    ("shims", "version_files", "expected_prefix"),
    [
        (".nodenv/shims", {"app/.node-version": "22\r\n"}, ".nodenv/versions/22.10.0"),
        (".nodenv/shims", {"home/.nodenv/version": "22.9.0"}, ".nodenv/versions/22.9.0"),
        (".asdf/shims", {"app/.tool-versions": "nodejs 20.1 # x"}, ".asdf/installs/nodejs/20.1"),
        ("mise/shims", {"app/mise.toml": '[tools]\nnode = "22"'}, "mise/installs/node/22"),
        (
            ".volta/bin",
            {"app/package.json": '{"volta": {"node": "20.1.0"}}', "home/.volta/bin/volta-shim": ""},
            ".volta/tools/image/node/20.1.0",
        ),
    ],
)
def test_shim_resolves_to_selected_version(
    create_files, tmp_path, monkeypatch, shims, version_files, expected_prefix
):
    other_versions = [
        f"home/.nodenv/versions/{version}/bin/tool" for version in ("22.9.0", "22.10.0", "23.0.0")
    ]
    create_files(
        f"home/{shims}/tool",
        f"home/{expected_prefix}/bin/tool",
        *other_versions,
        texts=version_files,
    )
    monkeypatch.setenv("PATH", f"{tmp_path}/home/{shims}")
    assert (
        find_program("tool", cwd=f"{tmp_path}/app") == f"{tmp_path}/home/{expected_prefix}/bin/tool"
    )


@pytest.mark.parametrize("version", ["9.9", "../../../app"])
def test_shim_without_installed_version_is_reported(create_files, tmp_path, monkeypatch, version):
    programs = "home/.pyenv/shims/tool", "home/.pyenv/versions/3.12.1/bin/tool", "app/bin/tool"
    create_files(*programs, texts={"app/.python-version": version})
    monkeypatch.setenv("PATH", f"{tmp_path}/home/.pyenv/shims")
    assert find_program("tool", cwd=f"{tmp_path}/app") is None
    assert find_unresolved_shim("tool", f"{tmp_path}/app") == f"{tmp_path}/home/.pyenv/shims/tool"


@pytest.mark.parametrize(
    ("shims", "texts", "falls_back"),
    [
        (".nodenv", {}, True),
        (".nodenv", {"app/.node-version": "system"}, True),
        (".nodenv", {"app/.node-version": "14"}, False),
        ("mise", {"home/mise/installs/node/22/bin/node": ""}, True),
        ("mise", {"home/mise/installs/node/22/bin/node": "", "app/mise.toml": "node='14'"}, False),
        ("unheard-of", {}, False),
    ],
)
def test_path_fallback_is_used_only_if_shim_would_use_it(
    create_files, tmp_path, monkeypatch, shims, texts, falls_back
):
    create_files(f"home/{shims}/shims/node", "bin/node", texts=texts)
    monkeypatch.setenv("PATH", f"{tmp_path}/home/{shims}/shims:{tmp_path}/bin")
    resolved = Toolchains([f"{tmp_path}/app"]).resolve_program("node", include_project=True)
    assert resolved == (f"{tmp_path}/bin/node" if falls_back else None)


def test_active_environment_is_first_and_its_config_is_unreadable(
    create_files, tmp_path, monkeypatch
):
    create_files(
        "envs/a/pip.conf", texts=build_venv_files("envs/a") | build_venv_files("app/.venv")
    )
    monkeypatch.setenv("VIRTUAL_ENV", f"{tmp_path}/envs/a")
    toolchains = Toolchains([f"{tmp_path}/app"])
    assert toolchains.environments == [f"{tmp_path}/envs/a", f"{tmp_path}/app/.venv"]
    readable_paths = [
        path
        for path in toolchains.list_package_directories(["python"], include_project=True)
        if str(tmp_path) in path
    ]
    assert readable_paths == [f"{tmp_path}/envs/a/lib", f"{tmp_path}/envs/a/pyvenv.cfg"]


@pytest.mark.parametrize(
    ("hashed_path", "selected", "other"),
    [
        ("app", ".cache/pypoetry/virtualenvs/a-#-py3.9", ".cache/pypoetry/virtualenvs/a-#-py3.99"),
        ("app", ".local/share/hatch/env/virtual/b/#/b", ".local/share/hatch/env/virtual/b/#/a"),
        ("app/Pipfile", ".local/share/virtualenvs/a-#", ".local/share/virtualenvs/a-00000000"),
    ],
)
@pytest.mark.skipif(sys.platform == "darwin", reason="macOS has other directories")
def test_environment_that_a_tool_keeps_outside_the_project_is_first(
    create_files, tmp_path, hashed_path, selected, other
):
    digest = hashlib.sha256(bytes(tmp_path / hashed_path)).digest()
    path_hash = base64.urlsafe_b64encode(digest)[:8].decode()
    selected, other = (f"home/{path.replace('#', path_hash)}" for path in (selected, other))
    selection = {"home/.cache/pypoetry/virtualenvs/envs.toml": f'[a-{path_hash}]\nminor = "3.9"\n'}
    for prefix in (selected, other, "app/.tox/py"):
        create_files(texts=build_venv_files(prefix) | selection)
    assert Toolchains([str(tmp_path / "app")]).environments[0] == str(tmp_path / selected)


def test_root_cannot_expose_non_toolchain_directory(create_files, tmp_path):
    create_files("private/bin/python3", "private/lib/notes")
    create_files(
        "app/.venv/bin/python", texts=build_venv_files("app/.venv", tmp_path / "private/bin")
    )
    (tmp_path / "app/.venv/share").symlink_to(tmp_path / "private")
    (tmp_path / "app/venv").symlink_to(tmp_path / "private")
    toolchains = Toolchains([f"{tmp_path}/app"], f"{tmp_path}/app")
    assert toolchains.environment is None
    assert not [
        path
        for path in toolchains.list_package_directories(["python"], include_project=True)
        if "private/" in path
    ]


def test_package_cache_is_readable_only_if_project_uses_it(create_files, tmp_path):
    create_files(
        "home/.cargo/registry/a", "home/go/pkg/mod/a.b/c", "home/go/pkg/mod/cache/vcs/config"
    )
    create_files("app/server/go.mod")
    readable_paths = Toolchains([f"{tmp_path}/app"], f"{tmp_path}/app").list_package_directories(
        [], include_project=False
    )
    assert [path for path in readable_paths if str(tmp_path) in path] == [
        f"{tmp_path}/home/go/pkg/mod/a.b"
    ]
    assert Toolchains([f"{tmp_path}/app"]).list_package_directories([], include_project=False) == []


@pytest.mark.parametrize(
    ("text", "is_readable"),
    [
        ("[build]\njobs = 2", True),
        ('[registry]\ntoken = "made-up"', False),
        ('[http]\nproxy = "http://a:b@proxy.invalid"', False),
    ],
)
def test_cargo_config_is_readable_only_without_credentials(create_files, text, is_readable):
    create_files(texts={"home/.cargo/config.toml": text})
    assert bool(package_caches.find_safe_cargo_configs()) is is_readable
