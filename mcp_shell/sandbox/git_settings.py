"""Selection of the git settings that a command gets. Reading them runs no helper program."""

import os
import re
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from mcp_shell.workspace.repository import Repository, query_git

# Any other key may contain a credential, as `url.*`, `http.*` and `sendemail.*` often do.
_SAFE_USER_KEYS = re.compile(
    r"""(?:user|author|committer)\.(?:name|email) | safe\.directory | init\.defaultbranch
      | core\.(?:autocrlf|eol|safecrlf|whitespace|excludesfile|attributesfile|ignorecase|filemode
          |symlinks|precomposeunicode|trustctime|checkstat|quotepath|abbrev)""",
    re.VERBOSE,
)
# These keys name programs that are rarely allowed and that git does not require.
_HELPER_KEYS = re.compile(
    r"""core\.(?:fsmonitor|hookspath) | log\.showsignature | include(?:if\..+)?\.path
      | diff\.(?:external|.+\.(?:command|textconv|cachetextconv)) | filter\..+""",
    re.VERBOSE,
)
_CONFIG_PATH_VARIABLES = ("HOME", "XDG_CONFIG_HOME", "GIT_CONFIG_GLOBAL", "GIT_CONFIG_SYSTEM")
# git-lfs must write to the repository to clean a file. This script prints the same pointer.
_LFS_CLEAN = (
    'f() { size=$(($(wc -c <"$1"))) spec="version https://git-lfs.github.com/spec/v1"; '
    'if [ $size -lt 1024 ] && { read -r line <"$1"; [ $size = 0 ] || [ "$line" = "$spec" ]; }; '
    "then cat; else sum=$(sha256sum) && "
    'printf "%%s\\noid sha256:%%s\\nsize %%s\\n" "$spec" "${sum%%%% *}" $size; fi; }; f %f'
)

ConfigPair = tuple[str, str]


class GitSetting(NamedTuple):
    scope: str
    file: str
    key: str
    value: str

    @property
    def is_user_level(self) -> bool:
        return self.scope not in ("local", "worktree")


def read_settings(roots: Sequence[str], repository: Repository | None = None) -> list[GitSetting]:
    """Return every setting that the user's own git would see in `repository`, with includes."""
    variables = {
        n: os.environ[n]
        for n in (*_CONFIG_PATH_VARIABLES, "GIT_CONFIG_NOSYSTEM")
        if n in os.environ
    }
    git_directory_option = f"--git-dir={repository.git_directory if repository else os.devnull}"
    options = ("--list", "--null", "--show-scope", "--show-origin")
    output = query_git(roots, git_directory_option, "config", *options, variables=variables)
    if output is None:  # The user's config is invalid; still read the repository's.
        output = query_git(roots, git_directory_option, "config", *options)
    fields = os.fsdecode(output or b"").split("\0")
    settings = []
    for scope, origin, entry in zip(fields[::3], fields[1::3], fields[2::3], strict=False):
        key, has_value, value = entry.partition("\n")
        file = origin.removeprefix("file:")
        settings.append(GitSetting(scope, file, key, value if has_value else "true"))
    return settings


def get_user_config_directory() -> str:
    return os.path.join(os.environ.get("XDG_CONFIG_HOME") or os.path.expanduser("~/.config"), "git")


def is_safe_to_expose(setting: GitSetting) -> bool:
    """Return True if `setting` may be exposed even though its config file may not."""
    return _SAFE_USER_KEYS.fullmatch(setting.key) is not None


def is_helper_setting(setting: GitSetting) -> bool:
    return _HELPER_KEYS.fullmatch(setting.key) is not None


def iter_clean_filters(settings: Iterable[GitSetting]) -> Iterator[ConfigPair]:
    """Yield the key and command of each clean filter in `settings`.

    Without these filters, an unchanged file would appear modified. A filter that fails does not
    stop git.
    """
    filters: dict[str, dict[str, str]] = {}
    for setting in settings:
        if setting.key.startswith("filter."):
            name, _, kind = setting.key.rpartition(".")
            filters.setdefault(name, {})[kind] = setting.value
    for name, commands in filters.items():
        if name == "filter.lfs":
            yield "filter.lfs.clean", _LFS_CLEAN
        elif kind := next((kind for kind in ("clean", "process") if commands.get(kind)), ""):
            yield f"{name}.{kind}", commands[kind]


def format_config(pairs: Iterable[ConfigPair]) -> str:
    lines = []
    for key, value in pairs:
        section, _, name = key.rpartition(".")
        section, dot, subsection = section.partition(".")
        header = f"{section} {quote_value(subsection)}" if dot else section
        lines.append(f"[{header}]\n\t{name} = {quote_value(value)}\n")
    return "".join(lines)


def quote_value(text: str) -> str:
    return '"' + re.sub(r'["\\]', r"\\\g<0>", text).replace("\n", r"\n") + '"'
