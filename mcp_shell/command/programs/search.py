"""Declarations of the programs that take a pattern or a script."""

from mcp_shell.command.grammar import OperandKind
from mcp_shell.command.program import (
    NondeterminismRule,
    NondeterminismSource as Source,
    Program,
    ProgramAlias,
    ProgramDeclarations,
    Trait as T,
)

_SEARCH_TRAITS = T.REPEATABLE | T.BENIGN_EXIT_STATUS | T.INSPECTS_CONTENTS | T.CONTINUES_ON_ERROR
_INTERPRETER_TRAITS = T.REPEATABLE | T.PREFIXES_ERRORS | T.INSPECTS_CONTENTS

PROGRAMS: ProgramDeclarations = {
    "grep": Program(
        """E|extended-regexp F|fixed-strings|fixed-regexp G|basic-regexp P|perl-regexp e|regexp=
        f|file=< i|y|ignore-case no-ignore-case w|word-regexp x|line-regexp z|null-data
        s|no-messages v|invert-match V|version m|max-count= b|byte-offset n|line-number
        line-buffered H|with-filename h|no-filename label= o|only-matching q|quiet|silent
        binary-files= a|text I d|directories= D|devices= r|recursive R|dereference-recursive
        include= exclude= exclude-from=< exclude-dir= L|files-without-match l|files-with-matches
        c|count T|initial-tab Z|null B|before-context= A|after-context= C|context=
        group-separator= no-group-separator color|colour=? U|binary u|unix-byte-offsets""",
        OperandKind.TEXT_THEN_FILES,
        _SEARCH_TRAITS | T.FILTERS,
        number="context",
        texts=("regexp", "file"),
        glob_options="include exclude exclude-dir",
    ),
    "rg": Program(
        """e|regexp= f|file=< pre= pre-glob= z|search-zip s|case-sensitive crlf dfa-size-limit=
        E|encoding= engine= F|fixed-strings i|ignore-case v|invert-match x|line-regexp m|max-count=
        mmap U|multiline multiline-dotall no-unicode unicode null-data P|pcre2 regex-size-limit=
        S|smart-case stop-on-nonmatch a|text j|threads= w|word-regexp auto-hybrid-regex
        no-pcre2-unicode pcre2-unicode binary L|follow g|glob= glob-case-insensitive .|hidden
        iglob= ignore-file=< ignore-file-case-insensitive d|max-depth|maxdepth= max-filesize=
        ignore ignore-dot ignore-exclude ignore-files ignore-global ignore-parent ignore-vcs
        require-git one-file-system t|type= T|type-not= type-add= type-clear= u|unrestricted
        A|after-context= B|before-context= block-buffered b|byte-offset color= colors= column
        C|context= context-separator= field-context-separator= field-match-separator= heading
        h|help hostname-bin= hyperlink-format= include-zero line-buffered n|line-number
        N|no-line-number M|max-columns= max-columns-preview 0|null o|only-matching path-separator=
        passthru|passthrough p|pretty q|quiet r|replace= sort= sortr= trim vimgrep H|with-filename
        I|no-filename sort-files c|count count-matches l|files-with-matches files-without-match
        json debug ignore-messages messages stats trace files generate= no-config pcre2-version
        type-list V|version""",
        OperandKind.TEXT_THEN_FILES,
        _SEARCH_TRAITS,
        texts=("regexp", "file", "files", "type-list"),
        abbreviates=False,
        negates=True,
        glob_options="glob iglob",
        nondeterminism=[
            NondeterminismRule(Source.CLOCK, "stats json"),
            NondeterminismRule(
                Source.FILE_TIMES, pattern=r"^--sortr?[=\n](modified|accessed|created)$"
            ),
        ],
        helpers="gzip bzip2 xz zstd",
        error_prefix="rg: |regex parse error|error: ",
    ),
    "sed": Program(
        """n|quiet|silent debug e|expression= f|file=< follow-symlinks i|in-place=? l|line-length=
        posix E|r|regexp-extended s|separate sandbox u|unbuffered z|null-data|zero-terminated
        b|binary""",
        OperandKind.TEXT_THEN_FILES,
        _INTERPRETER_TRAITS | T.FILTERS,
        texts=("expression", "file"),
        unrepeatable_options="in-place",
    ),
    # The union of gawk's options and mawk's.
    "awk": Program(
        """F|field-separator= v|assign= f|file=< e|source= E|exec=< i|include= l|load= W=
        b|characters-as-bytes c|traditional C|copyright d|dump-variables=? D|debug=? g|gen-pot
        h|help I|trace k|csv L|lint=? M|bignum N|use-lc-numeric n|non-decimal-data
        o|pretty-print=? O|optimize p|profile=? P|posix r|re-interval s|no-optimize S|sandbox
        t|lint-old V|version""",
        OperandKind.TEXT_THEN_FILES,
        _INTERPRETER_TRAITS | T.OPENS_ANY_FILE,
        texts=("source", "file", "exec"),
        in_order=True,
        nondeterminism=[NondeterminismRule(Source.CLOCK, pattern=r"\b(systime|strftime|srand)\b")],
    ),
    "jq": Program(
        """n|null-input R|raw-input s|slurp c|compact-output r|raw-output raw-output0 j|join-output
        a|ascii-output S|sort-keys C|color-output M|monochrome-output tab indent= unbuffered stream
        stream-errors seq f|from-file L|library-path=/ arg== argjson== slurpfile==< rawfile==<
        argfile==< args jsonargs e|exit-status b|binary V|version h|help build-configuration""",
        OperandKind.TEXT_THEN_FILES,
        _INTERPRETER_TRAITS,
        abbreviates=False,
        benign_exit_options="exit-status",
        nondeterminism=[NondeterminismRule(Source.CLOCK, pattern=r"\bnow\b")],
    ),
    **dict.fromkeys(("gawk", "mawk", "nawk"), ProgramAlias("awk")),
    **dict.fromkeys(("egrep", "fgrep"), ProgramAlias("grep", helpers="grep")),
    "zgrep": ProgramAlias("grep", helpers="gzip grep sed expr"),
    **dict.fromkeys(("zegrep", "zfgrep"), Program(helpers="zgrep gzip grep sed expr")),
    "bzgrep": Program(helpers="bzip2 grep sed"),
    "rgrep": Program(helpers="grep"),
    "xzgrep": Program(helpers="xz grep sed expr"),
    "zstdgrep": Program(helpers="zstdcat grep"),
}
