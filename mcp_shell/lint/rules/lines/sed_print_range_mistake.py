import re
from collections.abc import Iterator

from mcp_shell.command.languages.sed import SedCommand, parse_sed
from mcp_shell.lint.analysis import stages
from mcp_shell.lint.analysis.edits import add_option, build_fixed_command, get_location_node
from mcp_shell.lint.context import LintContext
from mcp_shell.lint.rule import Violation, rule


@rule(
    invalid_examples=[
        "sed '2,3p' data/nums.txt",
        "cat logs/app.log | sed -e '/ERROR/p'",
        "sed -E 's/.*code=([0-9]+)/\\1/p' logs/app.log",
        "sed -n '6,3p' logs/app.log",
        "sed -n 's/ERROR/E/' logs/app.log",
    ],
    valid_examples=[
        "sed -n '2,3p' data/nums.txt",
        "sed --quiet '2,+1p' data/nums.txt",
        "sed '2,3p;d' data/nums.txt",
        "sed 's/p/q/' data/fruit.txt",
        "sed -n '$=' data/nums.txt",
    ],
)
def sed_print_range_mistake(context: LintContext) -> Iterator[Violation]:
    """A sed script does not print exactly the lines that it selects.

    Without `-n`, sed prints every line, and `p` prints the selected lines a second time. With `-n`
    and no `p`, it prints nothing. A range that ends before it starts selects only its first line.
    """
    for sed in context.command.get_invocations("sed"):
        script_text = stages.get_program_text(sed)
        is_quiet = sed.has_option("quiet") or script_text.startswith("#n")
        range_match = re.fullmatch(r"([0-9]{1,9}),([0-9]{1,9})p", script_text)
        if (
            is_quiet and range_match and int(range_match[1]) <= int(range_match[2])
        ) or sed.program_file:
            continue
        commands, error = parse_sed(script_text.replace("\0", "1~1"))
        if error or not commands:
            continue
        location = get_location_node(sed, sed.text_args[0])
        for command in commands:
            line_numbers = [
                int(a.text) for a in command.addresses if re.fullmatch("[0-9]{1,9}", a.text)
            ]
            if len(line_numbers) == 2 and line_numbers[0] > line_numbers[1]:
                first, last = line_numbers
                yield Violation(
                    location,
                    f"the range {first},{last} ends before it starts, so sed selected only line "
                    f"{first}. Write {last},{first}, or {first},+{last} for {last} more lines.",
                )
            elif len(command.addresses) == 2 and command.addresses[0].text == "$":
                yield Violation(
                    location,
                    "the range starts at the last line, so sed selected only that line. "
                    "Put $ second.",
                )
        command_names = {command.name for command in commands}
        if is_quiet and not (
            command_names & set("pPl=aicrRwWeFqQ") or any(map(_has_output_flag, commands))
        ):
            yield Violation(location, "with -n and no p, sed printed nothing. Add p.")
        elif not (is_quiet or sed.has_option("in-place") or command_names & set("dDcQ")) and any(
            map(_prints_selected_lines, commands)
        ):
            yield Violation(
                location,
                "without -n, sed printed every line, and the selected ones twice.",
                build_fixed_command(context, add_option(sed, "-n")),
            )


def _has_output_flag(command: SedCommand) -> bool:
    return "p" in command.flags or "w" in command.flags


def _prints_selected_lines(command: SedCommand) -> bool:
    # A bare `p` at the start is the idiom for duplicating each line.
    duplicates_lines = not command.addresses and command.span[0] == 0
    return "p" in command.flags or (command.name == "p" and not duplicates_lines)
