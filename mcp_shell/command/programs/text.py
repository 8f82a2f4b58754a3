"""Declarations of text filters: programs that read files, or stdin by default."""

from functools import partial

from mcp_shell.command.grammar import OperandKind
from mcp_shell.command.program import (
    NondeterminismRule,
    NondeterminismSource as Source,
    Program,
    ProgramAlias,
    ProgramDeclarations,
    Trait as T,
)

_FILES = OperandKind.FILES
_BASE_TRAITS = T.REPEATABLE | T.PREFIXES_ERRORS
_FILTER_TRAITS = _BASE_TRAITS | T.FILTERS
_CHECKSUM = Program(
    """b|binary c|check tag t|text z|zero ignore-missing quiet status strict w|warn a|algorithm=
    l|length= untagged base64 raw debug""",
    _FILES,
    T.REPEATABLE,
)
_ENCODER = Program("d|decode i|ignore-garbage w|wrap=", _FILES, T.REPEATABLE)
_declare_compressor = partial(
    Program,
    """c|stdout|to-stdout d|decompress|uncompress f|force k|keep l|list t|test q|quiet v|verbose
    r|recursive n|no-name N|name S|suffix= 1|fast 2 3 4 5 6 7 8 9|best h|help V|version""",
    _FILES,
    complete=False,
)

PROGRAMS: ProgramDeclarations = {
    "cat": Program(
        """A|show-all b|number-nonblank e E|show-ends n|number s|squeeze-blank t T|show-tabs u
        v|show-nonprinting""",
        _FILES,
        _FILTER_TRAITS,
    ),
    "tac": Program("b|before r|regex s|separator=", _FILES, T.REPEATABLE | T.REORDERS),
    "rev": Program("0|zero h|help V|version", _FILES, T.REPEATABLE),
    "head": Program(
        "c|bytes= n|lines= q|quiet|silent v|verbose z|zero-terminated",
        _FILES,
        _FILTER_TRAITS,
        number="lines",
    ),
    "tail": Program(
        """c|bytes= f|(follow) follow=? F n|lines= max-unchanged-stats= pid= q|quiet|silent retry
        s|sleep-interval= v|verbose z|zero-terminated""",
        _FILES,
        _FILTER_TRAITS,
        number="lines",
        unrepeatable_options="follow F",
    ),
    "wc": Program(
        "c|bytes m|chars l|lines files0-from=< L|max-line-length w|words total= debug",
        _FILES,
        _BASE_TRAITS | T.INSPECTS_CONTENTS,
    ),
    "sort": Program(
        """b|ignore-leading-blanks d|dictionary-order f|ignore-case g|general-numeric-sort
        i|ignore-nonprinting M|month-sort h|human-numeric-sort n|numeric-sort R|random-sort
        random-source=< r|reverse sort= V|version-sort batch-size= c|(check) check=? C
        compress-program= debug files0-from=< k|key= m|merge o|output= s|stable S|buffer-size=
        t|field-separator= T|temporary-directory= parallel= u|unique z|zero-terminated""",
        _FILES,
        _FILTER_TRAITS | T.REORDERS,
        benign_exit_options="check C",
        unrepeatable_options="output",
        nondeterminism=[NondeterminismRule(Source.CHANCE, "random-sort")],
    ),
    "uniq": Program(
        """c|count d|repeated D|(all-repeated) all-repeated=? f|skip-fields= group=? i|ignore-case
        s|skip-chars= u|unique z|zero-terminated w|check-chars=""",
        OperandKind.FILE_THEN_OUTPUT,
        _FILTER_TRAITS,
        number="skip-fields",
    ),
    "cut": Program(
        """b|bytes= c|characters= d|delimiter= f|fields= n complement s|only-delimited
        output-delimiter= z|zero-terminated""",
        _FILES,
        _FILTER_TRAITS,
    ),
    "tr": Program(
        "c|C|complement d|delete s|squeeze-repeats t|truncate-set1",
        OperandKind.WORDS,
        _FILTER_TRAITS | T.PURE | T.READS_STDIN,
        in_order=True,
    ),
    "comm": Program(
        "1 2 3 check-order nocheck-order output-delimiter= total z|zero-terminated",
        _FILES,
        T.REPEATABLE,
    ),
    "join": Program(
        """a= e= i|ignore-case j= o= t= v= 1= 2= check-order nocheck-order header
        z|zero-terminated""",
        _FILES,
        T.REPEATABLE,
    ),
    "paste": Program("d|delimiters= s|serial z|zero-terminated", _FILES, T.REPEATABLE),
    "nl": Program(
        """b|body-numbering= d|section-delimiter= f|footer-numbering= h|header-numbering=
        i|line-increment= l|join-blank-lines= n|number-format= p|no-renumber s|number-separator=
        v|starting-line-number= w|number-width=""",
        _FILES,
        _BASE_TRAITS,
    ),
    "fold": Program("b|bytes s|spaces w|width=", _FILES, T.REPEATABLE, number="width"),
    "fmt": Program(
        """c|crown-margin p|prefix= s|split-only t|tagged-paragraph u|uniform-spacing w|width=
        g|goal=""",
        _FILES,
        T.REPEATABLE,
        number="width",
    ),
    "pr": Program(
        """pages= columns= a|across c|show-control-chars d|double-space D|date-format=
        e|expand-tabs=? F|f|form-feed h|header= i|output-tabs=? J|join-lines l|length= m|merge
        n|number-lines=? N|first-line-number= o|indent= r|no-file-warnings s|separator=?
        S|sep-string=? t|omit-header T|omit-pagination v|show-nonprinting w|width= W|page-width=""",
        _FILES,
        T.REPEATABLE,
        number="columns",
        nondeterminism=[NondeterminismRule(Source.FILE_TIMES)],
    ),
    "expand": Program("i|initial t|tabs=", _FILES, T.REPEATABLE, number="tabs"),
    "unexpand": Program("a|all first-only t|tabs=", _FILES, T.REPEATABLE, number="tabs"),
    "column": Program(
        """t|table n|table-name= O|table-order= N|table-columns= l|table-columns-limit=
        E|table-noextreme= d|table-noheadings e|table-header-repeat H|table-hide= R|table-right=
        T|table-truncate= W|table-wrap= L|keep-empty-lines J|json r|tree= i|tree-id=
        p|tree-parent= c|output-width= o|output-separator= s|separator= x|fillrows h|help
        V|version""",
        _FILES,
        T.REPEATABLE,
    ),
    "shuf": Program(
        """e|echo i|input-range= n|head-count= o|output= random-source=< r|repeat
        z|zero-terminated""",
        _FILES,
        T.REORDERS,
        nondeterminism=[NondeterminismRule(Source.CHANCE)],
    ),
    "tsort": Program("", _FILES, T.REPEATABLE),
    "tee": Program(
        "a|append i|ignore-interrupts p output-error=?",
        OperandKind.WORDS,
        T.MAKES_FILES | T.READS_STDIN,
    ),
    "od": Program(
        """A|address-radix= endian= j|skip-bytes= N|read-bytes= S|(strings)= strings=? t|format=
        v|output-duplicates w|width=? traditional a b c d f i l o s x h B D F H I L O X e""",
        _FILES,
        T.REPEATABLE,
    ),
    "hexdump": Program(
        """b|one-byte-octal c|one-byte-char C|canonical d|two-bytes-decimal o|two-bytes-octal
        x|two-bytes-hex L|color=? e|format= f|format-file=< n|length= s|skip= v|no-squeezing
        h|help V|version""",
        _FILES,
        T.REPEATABLE,
    ),
    # xxd reads only the first letter of an option, so `roles` shortens `-ps` and `-len`.
    "xxd": Program(
        "a b C c= E e g= h i l= n= o= p r d s= u v R=",
        OperandKind.FILE_THEN_OUTPUT,
        in_order=True,
    ),
    "strings": Program(
        """a|all d|data f|print-file-name n|bytes= t|radix= w|include-all-whitespace o T|target=
        e|encoding= U|unicode= s|output-separator= h|help v|V|version""",
        _FILES,
        T.REPEATABLE,
        number="bytes",
    ),
    "iconv": Program(
        "f|from-code= t|to-code= l|list c o|output= s|silent verbose usage V|version",
        _FILES,
        T.REPEATABLE,
        unrepeatable_options="output",
    ),
    "diff": Program(
        """normal q|brief s|report-identical-files c|(context) C|(context)= context=? u|(unified)
        U|(unified)= unified=? e|ed n|rcs y|side-by-side W|width= left-column
        suppress-common-lines p|show-c-function F|show-function-line= L|label= t|expand-tabs
        T|initial-tab tabsize= suppress-blank-empty l|paginate r|recursive no-dereference
        N|new-file P|unidirectional-new-file ignore-file-name-case no-ignore-file-name-case
        x|exclude= X|exclude-from=< S|starting-file= from-file=< to-file=< i|ignore-case
        E|ignore-tab-expansion Z|ignore-trailing-space b|ignore-space-change w|ignore-all-space
        B|ignore-blank-lines I|ignore-matching-lines= a|text strip-trailing-cr D|ifdef=
        old-group-format= new-group-format= changed-group-format= unchanged-group-format=
        line-format= old-line-format= new-line-format= unchanged-line-format= d|minimal
        horizon-lines= H|speed-large-files color=? palette= binary v|version""",
        _FILES,
        T.REPEATABLE | T.BENIGN_EXIT_STATUS | T.INSPECTS_CONTENTS | T.CONTINUES_ON_ERROR,
        number="context",
        glob_options="exclude",
    ),
    "cmp": Program(
        "b|print-bytes i|ignore-initial= l|verbose n|bytes= s|quiet|silent v|version",
        _FILES,
        T.REPEATABLE | T.BENIGN_EXIT_STATUS | T.INSPECTS_CONTENTS,
    ),
    "sum": Program("r s|sysv", _FILES, T.REPEATABLE),
    "split": Program(
        """a|suffix-length= additional-suffix= b|bytes= C|line-bytes= d numeric-suffixes=? x
        hex-suffixes=? e|elide-empty-files filter= l|lines= n|number= t|separator= u|unbuffered
        verbose""",
        OperandKind.FILE_THEN_OUTPUT,
        number="lines",
    ),
    **dict.fromkeys(("base32", "base64"), _ENCODER),
    **dict.fromkeys(("gzip", "bzip2", "xz"), _declare_compressor()),
    "zstd": Program(
        "c|stdout d|decompress|uncompress l|list t|test o= D=< T|threads=?", _FILES, complete=False
    ),
    "pdftotext": Program(
        "f= l= r= x= y= W= H= fixed= colspacing= enc= eol= opw= upw=",
        OperandKind.FILE_THEN_OUTPUT,
        complete=False,
    ),
    "gunzip": _declare_compressor(helpers="gzip"),
    "zcat": _declare_compressor(T.REPEATABLE, helpers="gzip"),
    **dict.fromkeys(("bzcat", "xzcat", "zstdcat"), _declare_compressor(T.REPEATABLE)),
    **dict.fromkeys(("md5sum", "b2sum", "cksum", "shasum"), _CHECKSUM),
    **{f"sha{bits}sum": _CHECKSUM for bits in (1, 224, 256, 384, 512)},
    "hd": ProgramAlias("hexdump"),
    **dict.fromkeys(("diff3", "sdiff"), Program(helpers="diff")),
    "zcmp": Program(helpers="zdiff gzip cmp expr sed"),
    "zdiff": Program(helpers="gzip diff expr sed"),
}
