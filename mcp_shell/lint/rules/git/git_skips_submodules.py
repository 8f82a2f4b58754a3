from collections.abc import Iterator

from mcp_shell.core.model import Level
from mcp_shell.lint.analysis import rerun
from mcp_shell.lint.analysis.edits import add_option, build_fixed_command, get_location_node
from mcp_shell.lint.analysis.searches import format_program_name, format_quoted, has_no_results
from mcp_shell.lint.context import LintContext
from mcp_shell.lint.probes import git as git_probes
from mcp_shell.lint.rule import Violation, rule


@rule(
    invalid_examples=["git grep -n 'def retry'", "git ls-files '*.rb'", "git log -- lib/retry.rb"],
    valid_examples=[
        "git grep --recurse-submodules 'def retry'",
        "git grep RETRIES",
        "git grep 'def retry' -- src",
        "git log -- lib",
        "git -C lib log -- retry.rb",
    ],
    files={"lib/retry.rb": "def retry\nend\n"},
    setup="(cd lib; git init; git add .; git commit -m one); git submodule add ./lib lib",
    supersedes=["git-empty-range-or-path"],
)
def git_skips_submodules(context: LintContext) -> Iterator[Violation]:
    """git skips the files in submodules.

    `git grep` and `git ls-files` do not recurse into submodules by default, and `git log` has no
    history for a path inside one. A search with other results is reported only as a note.
    """
    for git in context.command.get_invocations("git"):
        is_query = git.subcommand in ("grep", "ls-files", "log", "diff")
        directory = (
            context.command.resolve_path(git, ".")
            if is_query and not git.has_option("recurse-submodules")
            else None
        )
        if not (directory and context.run_probe(git_probes.has_submodules, directory)):
            continue
        edits = add_option(git, "--recurse-submodules")
        if git.subcommand in ("log", "diff"):
            for file in git.files[:10]:
                if file.value and (
                    submodule_path := context.run_probe(
                        git_probes.find_enclosing_submodule, directory, file.value
                    )
                ):
                    yield Violation(
                        get_location_node(git, file),
                        f"{format_quoted(file.value)} is in a submodule, which has its own "
                        f"history. Run git -C {format_quoted(submodule_path)}.",
                    )
        elif rerun.has_different_results(context, git, edits):
            yield Violation(
                git.node,
                f"{format_program_name(git)} skipped the submodules, and there are matches in "
                "them.",
                build_fixed_command(context, edits),
                Level.WARNING if has_no_results(context, git) else Level.NOTE,
            )
