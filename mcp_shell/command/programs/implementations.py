"""The GNU options and features that the BSD, busybox and ugrep implementations do not support.

The other modules declare the GNU grammars. BSD means Apple's implementation, according to its
source code. busybox is Debian's build of 1.35. uutils has no option list, because each release adds
missing options.
"""

from enum import StrEnum
from typing import NamedTuple


class Flavor(StrEnum):
    """The implementation of a program. `Invocation.family` identifies the program itself."""

    GNU = "GNU"
    BSD = "BSD"
    BUSYBOX = "busybox"
    UUTILS = "uutils"
    UGREP = "ugrep"


class SupportedOptions(NamedTuple):
    """The GNU options that an implementation supports with the same meaning."""

    short_options: str
    """The short options. As in getopt, a leading `+` stops parsing at the first operand."""
    long_options: str = ""


class MissingFeature(NamedTuple):
    """A GNU feature that `flavors` do not support, and the alternative to use."""

    flavors: tuple[Flavor, ...]
    options: str
    """The option names or, if `pattern` is set, the feature's name in messages."""
    alternative: str
    pattern: str = ""
    """A regex that is searched for in the newline-joined arguments."""
    probe_command: str = ""
    """For a feature that is silently ignored, a command that then prints nothing."""


_BSD, _BUSYBOX, _UUTILS = (Flavor.BSD,), (Flavor.BUSYBOX,), (Flavor.UUTILS,)
_BSD_AND_BUSYBOX = _BSD + _BUSYBOX

SUPPORTED_OPTIONS = {
    Flavor.BSD: {
        "basename": SupportedOptions("+as"),
        "cat": SupportedOptions("+benstuv"),
        "comm": SupportedOptions("+123"),
        "cut": SupportedOptions("+bcdfns"),
        "date": SupportedOptions("+IRfru"),
        "du": SupportedOptions("+BHLPacdhklmstx", "si"),
        "grep": SupportedOptions(
            "ABCDEFGHILRUVabcdefhilmnoqrsuvwxyz",
            """after-context basic-regexp before-context binary binary-files byte-offset color
            colour context count devices directories exclude exclude-dir extended-regexp file
            files-with-matches files-without-match fixed-strings ignore-case include invert-match
            label line-buffered line-number line-regexp max-count no-filename no-messages null
            null-data only-matching quiet recursive regexp silent text version with-filename
            word-regexp""",
        ),
        "head": SupportedOptions("+cn", "bytes lines"),
        "join": SupportedOptions("+12aejotv"),
        "ls": SupportedOptions("+1ABCDFGHILRSTUXabcdfghiklmnopqrstuvwx", "color"),
        "nl": SupportedOptions("+bdfhilnpsvw"),
        "paste": SupportedOptions("+ds"),
        "realpath": SupportedOptions("+q"),
        "sed": SupportedOptions("+Eefilnru"),
        "stat": SupportedOptions("+Lft"),
        "tail": SupportedOptions("+Fcfnqv", "bytes lines quiet silent verbose"),
        "tr": SupportedOptions("+Ccds"),
        "uniq": SupportedOptions(
            "+Dcdfisu", "all-repeated count ignore-case repeated skip-chars skip-fields unique"
        ),
        "wc": SupportedOptions("+Lclmw"),
        "xargs": SupportedOptions(
            "+0EILPnoprstx",
            "exit interactive max-args max-chars max-procs no-run-if-empty null verbose",
        ),
    },
    Flavor.BUSYBOX: {
        "basename": SupportedOptions("as"),
        "cat": SupportedOptions("Abentuv"),
        "cmp": SupportedOptions("lns"),
        "comm": SupportedOptions("123"),
        "cut": SupportedOptions("bcdfns"),
        "date": SupportedOptions("IRdrsu", "date reference rfc-2822 set utc"),
        "diff": SupportedOptions(
            "BELNSTUabdipqrstuw",
            """brief expand-tabs ignore-all-space ignore-blank-lines ignore-case ignore-space-change
            ignore-tab-expansion initial-tab label minimal new-file recursive report-identical-files
            show-c-function starting-file text unified""",
        ),
        "du": SupportedOptions("HLabcdhklmsx"),
        "grep": SupportedOptions("ABCEFHILRacefhilmnoqrsvwxz", "color"),
        "head": SupportedOptions("cnqv"),
        "ls": SupportedOptions(
            "1ACFHLQRSTXacdghiklnprstuvwx", "color full-time group-directories-first"
        ),
        "paste": SupportedOptions("ds"),
        "realpath": SupportedOptions(""),
        "sed": SupportedOptions("Eefinr", "expression file in-place quiet regexp-extended silent"),
        "sort": SupportedOptions("MSTVbcdfgikmnorstuz"),
        "stat": SupportedOptions("Lcft"),
        "tail": SupportedOptions("Fcfnqsv"),
        "tr": SupportedOptions("Ccds"),
        "uniq": SupportedOptions("cdfisuwz"),
        "wc": SupportedOptions("Lclmw"),
        "xargs": SupportedOptions("0EIPaeinprstx", "no-run-if-empty"),
    },
}

MISSING_FEATURES = {
    "cat": [MissingFeature(_BSD, "show-all show-ends show-tabs", "-vet")],
    "cut": [MissingFeature(_BSD_AND_BUSYBOX, "complement output-delimiter", "awk")],
    "date": [
        MissingFeature(_BSD, "date", "-v-1d for a day ago, -r SECONDS, or -j -f FORMAT TEXT"),
        MissingFeature(
            _BUSYBOX, "textual date", "-d @SECONDS", r"^(?:-u?d\n?|--date=)(?!@).*[a-z]{3}"
        ),
    ],
    "du": [
        MissingFeature(_BSD, "bytes apparent-size", "-A"),
        MissingFeature(_BSD, "exclude", "-I PATTERN"),
        MissingFeature(_UUTILS, "dereference-args", "-L"),
    ],
    "find": [
        MissingFeature(_BSD, "printf fprintf", "-exec stat -f '%z %N' {} +"),
        MissingFeature(_BUSYBOX, "printf fprintf ls", "-exec stat -c '%s %n' {} +"),
        MissingFeature(_BSD, "regextype", "find -E"),
        MissingFeature(_BUSYBOX, "regextype iregex", "-name, or a pipe to grep -E"),
        MissingFeature(_BSD, "executable", "-perm +111"),
        MissingFeature(_BSD_AND_BUSYBOX, "readable writable", "-exec test -r {} \\; -print, or -w"),
        MissingFeature(_BSD_AND_BUSYBOX, "xtype", "find -L with -type"),
        MissingFeature(_BSD_AND_BUSYBOX, "daystart", "-mmin"),
        MissingFeature(_BUSYBOX, "newermt newerct newerat", "-mmin, -mtime or -newer FILE"),
        MissingFeature(
            _BUSYBOX, "size in M or G", "k, as in -size +1024k", r"^-size\n[-+]?\d+[MG]$"
        ),
        MissingFeature(
            _BSD,
            "\\| in -regex",
            "find -E with |",
            r"^-i?regex\n.*\\\|",
            probe_command=r"find . -maxdepth 0 -regex 'x\|\.'",
        ),
        MissingFeature(
            _BSD, "expression without a directory", "find .", r"\A(?:-[HLP]\n)?(?:-\w\w|[(!])"
        ),
    ],
    "grep": [
        MissingFeature(
            _BSD_AND_BUSYBOX, "perl-regexp", "grep -E with [0-9] for \\d, or else rg -P"
        ),
        MissingFeature(
            _BUSYBOX, "include exclude exclude-dir", "find with -name and -exec grep, or rg -g"
        ),
        MissingFeature((Flavor.UGREP,), "null-data", "\\n in the pattern"),
    ],
    "head": [
        MissingFeature(
            _BSD, "negative count", "sed '$d' to drop a last line", r"^-(?:[cn]\n?|-\w+=)-\d"
        )
    ],
    "ls": [MissingFeature(_BSD, "full-time time-style", "-lT")],
    "paste": [
        MissingFeature(_BSD, "implicit stdin", "- for the pipe", r"\A(?>(?:-s?d\n.+\n?|-.+\n?)*)\Z")
    ],
    "sed": [
        MissingFeature(_BSD_AND_BUSYBOX, "null-data", "tr, or awk"),
        MissingFeature(
            _BSD,
            "\\+, \\? or \\|",
            "sed -E with +, ? and |",
            r"\A(?!(?s:.*)^-[a-z]*[Er])(?s:.*)(?<!\\)\\[+?|]",
            probe_command=r"echo aa | sed -n '/a\+/p'",
        ),
        MissingFeature(
            _BSD,
            "\\s, \\w or \\b",
            "[[:space:]], [[:alnum:]_], or [[:<:]] and [[:>:]]",
            r"(?<!\\)\\[sSwWb]",
            probe_command=r"echo a | sed -n '/\w/p'",
        ),
    ],
    "sort": [MissingFeature(_BUSYBOX, "human-numeric-sort", "-n on plain numbers, as from du -k")],
    "stat": [
        MissingFeature(
            _BSD, "format printf", "-f, with %z for the size, %m for the time, %N the name"
        )
    ],
    "tail": [MissingFeature(_UUTILS, "bare +N", "-n +N", r"\A\+\d")],
    "xargs": [
        MissingFeature(_BSD_AND_BUSYBOX, "delimiter", "tr '\\n' '\\0' | xargs -0"),
        MissingFeature(_BSD, "arg-file", "< FILE"),
        MissingFeature(_BUSYBOX, "max-lines", "-n, or -I {}"),
    ],
}
