"""The `mcp-shell rules` command."""

import difflib
import json

import click

from mcp_shell.cli.options import json_option
from mcp_shell.core.errors import InputError
lazy from mcp_shell.lint import rule_help
lazy from mcp_shell.lint.registry import RULE_NAMES, load_all_rules, load_rule


def _complete_rule_name(_ctx: click.Context, _param: click.Parameter, prefix: str) -> list[str]:
    return sorted(name for name in RULE_NAMES if name.startswith(prefix))


@click.command("rules")
@click.argument("name", required=False, shell_complete=_complete_rule_name)
@json_option
@click.option("--markdown", is_flag=True, hidden=True, help="Print the rule reference as Markdown.")
def command(name: str | None, as_json: bool, markdown: bool) -> None:
    """List the lint rules, or explain the rule NAME.

    \b
    Example:
      mcp-shell rules unquoted-glob
    """
    if name is None:
        rules = load_all_rules()
        if as_json:
            click.echo(json.dumps([rule_help.to_json(rule) for rule in rules], indent=2))
        else:
            click.echo(
                rule_help.format_markdown_page(rules)
                if markdown
                else rule_help.format_rule_list(rules)
            )
    elif name in RULE_NAMES:
        rule = load_rule(name)
        click.echo(
            json.dumps(rule_help.to_json(rule), indent=2)
            if as_json
            else rule_help.format_rule_help(rule)
        )
    else:
        close_matches = difflib.get_close_matches(name, RULE_NAMES, 1)
        hint = (
            f"did you mean {close_matches[0]}?"
            if close_matches
            else "run `mcp-shell rules` to list the rules"
        )
        raise InputError(f"unknown rule {name!r}; {hint}")
