"""The generated command reference, docs/commands.md."""

import click

from mcp_shell.cli import cli
from mcp_shell.cli.reference import render_reference
from tests.support import PROJECT


def test_the_docs_page_is_current():
    page = (PROJECT / "docs" / "commands.md").read_text()
    assert page == render_reference(cli) + "\n", "run `make docs`"


def test_output_is_independent_of_terminal_width(monkeypatch):
    monkeypatch.setenv("COLUMNS", "40")
    narrow_page = render_reference(cli)
    monkeypatch.setenv("COLUMNS", "200")
    assert render_reference(cli) == narrow_page


def test_markup_is_escaped_and_hidden_items_are_omitted():
    options = [
        click.Option(["--input"], metavar="A|B", help="Matches *.md or `*.py`."),
        click.Option(["--internal-option"], hidden=True),
    ]
    commands = [
        click.Command("search", params=options, help="Search files."),
        click.Command("internal-command", hidden=True),
    ]
    page = render_reference(click.Group(commands=commands))
    assert r"| `--input A\|B` | Matches \*.md or `*.py`. |" in page
    assert "internal" not in page
