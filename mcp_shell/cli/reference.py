"""Generates docs/commands.md from the click commands: `python -m mcp_shell.cli.reference`."""

import inspect
import re
import textwrap
from collections.abc import Iterator

import click

from mcp_shell.cli import cli

_HEADER = """\
# Commands

Generated from the CLI by `make docs`; do not edit. `mcp-shell COMMAND --help` prints the same text.
Every command accepts `-h` and `--help`."""
# Click's marker for a help paragraph that must not be rewrapped.
_VERBATIM_MARKER = "\b\n"
_CODE_SPAN_OR_MARKUP = re.compile(r"(`[^`]*`)|([*<])")


def render_reference(group: click.Group) -> str:
    """Return the Markdown reference of `group` and its visible subcommands."""
    root = click.Context(group, info_name="mcp-shell")
    contexts = [
        click.Context(command, parent=root, info_name=name)
        for name in group.list_commands(root)
        if (command := group.get_command(root, name)) and not command.hidden
    ]
    index_rows = [
        (f"[`{context.info_name}`](#{context.info_name})", _format_summary(context.command))
        for context in contexts
    ]
    blocks = [_HEADER, *_render_command(root), _render_table(("Command", "Summary"), index_rows)]
    for context in contexts:
        blocks += [f"## {context.info_name}", *_render_command(context)]
    return "\n\n".join(blocks)


def _render_command(context: click.Context) -> Iterator[str]:
    """Yield the usage line, help paragraphs and option table as Markdown blocks."""
    command = context.command
    usage = " ".join([context.command_path, *command.collect_usage_pieces(context)])
    yield f"```text\n{usage}\n```"
    for paragraph in _split_help(command):
        if paragraph.startswith(_VERBATIM_MARKER):
            title, _, examples = paragraph.removeprefix(_VERBATIM_MARKER).partition("\n")
            yield f"{title}\n\n```sh\n{textwrap.dedent(examples)}\n```"
        else:
            yield _escape_markdown(paragraph)
    option_rows = [
        (f"`{record[0]}`", _escape_markdown(record[1]))
        for parameter in command.params
        if isinstance(parameter, click.Option) and (record := parameter.get_help_record(context))
    ]
    if option_rows:
        yield _render_table(("Option", "Description"), option_rows)


def _split_help(command: click.Command) -> list[str]:
    return inspect.cleandoc(command.help or "").split("\n\n")


def _format_summary(command: click.Command) -> str:
    return _escape_markdown(_split_help(command)[0])


def _render_table(header: tuple[str, str], rows: list[tuple[str, str]]) -> str:
    return "\n".join([_render_row(header), "|---|---|", *map(_render_row, rows)])


def _render_row(cells: tuple[str, str]) -> str:
    escaped_cells = (" ".join(cell.split()).replace("|", r"\|") for cell in cells)
    return f"| {' | '.join(escaped_cells)} |"


def _escape_markdown(text: str) -> str:
    """Escape `*` and `<` outside the code spans of `text`."""
    return _CODE_SPAN_OR_MARKUP.sub(lambda match: match[1] or f"\\{match[2]}", text)


if __name__ == "__main__":
    click.echo(render_reference(cli))
