"""Classification of failed calls by their error output."""

from enum import StrEnum

from mcp_shell.core import error_kinds
from mcp_shell.core.model import CallRecord


class FailureCause(StrEnum):
    PATH_NOT_FOUND = "path_not_found"
    BAD_OPTION = "bad_option"
    WRONG_FILE_TYPE = "wrong_file_type"
    WRONG_ENVIRONMENT = "wrong_environment"
    OTHER = "other"


# If a line matches two causes, the earlier entry takes precedence.
_ERROR_PHRASES = {
    FailureCause.WRONG_ENVIRONMENT: error_kinds.ENVIRONMENT,
    FailureCause.PATH_NOT_FOUND: error_kinds.PATH_NOT_FOUND,
    FailureCause.WRONG_FILE_TYPE: error_kinds.WRONG_FILE_TYPE,
    FailureCause.BAD_OPTION: error_kinds.INVALID_OPTION,
}
_SCANNED_CHARS = 1000


def classify_failure(call: CallRecord) -> FailureCause:
    """Return the cause of the failed `call`, based on its last recognized error message.

    The last message is used because the last command determines the exit status.
    """
    if call.failure_cause in FailureCause:
        return FailureCause(call.failure_cause or "")
    # Many logs, and any `2>&1`, put error messages on stdout.
    output_text = (call.stderr.text or call.stdout.text).lower()
    if len(output_text) > 2 * _SCANNED_CHARS:
        output_text = f"{output_text[:_SCANNED_CHARS]}\n{output_text[-_SCANNED_CHARS:]}"
    matched_cause, last_line_index = None, -1
    for cause, phrases in _ERROR_PHRASES.items():
        for phrase in phrases:
            if (
                phrase in output_text
                and (line_index := output_text.count("\n", 0, output_text.rfind(phrase)))
                > last_line_index
            ):
                matched_cause, last_line_index = cause, line_index
    if matched_cause is None:
        # Bash exits with 126 or 127 if it cannot execute or find a program.
        return (
            FailureCause.WRONG_ENVIRONMENT if call.exit_code in (126, 127) else FailureCause.OTHER
        )
    return matched_cause
