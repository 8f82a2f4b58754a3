"""Selection of the function that assigns the argument roles of a program family."""

from collections.abc import Callable

from mcp_shell.command.roles import interpreters, subcommands, utilities
from mcp_shell.command.roles.default import assign_default_roles
lazy from mcp_shell.command.invocation import Invocation

_ROLE_ASSIGNERS: dict[str, Callable[[Invocation], None]] = {
    **dict.fromkeys(
        ("expr", "let", "true", "false", ":", "exit", "return"), utilities.assign_all_as_operands
    ),
    **dict.fromkeys(("duckdb", "sqlite3"), utilities.assign_database_roles),
    "awk": utilities.assign_awk_roles,
    "cp": utilities.assign_cp_roles,
    "echo": utilities.assign_echo_roles,
    "eval": interpreters.assign_eval_roles,
    "find": utilities.assign_find_roles,
    "git": subcommands.assign_git_roles,
    **dict.fromkeys(
        ("bun", "bundle", "hatch", "npm", "pdm", "pipenv", "pnpm", "poetry", "uv", "yarn"),
        subcommands.assign_launcher_roles,
    ),
    "grep": utilities.assign_grep_roles,
    "jq": utilities.assign_jq_roles,
    "node": interpreters.assign_node_roles,
    "pdftotext": utilities.assign_single_dash_roles,
    "python": interpreters.assign_python_roles,
    "rg": utilities.assign_rg_roles,
    "sed": utilities.assign_sed_roles,
    "seq": utilities.assign_seq_roles,
    "sh": interpreters.assign_sh_roles,
    "shuf": utilities.assign_shuf_roles,
    "source": interpreters.assign_source_roles,
    "tail": utilities.assign_tail_roles,
    "tar": utilities.assign_tar_roles,
    "tee": utilities.assign_tee_roles,
    "test": utilities.assign_test_roles,
    "tr": utilities.assign_tr_roles,
    "unzip": utilities.assign_unzip_roles,
    "trap": interpreters.assign_trap_roles,
    "xxd": utilities.assign_xxd_roles,
}


def assign_roles(invocation: Invocation) -> None:
    _ROLE_ASSIGNERS.get(invocation.family, assign_default_roles)(invocation)
