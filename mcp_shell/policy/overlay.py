"""Derives the policy for calls in an overlay, where the roots are writable."""

from dataclasses import replace

from mcp_shell.policy.load import load_policy
from mcp_shell.policy.model import Entry, Policy

# `fetch`, `pull`, `push` and `clone` also work between local repositories.
_LOCAL_GIT_SUBCOMMANDS = """
    add am apply bisect branch checkout checkout-index cherry-pick clean clone commit commit-tree
    config fetch format-patch fsck gc hash-object init merge merge-file merge-tree mktag mktree mv
    notes pack-refs prune pull read-tree rebase reflog remote repack replace rerere reset
    restore revert rm sparse-checkout stash submodule switch symbolic-ref tag update-index
    update-ref worktree write-tree
"""
_ALWAYS_REFUSED_GIT_OPTIONS = frozenset({"--patch", "--verbose"})


def derive_overlay_policy(policy: Policy) -> Policy:
    """Return `policy` with writable roots and, if it lists git, with git's local subcommands.

    The forms that a user's policy adds to a subcommand still apply.
    """
    programs = dict(policy.programs)
    if (git := programs.get("git")) and git.subcommands is not None:
        built_in = load_policy("minimal").programs["git"].subcommands or {}
        # A policy that lists git's subcommands itself has chosen them.
        if built_in.keys() <= git.subcommands.keys():
            programs["git"] = git._replace(
                subcommands={
                    **git.subcommands,
                    **{
                        name: _remove_built_in_forms(git.subcommands.get(name), built_in.get(name))
                        for name in _LOCAL_GIT_SUBCOMMANDS.split()
                    },
                }
            )
    return replace(policy, programs=programs, writes_roots=True)


def _remove_built_in_forms(entry: Entry | None, built_in: Entry | None) -> Entry:
    built_in_forms = built_in.forms if built_in else ()
    return Entry(
        [
            form
            for form in (entry.forms if entry else ())
            if form not in built_in_forms or _ALWAYS_REFUSED_GIT_OPTIONS.intersection(form.options)
        ]
    )
