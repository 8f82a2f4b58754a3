"""Drafting of a suite's tasks from the turns of agents' logs."""

import os
import re
import shlex
import textwrap
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import yaml

from mcp_shell.core.model import Outcome
from mcp_shell.core.text import escape_unprintable, format_count
from mcp_shell.core.yaml_document import MAX_BYTES
from mcp_shell.evaluation.suites.dumper import BlockDumper
from mcp_shell.evaluation.trials.revision import GitRepository, RevisionError
from mcp_shell.guard.checker import Checker, resolve_policy
from mcp_shell.importers.logs.turns import Turn
from mcp_shell.lint.call_analysis import analyze_logged_call
from mcp_shell.secrets.masking import mask_secrets

_MAX_TASKS = 50
_MAX_TEXT_CHARS = 2_000
_MAX_REFERENCE_CHARS = 4_000
_HEADER = """\
# A draft from agents' logs. Check each line marked REVIEW, then run:
#   mcp-shell eval THIS_FILE --validate --judge PROVIDER:NAME
version: 3
name: drafted
tasks:
"""


def draft_suite(turns: Sequence[Turn], suite_directory: Path) -> tuple[str, int]:
    """Return the YAML of a suite in `suite_directory`, and its task count.

    It has a task for each of the first `turns` that fit the size limit of a suite.
    """
    checker, sections, size = Checker(resolve_policy("readonly")), [], len(_HEADER)
    for number, turn in enumerate(turns[:_MAX_TASKS], start=1):
        draft = _TaskDraft(turn, checker)
        task = draft.build_task(number, suite_directory)
        text = yaml.dump([task], Dumper=BlockDumper, sort_keys=False, allow_unicode=True, width=96)
        comments = "".join(f"# REVIEW: {note}\n" for note in draft.review_notes)
        section = textwrap.indent(comments + text, "  ")
        if (size := size + len(section.encode()) + 1) > MAX_BYTES:
            break
        sections.append(section)
    return _HEADER + "\n".join(sections), len(sections)


class _TaskDraft:
    def __init__(self, turn: Turn, checker: Checker) -> None:
        self._turn, self._checker = turn, checker
        self.review_notes = ["the rubric assumes that the agent's answer was right."]
        if turn.is_follow_up:
            self.review_notes.append("the prompt may rely on earlier turns of its session.")

    def build_task(self, number: int, suite_directory: Path) -> dict[str, Any]:
        prompt = self._clean_text("prompt", self._turn.prompt)
        answer = self._clean_text("answer", self._turn.answer)
        words = re.findall(r"[a-z0-9]{1,12}", prompt.lower())[:4]
        return {
            "id": "-".join(["task", str(number), *words]),
            **self._locate_workspace(suite_directory),
            "prompt": prompt,
            "judge": {
                "rubric": f"Reaches the same conclusion as this answer, in any wording:\n{answer}",
                "passes": [answer],
                "fails": [text for text in ["I could not find that out."] if text != answer],
            },
            "reference": list(self._iter_reference_commands()),
        }

    def _clean_text(self, name: str, text: str) -> str:
        if (masked_text := mask_secrets(text)[0]) != text:
            self.review_notes.append(f"a secret in the {name} was masked.")
        if len(masked_text) > _MAX_TEXT_CHARS:
            self.review_notes.append(f"the {name} was truncated to {_MAX_TEXT_CHARS:,} characters.")
        return escape_unprintable(self._make_paths_relative(masked_text)[:_MAX_TEXT_CHARS])

    def _make_paths_relative(self, text: str) -> str:
        cwd = (self._turn.cwd or "").rstrip("/")
        return re.sub(rf"(?<![\w./-]){re.escape(cwd)}(?![\w.-])", ".", text) if cwd else text

    def _locate_workspace(self, suite_directory: Path) -> dict[str, str]:
        cwd = self._turn.cwd
        if not (cwd and os.path.isdir(cwd)):
            self.review_notes.append(
                "the log's directory is not here: set `workspace` and `revision`."
            )
            return {"workspace": "."}
        workspace = {"workspace": os.path.relpath(os.path.realpath(cwd), suite_directory.resolve())}
        if not (commit := _find_commit(self._turn, cwd)):
            self.review_notes.append("no commit of that time was found, so the files are today's.")
            return workspace
        self.review_notes.append("`revision` lacks any change that was uncommitted at the time.")
        return workspace | {"revision": commit}

    def _iter_reference_commands(self) -> Iterator[str]:
        """Yield the commands that succeeded without a warning, and that the policy allows."""
        remaining_chars, omitted_count = _MAX_REFERENCE_CHARS, 0
        for call in self._turn.calls:
            if (record := analyze_logged_call(call)).outcome is not Outcome.OK:
                continue
            command = self._make_paths_relative(record.command)
            if (cwd := self._make_paths_relative(call.request.cwd or ".")).startswith("./"):
                command = f"cd {shlex.quote(cwd)} && {command}"
            is_intact = record.command == call.request.command and len(command) <= remaining_chars
            if is_intact and not self._checker.check_policy(command, None)[0]:
                remaining_chars -= len(command) + 20
                yield command
            else:
                omitted_count += 1
        if omitted_count:
            self.review_notes.append(
                f"`reference` omits {format_count(omitted_count, 'command')}: refused by the "
                "policy, holding a secret, or past its size. If the agent changed files, use "
                "`verify`."
            )


def _find_commit(turn: Turn, cwd: str) -> str | None:
    """Return the commit that was checked out in `cwd` at the start of `turn`."""
    with suppress(RevisionError):
        repository = GitRepository.from_directory(Path(cwd))
        if turn.commit and re.fullmatch("[0-9a-f]{40,64}", turn.commit):
            with suppress(RevisionError):
                return repository.resolve_commit(turn.commit)
        if turn.started_ns:
            return repository.find_head_at_time(turn.started_ns // 10**9)
        return repository.resolve_commit("HEAD")
    return None
