"""Declarations of language toolchains, build systems and data file tools."""

from functools import partial

from mcp_shell.command.grammar import OperandKind
from mcp_shell.command.program import Program, ProgramAlias, ProgramDeclarations, Trait as T

# Only the options that take a value and may precede a subcommand or script are declared.
_declare_tool = partial(Program, traits=T.OPENS_ANY_FILE | T.RUNS_PROJECT, complete=False)
_PROJECT_RUNNERS = """pytest py.test coverage mypy pyright pylint jest vitest mocha ava tap tsx
    ts-node eslint tsc rustc tox nox just ctest ninja meson deno java javac mvn gradle kotlinc
    dotnet swift swiftc rake rspec rails rubocop php phpunit phpstan composer golangci-lint
    staticcheck clang-tidy"""
# The programs that makefiles, configure scripts and compiler drivers start.
_BUILD_HELPERS = """as ld ld.bfd ld.gold ld.lld lld mold cpp strip objcopy size addr2line
    llvm-symbolizer install m4 bison flex ldd getopt"""
_declare_launcher = partial(_declare_tool, operands=OperandKind.COMMAND)
_NPX = _declare_launcher("p|package= c|call= w|workspace= prefix= v|version")
_UV_OPTIONS = "(chdir)|directory=/ project= p|python= cache-dir= color="
_UV_RUN_OPTIONS = """m|module extra= group= only-group= no-group= package= w|with= with-editable=
    with-requirements= env-file="""

PROGRAMS: ProgramDeclarations = {
    **dict.fromkeys(_PROJECT_RUNNERS.split(), Program(traits=T.RUNS_PROJECT)),
    "node": _declare_tool(
        """e|eval= p|print= r|require= import= loader|experimental-loader= C|conditions= env-file=
        input-type= test test-reporter= test-name-pattern= run= v|version h|help""",
        in_order=True,
        error_prefix=r"Error(?: \[\w+\])?: Cannot find (?:module|package) |Node\.js v\d",
    ),
    "pip": _declare_tool("python= log= cache-dir= timeout="),
    "pip3": ProgramAlias("pip"),
    "uv": _declare_tool(
        _UV_OPTIONS, subcommands={"run": _declare_launcher(f"{_UV_OPTIONS} {_UV_RUN_OPTIONS}")}
    ),
    "npm": _declare_tool("C|prefix= w|workspace= loglevel= v|version", subcommands={"exec": _NPX}),
    "npx": _NPX,
    "pnpm": _declare_tool(
        "C|dir= F|filter= r|recursive reporter= v|version",
        subcommands={"exec": _declare_launcher("")},
    ),
    "yarn": _declare_tool("cwd= v|version", subcommands={"exec": _declare_launcher("")}),
    "bun": _declare_tool(
        "cwd= F|filter= e|eval= p|print= env-file= v|version", subcommands={"x": _NPX}
    ),
    "bunx": _NPX,
    **dict.fromkeys(
        ("poetry", "pdm", "pipenv", "hatch"),
        _declare_tool("C|(chdir)|directory=/", subcommands={"run": _declare_launcher("")}),
    ),
    "bundle": _declare_tool("", subcommands={"exec": _declare_launcher("")}),
    "ruby": _declare_tool("e= I= r= C= E= F= x=? i=?", in_order=True),
    "mise": _declare_tool("C|cd= E|env="),
    **dict.fromkeys(
        ("make", "gmake", "cmake"), Program(traits=T.RUNS_PROJECT, helpers=_BUILD_HELPERS)
    ),
    **dict.fromkeys(("elixir", "elixirc", "mix", "erl"), Program(traits=T.RUNS_PROJECT)),
    "curl": Program(
        """o|output= O|remote-name D|dump-header= c|cookie-jar= H|header= X|request= d|data=
        data-raw= data-binary= data-urlencode= json= F|form= w|write-out= m|max-time= u|user=
        connect-timeout= retry= retry-delay= retry-max-time= A|user-agent= b|cookie= e|referer=
        r|range= T|upload-file= unix-socket= cacert= resolve=""",
        complete=False,
        abbreviates=False,
    ),
    "go": _declare_tool("C=", in_order=True),
    "cargo": _declare_tool(
        "color= config= Z=", helpers="rustdoc cargo-clippy clippy-driver cargo-fmt rustfmt"
    ),
    **dict.fromkeys(
        ("cc", "c++", "gcc", "g++", "clang", "clang++"),
        Program(traits=T.COMPILES, helpers=_BUILD_HELPERS),
    ),
    # Their long options start with a single dash.
    "sqlite3": Program(
        "cmd= init=< separator= newline= nullvalue= vfs= readonly",
        OperandKind.WORDS,
        T.OPENS_ANY_FILE,
        complete=False,
    ),
    "duckdb": Program(
        "c|s= cmd= f=< init=< separator= newline= nullvalue= readonly",
        OperandKind.WORDS,
        T.OPENS_ANY_FILE,
        complete=False,
    ),
}
