from collections.abc import Iterator
from itertools import pairwise

from mcp_shell.command.bash import flow
from mcp_shell.command.bash.stdin import get_here_text
from mcp_shell.command.bash.tree import Pipeline, SimpleCommand
from mcp_shell.lint.analysis.messages import format_short_excerpt
from mcp_shell.lint.context import LintContext
from mcp_shell.lint.rule import HIDDEN_FAILURE_RULES, Violation, rule


@rule(
    invalid_examples=[
        "cat logs/app.log | python3 - <<'E'\nimport sys\nprint(len(sys.stdin.read()))\nE",
        "sort data/a.txt | grep -c fig <<< pear",
    ],
    valid_examples=[
        "cat logs/app.log | python3 -c 'import sys; print(len(sys.stdin.read()))'",
        "cat <<'E' | sort\nb\na\nE",
        "sort data/a.txt | bash 3<&0 <<'E'\ncat <&3\nE",
    ],
    priority=70,
    supersedes=HIDDEN_FAILURE_RULES,
)
def here_document_overrides_pipe(context: LintContext) -> Iterator[Violation]:
    """A pipeline stage has a here-document, which replaces its piped input.

    A program has one stdin. In `cat log | python3 - <<E`, Python reads its script from the
    here-document, and then finds `sys.stdin` empty. Pass the script with `-c` instead.
    """
    for pipeline in context.command.script.find_nodes(Pipeline):
        for previous, stage in pairwise(pipeline.stages):
            if not (isinstance(stage, SimpleCommand) and stage.words and get_here_text(stage)):
                continue
            duplicates_pipe = any(redirect.operator == "<&" for redirect in stage.redirects)
            if not duplicates_pipe and flow.resolve_redirect_target(previous, "1") == "1":
                yield from Violation(
                    stage,
                    f"the here-document replaces the stdin of {stage.words[0].text}, so the output "
                    f"of {format_short_excerpt(previous.text)} was discarded. Pass the text as an "
                    "argument, as with python3 -c.",
                ).expand_to_symptoms([previous])
