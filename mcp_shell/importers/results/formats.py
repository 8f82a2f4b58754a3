"""The supported harness result formats and their common entry point."""

from collections.abc import Iterator
from dataclasses import replace

from mcp_shell.core.errors import InputError
from mcp_shell.core.json_text import SCHEMA_ERRORS, format_schema_error
from mcp_shell.core.model import MissingTrials, Trial
from mcp_shell.core.stages import LoggedCall
from mcp_shell.importers.results.harbor import HARBOR
from mcp_shell.importers.results.harness import HarnessFormat, MalformedRow, TrialDirectory
from mcp_shell.importers.results.inspect_ai import INSPECT
from mcp_shell.importers.results.promptfoo import PROMPTFOO
from mcp_shell.importers.results.swe_bench import SWE_BENCH, SWE_BENCH_INSTANCE
from mcp_shell.importers.results.tau2_bench import TAU2_BENCH
from mcp_shell.importers.results.terminal_bench import TERMINAL_BENCH
from mcp_shell.importers.rewards import ImportOptions, InvalidRewardError, RewardClassifier
from mcp_shell.importers.source import Source
from mcp_shell.secrets.masking import mask_secrets

HARNESSES = (HARBOR, TERMINAL_BENCH, INSPECT, TAU2_BENCH, PROMPTFOO, SWE_BENCH, SWE_BENCH_INSTANCE)
_MAX_REASON_CHARS, _MAX_TEXT_CHARS = 500, 5_000


def read_results(
    source: Source, harness: HarnessFormat, options: ImportOptions, *, detail: bool
) -> Iterator[Trial | LoggedCall | TrialDirectory | MissingTrials]:
    """Yield the records of `source`, which is in the format `harness`.

    If `detail` is False, trials omit their prompts and answers.
    """
    classifier = RewardClassifier(options, source.warn)
    has_trials, malformed_rows = False, []
    try:
        for record in harness.read_records(source, classifier):
            if isinstance(record, Trial):
                has_trials = True
                yield _sanitize_trial(record, detail)
            elif isinstance(record, MalformedRow):
                malformed_rows.append(record)
            else:
                yield record
        if malformed_rows and not has_trials:
            raise malformed_rows[0].error
    except InvalidRewardError as error:
        raise InputError(str(error), source.name) from None
    except SCHEMA_ERRORS as error:
        raise InputError(f"this {format_schema_error(harness.title, error)}", source.name) from None
    if not has_trials:
        source.warn(f"{source.name}: found no trial in these {harness.title} results")
    for row in malformed_rows:
        classifier.report_missing_trials(
            f"{row.location}: skipped a trial that {format_schema_error(harness.title, row.error)}"
        )
    classifier.flush_warnings()
    yield from classifier.missing_trials


def _sanitize_trial(trial: Trial, detail: bool) -> Trial:
    """Return `trial` with its texts masked and truncated, or omitted if `detail` is False."""

    def sanitize_text(text: str | None) -> str | None:
        return _mask_and_truncate(text, _MAX_TEXT_CHARS) if text and detail else None

    return replace(
        trial,
        reasons=()
        if trial.passed
        else tuple(_mask_and_truncate(reason, _MAX_REASON_CHARS) for reason in trial.reasons),
        prompt=sanitize_text(trial.prompt),
        last_message=sanitize_text(trial.last_message),
        expected=sanitize_text(trial.expected),
        answer=sanitize_text(trial.answer),
    )


def _mask_and_truncate(text: str, max_chars: int) -> str:
    text = mask_secrets(text)[0]
    return (
        text
        if len(text) <= max_chars
        else f"{text[:max_chars]}… [{len(text) - max_chars:,} more characters]"
    )
