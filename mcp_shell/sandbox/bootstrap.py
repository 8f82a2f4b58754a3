"""The protocol that sends one command to an already running bash.

The job is a single `eval`: setup code, then the command itself, unchanged and still on line 1.
"""

import re
import shlex
from collections.abc import Mapping
from enum import Enum

SCRIPT_FD = 3
"""The file descriptor from which an idle bash reads its job, up to EOF."""
TRACE_FD = 200
"""The file descriptor to which bash writes its execution trace."""
COPY_FD = 201
"""The file descriptor that receives a copy of a filter's input, after a `COPY_HEADER`."""
COPY_HEADER = re.compile(rb"\0__mcp_copy (\d{1,9})\n")

BOOTSTRAP = (
    # A warm-up, so that the pages of bash that a job needs are loaded before a call arrives.
    """eval 'cd /; SECONDS=0; unset OLDPWD; : "$BASH"; echo -n; exec 9<&-'; """
    "case $BASH_VERSION in "
    f"3.* | 4.0.*) IFS= read -r -d '' __mcp_job <&{SCRIPT_FD};; "
    # -N reads blocks, not bytes. Older versions then corrupt UTF-8 unless the locale is C.
    f"4.* | 5.[01].*) LC_ALL=C IFS= read -r -N 16777216 __mcp_job <&{SCRIPT_FD};; "
    f"*) IFS= read -r -N 16777216 __mcp_job <&{SCRIPT_FD};; esac; "
    f'exec {SCRIPT_FD}<&-; eval "$__mcp_job"'
)
"""The script of an idle shell, which is started as `bash -c BOOTSTRAP bash`."""

MIN_XTRACEFD_VERSION = (4, 1)
"""The first bash version that supports BASH_XTRACEFD."""
MAX_TRACED_COMMANDS = 2_000
"""The number of commands after which a shell stops tracing, so that long loops stay fast."""

# The DEBUG trap increments a counter before each command. That arithmetic is itself traced, and PS4
# adds the statuses of the previous pipeline. `(( ))` preserves `$_`, and the function receives it
# as an argument to restore it. A new subshell gets an EXIT trap, because no later command would
# report the status of its last one. The empty ERR trap prevents bash from replacing a `$(...)`
# subshell with its only command.
_XTRACE_SETUP = (
    "__mcp_enter() { "
    f"if ((__mcp_n >= {MAX_TRACED_COMMANDS})); then set +x; trap - DEBUG EXIT; "
    "else __mcp_pid=$BASHPID; trap '((__mcp_end=1))' EXIT; fi; }; "
    f"__mcp_pid=$$ __mcp_n=0 BASH_XTRACEFD={TRACE_FD} "
    "PS4='\x1e$BASHPID $__mcp_pid $__mcp_n ${PIPESTATUS[@]-}"
    "\x1f${PWD-}\x1f${BASH_COMMAND%%'$'\\n''*}\x1f'; "
    "set -ET; trap '' ERR; trap '((__mcp_end=1))' EXIT; "
    f"trap '((++__mcp_n < {MAX_TRACED_COMMANDS} && __mcp_pid == BASHPID)) || __mcp_enter \"$_\"' "
    "DEBUG; "
    "set -x; "
)
# An older bash traces only to stderr, so the DEBUG trap itself reports each command and the
# previous one in the same shell. The expanded arguments are unavailable. The EXIT and ERR traps
# only trigger it once more, to report the status of a shell's last command. Under `set -e` no EXIT
# trap is set, because it would turn the status of an unbound variable error into 0.
_TRAP_SETUP = (
    "__mcp_tell() { "
    "__mcp_seen=${PIPESTATUS[*]/%/ } __mcp_last=$__mcp_this "
    "__mcp_this=\"$((++__mcp_n)) ${BASH_COMMAND%%$'\\n'*}\"; "
    "builtin printf '\x1e%s\x1f%s\x1f%s\x1f%s\x1f' "
    f'"$__mcp_this" "$__mcp_last" "$__mcp_seen" "${{PWD-}}" >&{TRACE_FD}; '
    f"if ((__mcp_n >= {MAX_TRACED_COMMANDS})); then trap - DEBUG EXIT ERR; "
    'elif [[ $- == *e* ]]; then trap - EXIT; else trap "$__mcp_end" EXIT; fi; }; '
    f"""__mcp_end='builtin printf "\x1e%s\x1f%.0s" "$__mcp_this" "$_" >&{TRACE_FD}' """
    """__mcp_n=0 __mcp_this=; set -ET; trap "$__mcp_end" ERR; trap '__mcp_tell "$_"' DEBUG; """
)
_STATUSES_SUFFIX = (
    f'\nset -- "${{PIPESTATUS[@]}}"; echo "$*" >&{TRACE_FD}; exec >&- 2>&-; exit "${{!#}}"'
)


class TraceMode(Enum):
    """The prefix and suffix that wrap a command. The guard selects a mode for each command."""

    PLAIN = "", ""
    EXIT = "", "\nbuiltin exit"
    """Exits from inside the eval, whose own status would trigger the script's ERR trap again."""
    STATUSES = "", _STATUSES_SUFFIX
    """Reports the exit statuses of a single pipeline, and then closes stdout and stderr."""
    TRACE = f'{_XTRACE_SETUP}: "$BASH"; ', "\nbuiltin exit"
    """Traces every command; the suffix reports the statuses of the last pipeline."""
    TRAPS = f'{_TRAP_SETUP}: "$BASH"; ', "\nbuiltin exit"
    """Like TRACE, for a bash without BASH_XTRACEFD."""


def format_copy_redirects(tee: str, offset: int) -> str:
    """Return the redirects that copy the stdin of the pipeline stage at `offset` to `COPY_FD`.

    A process substitution adds no stage, so `PIPESTATUS` and pipefail are unaffected. The second
    one kills `tee` when the stage exits, so that `head` closes the producer's pipe as it normally
    does. Neither is traced.
    """
    copy = (
        f"builtin printf '\\0__mcp_copy {offset}\\n'; exec {shlex.quote(tee)} /dev/fd/{COPY_FD + 1}"
    )
    stop = 'builtin trap - EXIT; builtin read -r _ || builtin kill -PIPE "$!"'
    untraced = f"2>/dev/null {TRACE_FD}>/dev/null"
    return (
        f"< <({{ {copy}; }} {COPY_FD + 1}>&1 >&{COPY_FD} {untraced}) "
        f"{COPY_FD + 1}> >({{ {stop}; }} >/dev/null {untraced})"
    )


def encode_job(
    command: str, cwd: str, mode: TraceMode, variables: Mapping[str, str] = frozendict()
) -> bytes:
    prefix, suffix = mode.value
    exports = "".join(f"export {name}={shlex.quote(value)}; " for name, value in variables.items())
    setup = f'cd -- {shlex.quote(cwd)} || exit; SECONDS=0; unset OLDPWD __mcp_job; : "$BASH"; '
    return f"{exports}{setup}{prefix}{command}{suffix}".encode(errors="surrogateescape")
