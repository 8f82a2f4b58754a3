"""The inspector for Python code that explicitly writes a file or starts a program."""

import re
from collections.abc import Iterator

from mcp_shell.command.invocation import Invocation
from mcp_shell.policy.refusal import (
    Code,
    CommandEdit,
    PolicyRefusal,
    ShellCode,
    format_argument,
    format_inline_code,
)
lazy from mcp_shell.policy.languages.python_calls import SubprocessCall, iter_side_effects

_CACHE_PREFIX_VARIABLE = "PYTHONPYCACHEPREFIX"
# Most code contains none of these, and then does not need to be parsed.
_SIDE_EFFECT_HINT = re.compile(
    r"open|write|\bos\b|shutil|subprocess|[pP]ath|File|to_|save|exec|eval|system|__import__"
    r"|unlink|touch|[mr][km]dir|chmod|link_to|extractall|inplace"
)


def check_bytecode_writes(invocation: Invocation) -> Iterator[PolicyRefusal]:
    """Yield a refusal if `invocation` compiles to __pycache__, which needs the namespace tier."""
    module = invocation.get_option_value("m") if invocation.family == "python" else None
    if (
        module
        and module.value in ("py_compile", "compileall")
        and _CACHE_PREFIX_VARIABLE not in invocation.node.script.source
    ):
        message = (
            f"{format_argument(module)} would write to __pycache__. Redirect the cache to $TMPDIR."
        )
        start = invocation.node.start
        edit = CommandEdit(start, start, f'{_CACHE_PREFIX_VARIABLE}="$TMPDIR" ')
        yield PolicyRefusal(Code.WRITING_FORM, message, module.word, edit)


def inspect_python(invocation: Invocation) -> Iterator[PolicyRefusal | ShellCode]:
    if (module := invocation.get_option_value("m")) and module.value == "json.tool":
        paths = [arg for arg in invocation.operands if not re.fullmatch(r"-.*|[0-9]+", arg.prefix)]
        if paths[1:]:
            message = f"json.tool would write to {format_argument(paths[1])}. Remove that operand."
            yield PolicyRefusal(Code.WRITING_FORM, message, paths[1].word)
    for code_arg in invocation.text_args:
        code = code_arg.format_with_placeholder("_")
        if _SIDE_EFFECT_HINT.search(code):
            for effect in iter_side_effects(code):
                if isinstance(effect, SubprocessCall):
                    yield ShellCode(effect.command, code_arg)
                    continue
                message = (
                    f"Python's {format_inline_code(effect.call)} would modify a file. Only $TMPDIR "
                    "is "
                    'writable: start the path with os.environ["TMPDIR"], or use tempfile.'
                )
                yield PolicyRefusal(Code.WRITING_FORM, message, code_arg.word)
