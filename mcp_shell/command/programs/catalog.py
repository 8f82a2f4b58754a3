"""Lookup of program declarations. `mcp_shell.command.grammar` documents the option notation."""

from mcp_shell.command.program import Program, ProgramAlias
from mcp_shell.command.programs import files, git, search, shell, system, text, toolchains

DECLARED_PROGRAMS = files.PROGRAMS | git.PROGRAMS | search.PROGRAMS
DECLARED_PROGRAMS |= shell.PROGRAMS | system.PROGRAMS | text.PROGRAMS | toolchains.PROGRAMS
UNKNOWN_PROGRAM = Program()


def get_program_family(name: str) -> str:
    """Return the canonical name of the program `name`.

    For example: grep for egrep, awk for gawk, python for python3, sh for bash, and test for `[`.
    """
    declaration = DECLARED_PROGRAMS.get(name)
    if isinstance(declaration, ProgramAlias):
        return declaration.family
    return "python" if name.startswith("python3.") else name


def get_program(name: str) -> Program:
    declaration = DECLARED_PROGRAMS.get(get_program_family(name))
    return declaration if isinstance(declaration, Program) else UNKNOWN_PROGRAM


def get_helper_programs(name: str) -> list[str]:
    return DECLARED_PROGRAMS.get(name, UNKNOWN_PROGRAM).helpers.split()
