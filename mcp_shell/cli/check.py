"""The `mcp-shell check` command."""

import gc
import json
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

import click

from mcp_shell.cli.options import json_option, make_roots_option, policy_option, shell_option
from mcp_shell.core.errors import InputError
from mcp_shell.core.model import Level
lazy from mcp_shell.evaluation.report.underline import format_underlined_finding
lazy from mcp_shell.guard.checker import Checked, make_checker

MAX_LINE_BYTES = 16 * 1024 * 1024


@click.command("check")
@click.argument("text", metavar="[COMMAND]", required=False)
@click.option(
    "--batch",
    type=click.File("rb"),
    metavar="FILE",
    help=(
        'Read JSON Lines with a "command" key from FILE (- for stdin), and print one JSON result '
        "per line."
    ),
)
@make_roots_option(required=False)
@policy_option
@shell_option
@click.option(
    "--target-bash", metavar="VERSION", help="Check against this bash version, such as 3.2."
)
@json_option
def command(
    text: str | None,
    batch: BinaryIO | None,
    roots: tuple[Path, ...],
    policy: str,
    shell: str | None,
    target_bash: str | None,
    as_json: bool,
) -> None:
    """Check a command without running it.

    Without --root, only the source text is analyzed: paths and installed programs are not checked.
    Exits 1 for a refusal or a warning.

    \b
    Examples:
      mcp-shell check --root . 'find . -name *.md'
      mcp-shell check --target-bash 3.2 'declare -A seen'
    """
    if (text is None) == (batch is None):
        raise click.UsageError("specify either COMMAND or --batch FILE")
    checker = make_checker(roots, policy, shell=shell, target_bash=target_bash)
    # Syntax trees contain reference cycles but are short-lived. Freezing keeps the garbage
    # collector from rescanning every imported object.
    gc.freeze()
    all_passed = True
    for source in _iter_batch_commands(batch) if batch else [text or ""]:
        result = checker.check_command(source)
        all_passed = all_passed and all(finding.level is Level.NOTE for finding in result.findings)
        sys.stdout.write(
            _format_result(source, result, as_json=as_json or batch is not None) + "\n"
        )
    sys.exit(0 if all_passed else 1)


def _format_result(source: str, result: Checked, *, as_json: bool) -> str:
    if as_json:
        return json.dumps(result.to_json())
    verdict = "allowed" if result.allowed else "refused"
    formatted_findings = [
        format_underlined_finding(source, finding, color=sys.stdout.isatty())
        for finding in result.findings
    ]
    return "\n".join(
        [*formatted_findings, verdict if formatted_findings else "allowed, with no findings"]
    )


def _iter_batch_commands(batch: BinaryIO) -> Iterator[str]:
    line_number = 0
    while line := batch.readline(MAX_LINE_BYTES):
        line_number += 1
        if len(line) == MAX_LINE_BYTES:
            raise InputError(
                f"line exceeds the size limit of {MAX_LINE_BYTES >> 20} MB", batch.name, line_number
            )
        if not line.strip():
            continue
        try:
            row = json.loads(line)
        except (ValueError, RecursionError) as error:
            reason = getattr(error, "msg", "invalid UTF-8 or excessive nesting")
            raise InputError(f"line is not valid JSON: {reason}", batch.name, line_number) from None
        if not isinstance(row, dict) or not isinstance(row.get("command"), str):
            raise InputError(
                'each line must be a JSON object such as {"command": "ls"}',
                batch.name,
                line_number,
            )
        yield row["command"]
