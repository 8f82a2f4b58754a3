"""Declarations of the programs that operate on file names and metadata."""

from functools import partial

from mcp_shell.command.grammar import OperandKind
from mcp_shell.command.program import (
    NondeterminismRule,
    NondeterminismSource as Source,
    Program,
    ProgramDeclarations,
    Trait as T,
)

_PATHS = OperandKind.PATHS
_LISTING_TRAITS = T.REPEATABLE | T.PREFIXES_ERRORS
_declare_writer = partial(Program, traits=T.MAKES_FILES, complete=False)

PROGRAMS: ProgramDeclarations = {
    "ls": Program(
        """a|all A|almost-all author b|escape block-size= B|ignore-backups c C color=? d|directory
        D|dired f F|(classify) classify=? file-type format= full-time g group-directories-first
        G|no-group h|human-readable si H|dereference-command-line
        dereference-command-line-symlink-to-dir hide= hyperlink=? indicator-style= i|inode
        I|ignore= k|kibibytes l L|dereference m n|numeric-uid-gid N|literal o p
        q|hide-control-chars show-control-chars Q|quote-name quoting-style= r|reverse R|recursive
        s|size S sort= time= time-style= t T|tabsize= u U v w|width= x X Z|context zero 1""",
        _PATHS,
        _LISTING_TRAITS | T.IGNORES_STDIN,
        glob_options="ignore hide",
        nondeterminism=[
            NondeterminismRule(
                Source.FILE_TIMES,
                "l g o numeric-uid-gid full-time t c u time",
                pattern=r"^--(sort=time|format=(long|verbose))$",
            ),
            NondeterminismRule(Source.DISK, "inode size"),
            NondeterminismRule(Source.ORDER, "U f"),
        ],
    ),
    "stat": Program(
        "L|dereference f|file-system cached= c|format= printf= t|terse",
        _PATHS,
        _LISTING_TRAITS | T.IGNORES_STDIN,
        nondeterminism=[
            NondeterminismRule(Source.FILE_TIMES, pattern=r"%[-\d.]*[wWxXyYzZ]"),
            NondeterminismRule(Source.DISK, pattern=r"%[-\d.]*[ibdD]"),
        ],
    ),
    "du": Program(
        """0|null a|all apparent-size B|block-size= b|bytes c|total D|H|dereference-args
        d|max-depth= files0-from=< h|human-readable inodes k L|dereference l|count-links m
        P|no-dereference S|separate-dirs si s|summarize t|threshold= time=? time-style=
        X|exclude-from=< exclude= x|one-file-system""",
        _PATHS,
        _LISTING_TRAITS | T.RECURSIVE | T.CONTINUES_ON_ERROR,
        glob_options="exclude",
        nondeterminism=[NondeterminismRule(Source.DISK), NondeterminismRule(Source.ORDER)],
    ),
    "file": Program(
        """v|version m|magic-file=< z|uncompress Z|uncompress-noreport b|brief c|checking-printout
        e|exclude= exclude-quiet= f|files-from=< F|separator= i|mime apple extension mime-type
        mime-encoding k|keep-going l|list L|dereference h|no-dereference n|no-buffer N|no-pad
        0|print0 p|preserve-date P|parameter= r|raw s|special-files S|no-sandbox C|compile d|debug
        E""",
        _PATHS,
        _LISTING_TRAITS | T.TESTS_EXISTENCE,
    ),
    "tree": Program(
        """a d l f x L= R P= I= gitignore gitfile=< ignore-case matchdirs metafirst prune info
        infofile=< noreport charset= filelimit= o= q N Q p u g s h si du D timefmt= F inodes
        device v t c U r dirsfirst filesfirst sort= i A S n C X J H= T= nolinks hintro=< houtro=<
        fromfile fromtabfile fflinks""",
        _PATHS,
        T.REPEATABLE | T.RECURSIVE,
        abbreviates=False,
        glob_options="P I",
        nondeterminism=[NondeterminismRule(Source.FILE_TIMES, "D t c")],
    ),
    "readlink": Program(
        """f|canonicalize e|canonicalize-existing m|canonicalize-missing n|no-newline q|quiet
        s|silent v|verbose z|zero""",
        _PATHS,
        T.REPEATABLE | T.TESTS_EXISTENCE,
    ),
    "realpath": Program(
        """e|canonicalize-existing m|canonicalize-missing L|logical P|physical q|quiet
        relative-to= relative-base= s|strip|no-symlinks z|zero""",
        _PATHS,
        T.REPEATABLE | T.TESTS_EXISTENCE,
    ),
    "tar": Program(
        """t|list x|extract|get c|create r|append u|update A|catenate|concatenate d|diff|compare
        delete O|to-stdout f|file=< C|directory=/ T|files-from=< X|exclude-from=< exclude=
        I|use-compress-program= to-command= F|info-script|new-volume-script= checkpoint=?
        checkpoint-action= rsh-command= rmt-command= index-file= volno-file= b|blocking-factor=
        g|listed-incremental= H|format= K|starting-file= L|tape-length= N|newer= V|label=
        strip-components= z|gzip j|bzip2 J|xz v|verbose""",
        OperandKind.WORDS,
        T.MAKES_FILES,
        complete=False,
        helpers="gzip bzip2 xz zstd",
    ),
    "unzip": Program("l p c t v z Z q d= P= x", OperandKind.WORDS, T.MAKES_FILES, complete=False),
    "basename": Program(
        "a|multiple s|suffix= z|zero",
        OperandKind.WORDS,
        T.REPEATABLE | T.PURE,
        in_order=True,
    ),
    "dirname": Program("z|zero", OperandKind.WORDS, T.REPEATABLE | T.PURE),
    # Its operands only select a file system.
    "df": Program(
        """a|all B|block-size= h|human-readable H|si i|inodes k m l|local no-sync output=?
        P|portability sync total t|type= T|print-type x|exclude-type= v""",
        OperandKind.WORDS,
        T.REPEATABLE,
        nondeterminism=[NondeterminismRule(Source.DISK)],
    ),
    # Its grammar is in `languages.find`.
    "find": Program(
        traits=_LISTING_TRAITS | T.RECURSIVE | T.CONTINUES_ON_ERROR | T.INSPECTS_CONTENTS,
        unrepeatable_options="delete fprint fprint0 fprintf fls",
        glob_options="name iname path ipath wholename iwholename",
        nondeterminism=[
            NondeterminismRule(
                Source.FILE_TIMES,
                pattern=r"^-([acmB](time|min)|[ac]?newer\w*|used|ls)$|%[-\d.]*[ABCTact]",
            ),
            NondeterminismRule(Source.DISK, pattern=r"%[-\d.]*[ibkD]"),
            NondeterminismRule(Source.ORDER),
        ],
    ),
    # For programs that write, only the options needed to find the output paths are declared.
    **dict.fromkeys(
        ("cp", "mv", "ln"), _declare_writer("t|target-directory= S|suffix= R|r|recursive")
    ),
    **dict.fromkeys(("mkdir", "mkfifo"), _declare_writer("m|mode= p|parents")),
    **dict.fromkeys(("rm", "rmdir"), Program("", complete=False)),
    "chmod": Program("reference=/", complete=False),
    "touch": _declare_writer("d|date= t= r|reference=/ time="),
    "truncate": _declare_writer("s|size= r|reference=/"),
    "patch": _declare_writer(
        """d|(chdir)|directory=/ i|input=< o|output= p|strip= F|fuzz= r|reject-file= z|suffix=
        dry-run"""
    ),
    "mktemp": _declare_writer(
        "p|(tmpdir)= tmpdir=? t suffix= d|directory",
        nondeterminism=[NondeterminismRule(Source.CHANCE)],
    ),
}
