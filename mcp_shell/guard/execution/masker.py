"""Masks a call's output and record with the secrets of the files that it may have read."""

import os
import re
import time
from collections.abc import Collection, Iterator
from itertools import islice
from threading import Thread

from mcp_shell.command.command import Command
from mcp_shell.command.invocation import Invocation
from mcp_shell.core.errors import SandboxError
from mcp_shell.core.model import CallRecord
from mcp_shell.lint.analysis.reads import reads_unknown_files
from mcp_shell.lint.analysis.side_effects import is_side_effect_free
from mcp_shell.policy.history import iter_named_files, prints_contents
from mcp_shell.sandbox.shell import Cancellation, Sandbox
from mcp_shell.secrets.detection import detect_secrets
from mcp_shell.secrets.masking import Placeholders, mask_call
from mcp_shell.secrets.public_files import is_documentation_path, is_sample_data_path
from mcp_shell.secrets.token_search import iter_suspect_values
from mcp_shell.secrets.value_index import find_words
from mcp_shell.workspace.secret_origins import (
    find_origins,
    select_deferred_files,
    select_quoted_files,
)
from mcp_shell.workspace.secret_values import SecretValues

_PATH_TOKEN = re.compile(r"[\w./@+-]{3,300}")
_GIT_IN_CODE = re.compile(r"""\.git\b|["']git\b""")
_MAX_PATH_TOKENS = 100
_MAX_EXAMPLES = 500
_HISTORY_TIMEOUT_S, _CANCEL_CHECK_S = 30.0, 0.1
_PRELOAD_IDLE_S = 1.0
_MAX_SAMPLE_FILES = 200
_METADATA_SUBCOMMANDS = frozenset(
    {"status", "log", "branch", "tag", "remote", "config", "describe", "shortlog", "reflog",
     "rev-parse", "rev-list", "ls-files", "ls-tree", "check-ignore", "merge-base"}
)  # fmt: skip


class SessionMasker:
    """The known secrets and their placeholders, which all calls of a guard share.

    Unless `preloads` is set, it opens files only during `CallMasker`'s methods.
    """

    def __init__(self, sandbox: Sandbox, *, preloads: bool) -> None:
        self._preloads = preloads
        self.sandbox = sandbox
        self.values = SecretValues(sandbox.workspace)
        self.placeholders = Placeholders()
        self.last_call_s = time.monotonic()

    def preload_values(self, cwd: str) -> None:
        """Load the secrets that the first calls in `cwd` would otherwise wait for.

        The search of git's history would slow concurrent calls, so it waits until they pause.
        """
        if not self._preloads:
            return
        self.values.load_hidden_files(self.sandbox.hidden_index)
        self.values.load_config_files(self.sandbox.list_config_files())
        while (delay_s := self.last_call_s + _PRELOAD_IDLE_S - time.monotonic()) > 0:
            time.sleep(delay_s)
        self.values.search_histories(self.sandbox.hidden_index, cwd)

    def mask_text(self, text: str) -> tuple[str, int]:
        spans = self.values.index.find_spans(text) + detect_secrets(text)
        return self.placeholders.replace_spans(text, spans) if spans else (text, 0)

    def mask_record(self, record: CallRecord) -> CallRecord:
        return mask_call(record, self.mask_text, self.values.index.find_spans)


class CallMasker:
    """The masker of one call of `command`."""

    def __init__(self, session: SessionMasker, command: Command, cwd: str) -> None:
        self._session, self._command, self._cwd = session, command, cwd
        session.last_call_s = time.monotonic()
        self._named_files: list[str] = []
        self._searched_directories: list[str] = []
        self._deferred_files: Collection[str] = ()
        """The named files that are searched only if the output may show one of their secrets."""
        self._words: list[str] = []
        self._searches: list[Thread] = []
        self._cancel: Cancellation | None = None
        self._remaining_wait_s = _HISTORY_TIMEOUT_S
        self._reads_git_objects = any(map(_reads_git_objects, command.invocations))
        self._runs_programs = any(
            item.family != "git" and reads_unknown_files(item) for item in command.invocations
        )

    def prepare_history(self, cancel: Cancellation | None) -> None:
        """Start the search of git's history, and wait for it if the command reads that history.

        Raise SandboxError if the wait exceeds `_HISTORY_TIMEOUT_S`, or the call is cancelled.
        """
        # Git shows no file with a hidden name, and `grep` cannot unpack an object. Other code can.
        runs_code = any(
            item.family != "git" and not is_side_effect_free(item)
            for item in self._command.invocations
        )
        if not (self._reads_git_objects or runs_code):
            return
        source, self._cancel = self._command.source, cancel
        self._searches = self._session.values.search_histories(
            self._session.sandbox.hidden_index, self._cwd, source, is_complete=runs_code
        )
        reads_history = self._reads_git_objects or _GIT_IN_CODE.search(source)
        if reads_history and not self._wait_for_history():
            raise SandboxError(
                "git's history is still being searched for secrets, which happens once a "
                "session. Repeat the call; other programs and git status work meanwhile"
            )

    def load_values(self, reads: Collection[str]) -> None:
        """Load the secrets that the output may contain, given the paths that the call `reads`."""
        sandbox, values = self._session.sandbox, self._session.values
        values.load_hidden_files(sandbox.hidden_index)
        self._named_files = [path for path in reads if not path.endswith("/")]
        self._searched_directories = [path for path in reads if path.endswith("/")]
        if self._runs_programs:
            self._named_files += islice(self._iter_files(self._command.source), _MAX_PATH_TOKENS)
        if self._reads_unnamed_files():
            values.load_config_files(sandbox.list_config_files())
        self._deferred_files = dict.fromkeys(select_deferred_files(self._named_files))
        self._words = values.load_named_files(
            path for path in self._named_files if path not in self._deferred_files
        )
        for git in self._command.get_invocations("git") if self._reads_git_objects else ():
            # Unless a filter takes it apart, a file's version is printed whole.
            if self._command.get_downstream(git):
                directory = os.path.join(self._cwd, self._command.resolve_path(git, ".") or ".")
                for _, arg in iter_named_files(git):
                    if arg.value and ":" in arg.value:
                        values.load_git_object(directory, arg.value)

    def mask_output(self, text: str) -> tuple[str, int]:
        if not text:
            return text, 0
        if self._deferred_files:
            paths = select_quoted_files(list(self._deferred_files), text)
            self._words += self._session.values.load_named_files(paths)
        words = self._words + self._find_unverified_values(text)
        if self._reads_unnamed_files():
            workspace = self._session.sandbox.workspace
            origins = find_origins(workspace, self._cwd, text, self._searched_directories)
            words += self._session.values.load_named_files(origins)
        spans = self._session.values.index.find_spans(text) + detect_secrets(text)
        spans += find_words(text, words)
        values = {span.value for span in spans if not span.is_certain}
        if 0 < len(values) <= _MAX_EXAMPLES:
            for path in self._iter_source_files(text):
                values -= self._session.values.find_examples(path, values)
                if not values:
                    break
            spans = [span for span in spans if span.is_certain or span.value in values]
        return self._session.placeholders.replace_spans(text, spans) if spans else (text, 0)

    def mask_record(self, record: CallRecord) -> CallRecord:
        """Mask the secrets that are common words, which may be among expanded arguments."""
        words = [word for word in self._words if word not in f"{self._command.source} {self._cwd}"]
        if not words:
            return record

        def mask_words(text: str) -> tuple[str, int]:
            return self._session.placeholders.replace_spans(text, find_words(text, words))

        return mask_call(record, mask_words, lambda text: any(word in text for word in words))

    def _find_unverified_values(self, output: str) -> list[str]:
        """Return the secret-shaped values of `output`, unless the search of history ends in time.

        A program may have unpacked them from git's objects. Output without any does not wait.
        """
        if not any(map(Thread.is_alive, self._searches)):
            return []
        values = list(iter_suspect_values(output))
        return values if values and not self._wait_for_history() else []

    def _wait_for_history(self) -> bool:
        """Return True once all searches have ended, or False on timeout or cancellation."""
        for search in self._searches:
            while search.is_alive():
                if self._remaining_wait_s <= 0 or (self._cancel and self._cancel.cancelled):
                    return False
                search.join(_CANCEL_CHECK_S)
                self._remaining_wait_s -= _CANCEL_CHECK_S
        return True

    def _reads_unnamed_files(self) -> bool:
        return self._reads_git_objects or self._runs_programs or bool(self._searched_directories)

    def _iter_source_files(self, output: str) -> Iterator[str]:
        """Yield the files that the command names, then the tests and manuals that `output` does."""
        yield from self._named_files[:_MAX_SAMPLE_FILES]
        names = (
            name
            for name in dict.fromkeys(_PATH_TOKEN.findall(output))
            if is_sample_data_path(name) or is_documentation_path(name)
        )
        yield from self._iter_files(" ".join(islice(names, _MAX_SAMPLE_FILES)))

    def _iter_files(self, text: str) -> Iterator[str]:
        """Yield the real path of each readable file that a word of `text` names."""
        workspace = self._session.sandbox.workspace
        for token in islice(dict.fromkeys(_PATH_TOKEN.findall(text)), 2 * _MAX_SAMPLE_FILES):
            # A diff adds a prefix to each name, and grep a suffix before a line of context.
            for name in {token, re.sub(r"\A[ab]/|-\d+-.*", "", token)}:
                path = os.path.join(self._cwd, name)
                if os.path.isfile(path) and workspace.is_readable(path):
                    yield workspace.resolve_path(path)


def _reads_git_objects(invocation: Invocation) -> bool:
    return invocation.family == "git" and (
        prints_contents(invocation) or invocation.subcommand not in _METADATA_SUBCOMMANDS
    )
