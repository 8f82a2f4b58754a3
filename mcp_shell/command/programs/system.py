"""Declarations of interpreters, wrapper programs and system information tools."""

from mcp_shell.command.grammar import OperandKind
from mcp_shell.command.program import (
    NondeterminismRule,
    NondeterminismSource as Source,
    Program,
    ProgramAlias,
    ProgramDeclarations,
    Trait as T,
)

_COMMAND = OperandKind.COMMAND
_PROCESS_VIEWER = Program(traits=T.NEEDS_PROC, nondeterminism=[NondeterminismRule(Source.CHANCE)])
# Matches a directory listing, or a set: a `set()` call, a literal or a comprehension.
_PYTHON_UNORDERED_PATTERN = r"\b(listdir|scandir|walk|iterdir|[ri]?glob|set)\(|\{[^:{}]*(,| for )"

_SIMPLE_UTILITIES = "arch factor getconf groups id locale nproc sleep whoami yes"

PROGRAMS: ProgramDeclarations = {
    **dict.fromkeys(_SIMPLE_UTILITIES.split(), Program()),
    "tty": Program(traits=T.BENIGN_EXIT_STATUS),
    "python": Program(
        "b B c= d E h|?|help i I m= O P q R s S u v V|version W= x X= check-hash-based-pycs=",
        OperandKind.WORDS,
        T.OPENS_ANY_FILE | T.RUNS_PROJECT,
        in_order=True,
        abbreviates=False,
        nondeterminism=[
            NondeterminismRule(Source.FILE_TIMES, pattern=r"\b(st_|get)[acm]time"),
            NondeterminismRule(
                Source.CLOCK, pattern=r"\.(now|utcnow|today)\(|\btime\.\w+\(|\bfrom time\b"
            ),
            NondeterminismRule(
                Source.CHANCE, pattern=r"\b(random|secrets|uuid|tempfile|getpid|urandom)\b"
            ),
            NondeterminismRule(Source.ORDER, pattern=_PYTHON_UNORDERED_PATTERN),
        ],
        error_prefix=r"[\w.]*Error: ",
        # pydoc and CLI libraries start a pager; ctypes runs ldconfig to locate a library.
        helpers="less more ldconfig",
    ),
    "sh": Program(
        """a b c e f h i k l|login m n p r|restricted s t u v|verbose x B C D E H P T o= O= norc
        noprofile posix noediting rcfile|init-file=< debugger dump-strings dump-po-strings""",
        OperandKind.WORDS,
        T.OPENS_ANY_FILE,
        in_order=True,
        abbreviates=False,
    ),
    "xargs": Program(
        """0|null a|arg-file=< d|delimiter= E|(eof)= e|eof=? I|(replace)= i|replace=?
        L|(max-lines)= l|max-lines=? n|max-args= o|open-tty P|max-procs= p|interactive
        process-slot-var= r|no-run-if-empty s|max-chars= show-limits t|verbose x|exit""",
        _COMMAND,
        T.REPEATABLE | T.READS_STDIN,
        nondeterminism=[NondeterminismRule(Source.ORDER, "max-procs")],
        helpers="echo",
    ),
    "env": Program(
        """i|ignore-environment 0|null u|unset= C|chdir=/ S|split-string= a|argv0= block-signal=?
        default-signal=? ignore-signal=? list-signal-handling v|debug""",
        _COMMAND,
        T.REPEATABLE,
        nondeterminism=[NondeterminismRule(Source.CHANCE)],
    ),
    "timeout": Program(
        "p|preserve-status f|foreground k|kill-after= s|signal= v|verbose", _COMMAND, T.REPEATABLE
    ),
    "time": Program(
        "p|portability a|append f|format= o|output= q|quiet v|verbose V|version",
        _COMMAND,
        T.REPEATABLE,
        nondeterminism=[NondeterminismRule(Source.CLOCK)],
    ),
    "nice": Program("n|adjustment=", _COMMAND, T.REPEATABLE, number="adjustment"),
    "nohup": Program("", _COMMAND),
    "setsid": Program("c|ctty f|fork w|wait", _COMMAND),
    "stdbuf": Program("i|input= o|output= e|error=", _COMMAND),
    "sudo": Program("u|user= g|group= C= D= h= p= R= T= U=", _COMMAND, complete=False),
    "date": Program(
        """d|date= debug f|file=< I|iso-8601=? resolution R|rfc-email|rfc-2822 rfc-3339=
        r|reference=/ s|set= u|utc|universal""",
        nondeterminism=[
            NondeterminismRule(Source.FILE_TIMES, "reference"),
            NondeterminismRule(Source.CLOCK),
        ],
    ),
    "seq": Program(
        "f|format= s|separator= w|equal-width",
        OperandKind.WORDS,
        T.REPEATABLE | T.PURE,
        in_order=True,
    ),
    "numfmt": Program(
        """debug d|delimiter= field= format= from= from-unit= grouping header=? invalid= padding=
        round= suffix= to= to-unit= z|zero-terminated""",
        OperandKind.WORDS,
        T.REPEATABLE,
    ),
    "bc": Program("h|help i|interactive l|mathlib q|quiet s|standard w|warn v|version"),
    "hostname": Program("""a|alias A|all-fqdns b|boot d|domain f|fqdn|long F|file=< i|ip-address
        I|all-ip-addresses s|short y|yp|nis h|help V|version"""),
    "uname": Program("""a|all s|kernel-name n|nodename r|kernel-release v|kernel-version m|machine
        p|processor i|hardware-platform o|operating-system"""),
    "python3": ProgramAlias("python"),
    **dict.fromkeys(("bash", "dash"), ProgramAlias("sh")),
    "expr": Program(traits=T.BENIGN_EXIT_STATUS | T.PURE),
    "which": Program(traits=T.BENIGN_EXIT_STATUS),
    "printenv": Program(
        traits=T.BENIGN_EXIT_STATUS, nondeterminism=[NondeterminismRule(Source.CHANCE)]
    ),
    "free": Program(traits=T.REPEATABLE, nondeterminism=[NondeterminismRule(Source.CHANCE)]),
    **dict.fromkeys(("cal", "uptime"), Program(nondeterminism=[NondeterminismRule(Source.CLOCK)])),
    "pgrep": Program(
        traits=T.NEEDS_PROC | T.BENIGN_EXIT_STATUS,
        nondeterminism=[NondeterminismRule(Source.CHANCE)],
    ),
    **dict.fromkeys(("pidof", "ps", "pstree", "top", "vmstat"), _PROCESS_VIEWER),
}
