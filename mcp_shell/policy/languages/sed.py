"""The inspector for sed's `w`, `W` and `e` commands, and the `w` and `e` flags of `s`."""

from collections.abc import Iterator

from mcp_shell.command.invocation import Invocation
from mcp_shell.command.languages.sed import parse_sed
from mcp_shell.policy.refusal import Code, PolicyRefusal, format_inline_code, is_stream_path


def inspect_sed(invocation: Invocation) -> Iterator[PolicyRefusal]:
    # An expansion in a sed script is usually a line number, and a digit is also valid in a regex.
    script = "\n".join(text.format_with_placeholder("1") for text in invocation.text_args)
    if "w" not in script and "W" not in script and "e" not in script:
        return
    # sed opens the files of `w` while it parses the script, so commands before a syntax error
    # count.
    for command in parse_sed(script).commands:
        command_text = script[slice(*command.span)]
        word = next(
            (
                t.word
                for t in invocation.text_args
                if command_text in t.format_with_placeholder("1")
            ),
            invocation.text_args[0].word,
        )
        if command.name == "e" or "e" in command.flags:
            message = (
                f"sed's {format_inline_code(command_text)} runs text as a command. Run that "
                "command directly."
            )
            yield PolicyRefusal(Code.UNCHECKED_CODE, message, word)
        elif "w" in command.name.lower() + command.flags and not is_stream_path(command.argument):
            if not command.argument:
                continue  # sed rejects this itself.
            message = (
                f"sed's {format_inline_code(command_text)} writes a file. Use p, with -n, to print "
                "the lines."
            )
            yield PolicyRefusal(Code.WRITING_FORM, message, word)
