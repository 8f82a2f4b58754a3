"""Declarations of git's global options and of the subcommands that a policy allows."""

from functools import partial

from mcp_shell.command.grammar import OperandKind
from mcp_shell.command.program import (
    NondeterminismRule,
    NondeterminismSource as Source,
    Program,
    ProgramDeclarations,
    Trait as T,
)

_DIFF_OPTIONS = """p|u|patch s|no-patch U|unified=? output= output-indicator-new=
    output-indicator-old=
    output-indicator-context= raw patch-with-raw indent-heuristic minimal patience histogram
    anchored= diff-algorithm= stat=? stat-width= stat-name-width= stat-count= compact-summary
    numstat shortstat X|dirstat=? cumulative dirstat-by-file=? summary patch-with-stat z name-only
    name-status submodule=? color=? color-moved=? color-moved-ws= word-diff=? word-diff-regex=
    color-words=? renames rename-empty check ws-error-highlight= full-index binary abbrev=?
    B|break-rewrites=? M|find-renames=? C|find-copies=? find-copies-harder D|irreversible-delete
    l= diff-filter= S= G= find-object= pickaxe-all pickaxe-regex O=< skip-to= rotate-to= R
    relative=? a|text ignore-cr-at-eol ignore-space-at-eol b|ignore-space-change
    w|ignore-all-space ignore-blank-lines I|ignore-matching-lines= inter-hunk-context=
    W|function-context exit-code quiet ext-diff textconv ignore-submodules=? src-prefix=
    dst-prefix= no-prefix default-prefix line-prefix= """
_REVISION_OPTIONS = """n|max-count= skip= since|after= since-as-filter= until|before= author=
    committer=
    grep-reflog= grep= all-match invert-grep i|regexp-ignore-case basic-regexp E|extended-regexp
    F|fixed-strings P|perl-regexp remove-empty merges min-parents=? max-parents=? first-parent not
    all branches=? tags=? remotes=? glob= exclude= reflog alternate-refs single-worktree
    ignore-missing bisect stdin cherry-mark cherry-pick left-only right-only cherry g|walk-reflogs
    merge boundary simplify-by-decoration show-pulls full-history dense sparse simplify-merges
    ancestry-path=? date-order author-date-order topo-order reverse no-walk=? do-walk pretty=?
    format=? abbrev-commit oneline encoding= expand-tabs=? notes=? show-signature relative-date
    date= parents children left-right graph show-linear-break=? count objects """
_LOG_OPTIONS = """follow decorate=? decorate-refs= decorate-refs-exclude= clear-decorations source
    mailmap
    use-mailmap full-diff log-size L= m c cc r t root diff-merges= remerge-diff q|quiet """
_REF_OPTIONS = """contains= no-contains= merged= no-merged= points-at= sort= format= color=?
    column=?
    i|ignore-case omit-empty """


_declare_subcommand = partial(Program, negates=True)
# These exit with 128 on failure, which cannot be mistaken for a benign exit status.
_READ_ONLY_TRAITS = T.REPEATABLE | T.PREFIXES_ERRORS

# git adds options to these in every release, so an unlisted option is not treated as an error.
_HISTORY = _declare_subcommand(
    _DIFF_OPTIONS + _REVISION_OPTIONS + _LOG_OPTIONS,
    traits=_READ_ONLY_TRAITS,
    benign_exit_options="quiet exit-code",
    number="max-count",
    complete=False,
)
_COMPARISON = _declare_subcommand(
    _DIFF_OPTIONS + "cached|staged merge-base no-index r t root",
    traits=T.REPEATABLE | T.BENIGN_EXIT_STATUS,
    complete=False,
)
_BLAME = _declare_subcommand(
    """b root show-stats L= l t S=< reverse first-parent p|porcelain line-porcelain incremental
    encoding= contents=< date= progress M=? C=? ignore-rev= ignore-revs-file=< color-lines
    color-by-age c f|show-name n|show-number s e|show-email w abbrev=? since=""",
    traits=_READ_ONLY_TRAITS,
    complete=False,
)

_SUBCOMMANDS = {
    **dict.fromkeys(("log", "show", "whatchanged", "rev-list"), _HISTORY),
    "reflog": _declare_subcommand(
        _DIFF_OPTIONS + _REVISION_OPTIONS + _LOG_OPTIONS,
        number="max-count",
        complete=False,
    ),
    "stash": _declare_subcommand(
        _DIFF_OPTIONS + _REVISION_OPTIONS + "m|message= u|include-untracked only-untracked",
        complete=False,
    ),
    "format-patch": _declare_subcommand(
        _DIFF_OPTIONS + "stdout o|output-directory=", complete=False
    ),
    "archive": _declare_subcommand(
        "format= prefix= o|output= remote= exec= l|list", complete=False
    ),
    **dict.fromkeys(("diff", "diff-tree", "diff-index", "diff-files", "range-diff"), _COMPARISON),
    **dict.fromkeys(("blame", "annotate"), _BLAME),
    "shortlog": Program(
        _REVISION_OPTIONS + "n|numbered s|summary e|email c|(committer) w=? group= output=",
        traits=T.REPEATABLE,
        number="max-count",
        complete=False,
    ),
    "status": _declare_subcommand(
        """v|verbose s|short b|branch show-stash ahead-behind porcelain=? long z|null
        u|untracked-files=? ignored=? ignore-submodules=? column=? renames M|find-renames=?""",
        OperandKind.PATHS,
        _READ_ONLY_TRAITS,
    ),
    "grep": Program(
        """cached no-index untracked exclude-standard recurse-submodules v|invert-match
        i|ignore-case w|word-regexp a|text I textconv r|recursive max-depth= E|extended-regexp
        G|basic-regexp F|fixed-strings P|perl-regexp n|line-number column h|(no-filename)
        H|(with-filename) full-name l|files-with-matches|name-only L|files-without-match z|null
        o|only-matching c|count color=? break heading C|context= B|before-context=
        A|after-context= threads= p|show-function W|function-context f|(file)=< e|(regexp)= and
        or not q|quiet all-match O|open-files-in-pager=? ext-grep m|max-count=""",
        OperandKind.TEXT_THEN_FILES,
        T.REPEATABLE | T.BENIGN_EXIT_STATUS,
        number="context",
        texts=("regexp", "file"),
        negates=True,
    ),
    "ls-files": _declare_subcommand(
        """z t v f c|cached d|deleted m|modified o|others i|ignored s|stage k|killed directory eol
        empty-directory u|unmerged resolve-undo x|exclude= X|exclude-from=< exclude-per-directory=
        exclude-standard full-name recurse-submodules error-unmatch with-tree= abbrev=? debug
        deduplicate sparse format=""",
        OperandKind.PATHS,
        _READ_ONLY_TRAITS,
    ),
    "ls-tree": _declare_subcommand(
        "d r t z l|long name-only name-status object-only full-name full-tree format= abbrev=?",
        traits=T.REPEATABLE,
    ),
    "branch": _declare_subcommand(
        _REF_OPTIONS
        + """v|verbose q|quiet t|track=? u|set-upstream-to= unset-upstream r|remotes abbrev=? a|all
        d|delete D m|move M c|copy C l|list show-current create-reflog edit-description f|force
        recurse-submodules""",
        traits=_READ_ONLY_TRAITS,
    ),
    "tag": _declare_subcommand(
        _REF_OPTIONS
        + """l|list n=? d|delete v|verify a|annotate m|message= F|file=< e|edit s|sign cleanup=
        u|local-user= f|force create-reflog""",
        traits=T.REPEATABLE,
    ),
    "for-each-ref": _declare_subcommand(
        _REF_OPTIONS + "s|shell p|perl python tcl count= exclude=", complete=False
    ),
    "config": _declare_subcommand(
        """global system local worktree f|file=< blob= get get-all get-regexp get-urlmatch
        replace-all add unset unset-all rename-section remove-section l|list fixed-value e|edit
        get-color get-colorbool t|type= bool int bool-or-int bool-or-str path expiry-date z|null
        name-only includes show-origin show-scope default= all regexp value= url= show-names""",
        traits=T.BENIGN_EXIT_STATUS,
    ),
    "remote": _declare_subcommand("v|verbose n push all", complete=False),
    "symbolic-ref": _declare_subcommand(
        "q|quiet d|delete short recurse m=", benign_exit_options="quiet"
    ),
    "hash-object": _declare_subcommand(
        "t= w stdin stdin-paths no-filters literally path=", OperandKind.FILES
    ),
    "notes": _declare_subcommand("ref=", complete=False),
    "fsck": _declare_subcommand(
        """v|verbose unreachable dangling tags root cache reflogs full connectivity-only strict
        lost-found progress name-objects references"""
    ),
    "apply": _declare_subcommand(
        """exclude= include= p= no-add stat numstat summary check index N|intent-to-add cached
        unsafe-paths apply 3|3way build-fake-ancestor= z C= whitespace= ignore-space-change
        ignore-whitespace R|reverse unidiff-zero reject allow-overlap v|verbose q|quiet
        inaccurate-eof recount directory= allow-empty""",
        OperandKind.FILES,
    ),
    "init": _declare_subcommand(
        "q|quiet bare b|initial-branch= template= separate-git-dir= object-format=",
        complete=False,
    ),
    "rebase": _declare_subcommand("x|exec= onto= s|strategy= X|strategy-option=", complete=False),
    "add": _declare_subcommand("p|patch i|interactive e|edit", complete=False),
    "commit": _declare_subcommand(
        "m|message= F|file=< author= date= u|untracked-files=? v|verbose p|patch interactive",
        complete=False,
    ),
    "clean": _declare_subcommand(
        "q|quiet n|dry-run f|force i|interactive d e|exclude= x X", OperandKind.PATHS
    ),
    "cat-file": _declare_subcommand(
        """t s e p textconv filters path= batch=? batch-check=? batch-command=? batch-all-objects
        buffer unordered follow-symlinks allow-unknown-type use-mailmap z Z""",
        complete=False,
    ),
    "rev-parse": Program(traits=_READ_ONLY_TRAITS, benign_exit_options="quiet q"),
    "check-ignore": Program(traits=T.REPEATABLE | T.BENIGN_EXIT_STATUS),
    **dict.fromkeys(("merge-base", "show-ref"), Program(traits=T.BENIGN_EXIT_STATUS)),
}

PROGRAMS: ProgramDeclarations = {
    "git": Program(
        """C|(chdir)=/ c|(config)= config-env= exec-path=? html-path man-path info-path p|paginate
        P|no-pager git-dir=/ work-tree=/ namespace= bare no-replace-objects no-lazy-fetch no-advice
        literal-pathspecs glob-pathspecs noglob-pathspecs icase-pathspecs no-optional-locks
        list-cmds= attr-source= v|version h|help""",
        traits=T.TESTS_EXISTENCE | T.OPENS_ANY_FILE,
        nondeterminism=[
            NondeterminismRule(
                Source.CLOCK,
                "since after until before relative-date",
                r"%[ac][rh]|date[=:](relative|human)",
            )
        ],
        # The first four substitute for diff drivers and git-lfs; `git submodule` is a script.
        helpers="cat diff sha256sum wc basename sed uname gettext envsubst gettext.sh",
        error_prefix="fatal: ",
        subcommands=_SUBCOMMANDS,
        in_order=True,
        abbreviates=False,
    )
}
