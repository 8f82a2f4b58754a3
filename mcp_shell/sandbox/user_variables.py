"""The variables of the user's environment that commands inherit.

A variable such as `RUN_SLOW=1` or `PYTHONPATH` changes what a test run does, but the environment
also holds credentials. So a variable is inherited only if it configures a toolchain, or if its
value has a form that no secret has.
"""

import os
import re
from collections.abc import Mapping

from mcp_shell.secrets.masking import mask_secrets
from mcp_shell.workspace.roots import Workspace

_TOOLCHAIN_NAME = re.compile(
    r"""PYTHON(PATH|WARNINGS|HASHSEED|IOENCODING)|PYTEST_(ADDOPTS|PLUGINS)|MYPYPATH|TOXENV
    |DJANGO_SETTINGS_MODULE|FLASK_APP|COVERAGE_(RCFILE|PROCESS_START)
    |NODE_(PATH|OPTIONS)|TS_NODE_PROJECT|DEBUG
    |CC|CXX|(C|CPP|CXX|LD|MAKE|RUST|RUSTDOC|GO)FLAGS|CPATH|(LD_)?LIBRARY_PATH|PKG_CONFIG_PATH
    |CMAKE_(BUILD_TYPE|GENERATOR|PREFIX_PATH)|(A|L|M|T|UB)SAN_OPTIONS|SDKROOT
    |GO(ARCH|DEBUG|EXPERIMENT|TOOLCHAIN)|CGO_[A-Z]+FLAGS|RUST_LOG
    |JAVA_(HOME|TOOL_OPTIONS)|CLASSPATH|(JAVA|MAVEN|GRADLE)_OPTS|DOTNET_ROOT
    |(ASPNETCORE|DOTNET)_ENVIRONMENT|GEM_(HOME|PATH)|RUBY(LIB|OPT)|ERL_(LIBS|FLAGS)""",
    re.VERBOSE,
)
_RESERVED_NAME = re.compile(
    r"""_|(OLD)?PWD|SHLVL|SHELLOPTS|BASH.*|ENV|IFS|CDPATH|GLOBIGNORE|POSIXLY_CORRECT|PS\d|TMOUT
    |E?UID|OPT(IND|ERR)|RANDOM|SECONDS|COLUMNS|LINES|COLORTERM|TERM.*|FORCE_COLOR|CLICOLOR.*
    |TE?MP(DIR)?|LANG(UAGE)?|EDITOR|VISUAL|.*PAGER|VIRTUAL_ENV.*|PYTHON(HOME|INSPECT|STARTUP)
    |(LC|XDG|GIT|LD|DYLD|CONDA|MCP_SHELL)_.*""",
    re.VERBOSE,
)
"""The variables that describe the server's terminal or shell, or that the sandbox sets itself."""
_SECRET_NAME = re.compile(
    r"key|token|secret|pass|pwd|auth|cred|salt|pepper|private|cookie|session|signature|phrase"
    r"|(?<![a-z])(pw|pin|pat|psk|otp|totp|cvv|cvc|code|dsn|jwt)(?![a-z])|pw$|pin$",
    re.IGNORECASE,
)
_PLAIN_VALUE = re.compile(r"(?i:true|false|yes|no|on|off)|-?\d{1,5}(\.\d{1,3})?|[a-z_-]{0,12}")
_CREDENTIAL = re.compile(r"(?i)(token|passw|secret|key)\w*[= ]|://[^/\s]*@")
_ABSOLUTE_PATH = re.compile(r"""(?<![\w.@])/[^\s"']+""")


def select_user_variables(variables: Mapping[str, str], workspace: Workspace) -> dict[str, str]:
    """Return the subset of `variables` that commands in `workspace` inherit."""
    return {
        name: value
        for name, value in variables.items()
        if name.isidentifier() and _is_inherited(name, value, workspace)
    }


def merge_variables(inherited: Mapping[str, str], overrides: Mapping[str, str]) -> dict[str, str]:
    """Return `inherited` with `overrides` applied. Lists of options are joined, not replaced."""
    joined = {
        name: f"{overrides[name]} {inherited[name]}"
        for name in ("NODE_OPTIONS", "PYTEST_ADDOPTS")
        if name in inherited and name in overrides
    }
    return {**inherited, **overrides, **joined}


def _is_inherited(name: str, value: str, workspace: Workspace) -> bool:
    if _TOOLCHAIN_NAME.fullmatch(name):
        # An editor's debugger adds `--require FILE`, and node aborts if FILE is unreadable.
        required_paths = _ABSOLUTE_PATH.findall(value) if name == "NODE_OPTIONS" else []
        return all(_is_in_root(path, workspace) for path in required_paths) and not (
            _CREDENTIAL.search(value) or mask_secrets(value)[1]
        )
    if _RESERVED_NAME.fullmatch(name) or _SECRET_NAME.search(name):
        return False
    return bool(_PLAIN_VALUE.fullmatch(value)) or all(
        _is_in_root(path, workspace) for path in value.split(os.pathsep)
    )


def _is_in_root(path: str, workspace: Workspace) -> bool:
    return os.path.isabs(path) and workspace.contains_path(path)
