"""Classification of error lines by the messages of GNU, BSD, git, Python, Node and Go.

Matching lowercase substrings is several times faster than one regular expression.
"""

ErrorKind = tuple[str, ...]


def _split_phrases(text: str) -> ErrorKind:
    return tuple(phrase for line in text.splitlines() for phrase in line.lstrip().split("|"))


PERMISSION_DENIED = _split_phrases("permission denied|operation not permitted")
ENVIRONMENT = PERMISSION_DENIED + _split_phrases(
    """command not found|: not found|executable file not found|bad interpreter|unbound variable
    not a git repository|does not have any commits yet|dubious ownership|read-only file system
    no module named|importerror:|cannot find module|go.mod file not found|improperlyconfigured
    error while loading shared libraries|externally-managed-environment
    could not resolve host|network is unreachable|connection refused"""
)
PATH_NOT_FOUND = _split_phrases(
    """no such file or directory|filenotfounderror|file or directory not found|no matches found:
    did not match any file|path not in the working tree|does not exist in '|can't cd to"""
)
NOT_FOUND = PATH_NOT_FOUND + _split_phrases("no such file|can't cd|cannot open|not exist")
IS_DIRECTORY = _split_phrases("is a directory")
WRONG_FILE_TYPE = IS_DIRECTORY + _split_phrases(
    """not a directory|not a regular file|not in gzip format|not look like a tar archive
    file format not recognized|cannot execute binary file
    unicodedecodeerror|jsondecodeerror|parse error: invalid"""
)
INVALID_OPTION = tuple(
    f"{adjective} {noun}"
    for adjective in ("unrecognized", "unknown", "invalid", "illegal")
    for noun in ("option", "flag", "argument")
) + _split_phrases(
    """unknown predicate|unknown primary|unknown switch|not an option|no such option|is ambiguous
    flag provided but not defined|error parsing flag|requires an argument|requires a value
    unexpected argument|missing argument|missing operand|extra operand|illegal line count
    invalid number|invalid context length|invalid max count|invalid field|is not a git command
    paths must precede expression|usage: |--help' for more information"""
)
USAGE_ERROR = INVALID_OPTION + _split_phrases(
    """invalid|unrecognized|illegal|unknown command|usage:|--help|must precede|expected|unmatched
    syntax error|syntaxerror|parse error|compile error|unterminated|trailing backslash"""
)
"""An invalid option, pattern or program."""
GNU_USAGE_ERROR = _split_phrases("invalid option|--help'|cannot read file system|unknown predicate")
BROKEN_PIPE = _split_phrases("broken pipe|brokenpipe|epipe|pipe to stdout was broken|signal 13")
ANY_ERROR = NOT_FOUND + USAGE_ERROR + IS_DIRECTORY + ("error",)


def matches_error_kind(kind: ErrorKind, *lines: str) -> bool:
    """Return True if any of `lines` reports an error of the given `kind`."""
    lowercase_text = "\n".join(lines).lower()
    return any(phrase in lowercase_text for phrase in kind)
