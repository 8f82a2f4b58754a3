from collections.abc import Iterator

from mcp_shell.lint.analysis import stages
from mcp_shell.lint.analysis.edits import add_option, build_fixed_command
from mcp_shell.lint.analysis.rerun import has_different_results
from mcp_shell.lint.context import LintContext
from mcp_shell.lint.rule import Violation, rule


@rule(
    invalid_examples=[
        "git tag | tail -1",
        "git tag -l 'v*' | sort | tail -n 1",
        "git tag | sort -r | head -2",
    ],
    valid_examples=[
        "git tag --sort=v:refname | tail -1",
        "git tag | sort -V | tail -1",
        "git tag -l 'v1.[89]*' | tail -1",
        "git tag | tail -5",
        "git tag | head -2",
    ],
    setup="git tag v1.8.0; git tag v1.9.0; git tag v1.10.0",
    priority=60,
    supersedes=["sort-numbers-as-text"],
)
def git_tags_sorted_as_text(context: LintContext) -> Iterator[Violation]:
    """The last tag that `git tag` lists is not the highest version.

    Tags are sorted as text, which puts v1.10.0 before v1.9.0. `--sort=v:refname` compares versions.
    The rule reports only if that selects other tags.
    """
    for git in context.command.get_invocations("git"):
        if git.subcommand != "tag" or git.has_option("sort"):
            continue
        downstream = stages.get_downstream_stages(context, git)
        last_stage = next((stage for stage in downstream if stages.get_line_limit(stage)), None)
        sorts = [stage for stage in downstream if stage.family == "sort"]
        if last_stage is None or any(o.name != "reverse" for sort in sorts for o in sort.options):
            continue
        is_reversed = any(s.family == "tac" or s.has_option("reverse") for s in downstream)
        if (last_stage.family == "tail") == is_reversed:
            continue
        correction = add_option(sorts[-1], "-V") if sorts else add_option(git, "--sort=v:refname")
        if has_different_results(context, last_stage, correction) and not has_different_results(
            context,
            last_stage,
            add_option(git, "--sort=refname"),  # tag.sort may be configured.
        ):
            yield from Violation(
                git.node,
                "the tags are sorted as text, which puts 1.10 before 1.9, so "
                f"{last_stage.name} missed a higher version.",
                build_fixed_command(context, correction),
            ).expand_to_symptoms(sort.node for sort in sorts)
