"""The `mcp-shell eval` command: runs, validates or measures a suite, or regrades a run."""

import atexit
import gc
import json
import math
import signal
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import click

from mcp_shell.cli.score import ReportOptions, add_report_options, report_score
from mcp_shell.core.errors import InputError
from mcp_shell.core.text import format_count
from mcp_shell.secrets.excerpts import format_excerpt
lazy from mcp_shell.cli.eval_checks import run_measurement, run_validation
lazy from mcp_shell.core.model import FailureClass
lazy from mcp_shell.evaluation.report.progress import create_progress_bar
lazy from mcp_shell.evaluation.trials.fork_server import connect_to_fork_server
lazy from mcp_shell.evaluation.trials.judge import ModelJudge
lazy from mcp_shell.evaluation.trials.plan import RunPlan
lazy from mcp_shell.evaluation.trials.regrade import regrade_run
lazy from mcp_shell.evaluation.trials.runner import (
    ModelNotReachedError,
    ProgressCallback,
    RunStoppedError,
    run_suite,
)
lazy from mcp_shell.evaluation.trials.store import StartMode
lazy from mcp_shell.evaluation.trials.throttle import RateLimiter, ThrottleOptions
lazy from mcp_shell.importers.runs.layout import RunSettings, TrialGrade

_INTERRUPTED_EXIT_CODE = 130


def _parse_json_object(_: object, __: object, text: str | None) -> dict[str, Any] | None:
    try:
        value = None if text is None else json.loads(text)
        json.dumps(value, allow_nan=False)
    except (ValueError, RecursionError) as error:
        raise InputError(f"--request is not JSON: {error}") from None
    if text is not None and not isinstance(value, dict):
        raise InputError('--request must be a JSON object, such as {"temperature": 0}')
    return value


def _validate_positive_number(
    _: object, option: click.Parameter, number: float | None
) -> float | None:
    if number is not None and not (number > 0 and math.isfinite(number)):
        raise InputError(f"{option.opts[0]} must be a number above 0")
    return number


def _make_positive_option(flag: str, value_type: type, help: str) -> Callable[..., Any]:
    return click.option(
        flag, type=value_type, callback=_validate_positive_number, metavar="N", help=help
    )


@click.command("eval")
@click.argument("suite")
@click.option(
    "--model",
    metavar="PROVIDER:NAME",
    help=(
        "The model to evaluate. PROVIDER is anthropic, deepseek, kimi or openai (any compatible "
        "endpoint). `scripted` is a built-in agent that needs no API key."
    ),
)
@click.option("--base-url", metavar="URL", help="Override the provider's base URL.")
@click.option(
    "--api",
    type=click.Choice(["responses", "chat"]),
    help=(
        "The API of an OpenAI-compatible endpoint.  [default: responses for OpenAI, otherwise chat]"
    ),
)
@click.option(
    "--request",
    metavar="JSON",
    callback=_parse_json_object,
    help="A JSON object to merge into each API request.",
)
@click.option(
    "--agent-command",
    metavar="TEMPLATE",
    help=(
        "Run this agent CLI instead of the built-in agent loop, substituting {prompt} and "
        "{mcp_config}."
    ),
)
@click.option(
    "--judge", metavar="PROVIDER:NAME", help="The model that grades the tasks that have a `judge`."
)
@click.option("--judge-base-url", metavar="URL", help="Override the base URL of the judge.")
@click.option("--out", type=click.Path(path_type=Path), help="The output directory of the run.")
@_make_positive_option(
    "--trials", int, "Trials per task, unless the task sets a count.  [default: 3]"
)
@click.option(
    "--task", "only", multiple=True, metavar="ID", help="Run only this task. May be repeated."
)
@click.option(
    "--resume",
    is_flag=True,
    help="Run only the trials that are missing from --out or added by --trials.",
)
@click.option("--reset", is_flag=True, help="Delete the existing run in --out before starting.")
@click.option(
    "--warnings",
    type=click.Choice(["on", "off"]),
    help="With off, findings are recorded but not shown to the agent.",
)
@click.option(
    "--policy", metavar="NAME|FILE", help="The policy of each trial's server.  [default: readonly]"
)
@click.option(
    "--truth", metavar="VERSION", help="The bash version whose results a predict suite expects."
)
@click.option(
    "--seed", type=int, metavar="N", help="The random seed for the scripted agent's errors."
)
@_make_positive_option("--max-turns", int, "Maximum model responses per trial.  [default: 30]")
@_make_positive_option("--max-seconds", float, "Timeout per trial, in seconds.  [default: 900]")
@_make_positive_option(
    "--max-tokens", int, "Maximum input and output tokens per trial.  [default: 1000000]"
)
@_make_positive_option(
    "--max-cost", float, "Start no new trial once the run has cost this many dollars."
)
@_make_positive_option(
    "--concurrency", int, "Maximum concurrent trials.  [default: 4, or the cluster's thread count]"
)
@_make_positive_option(
    "--requests-per-minute", float, "The rate limit across all trials, including retries."
)
@click.option(
    "--retries",
    type=click.IntRange(0),
    metavar="N",
    help="Maximum retries per request.  [default: 5]",
)
@click.option(
    "--scheduler", metavar="ADDRESS", help="Run the trials on the Dask cluster at this address."
)
@click.option(
    "--validate",
    is_flag=True,
    help="Check that reference solutions pass, a no-op agent fails, and the judge agrees.",
)
@click.option(
    "--measure",
    metavar="BASH",
    help="Run a predict suite's scripts with this bash; --out FILE saves the measured suite.",
)
@click.option(
    "--regrade", is_flag=True, help="Treat SUITE as a run directory, and grade the run again."
)
@click.option(
    "--suite", "corrected_suite", metavar="FILE", help="With --regrade, apply this suite's checks."
)
@add_report_options
def command(
    suite: str,
    out: Path | None,
    only: Sequence[str],
    resume: bool,
    reset: bool,
    validate: bool,
    measure: str | None,
    regrade: bool,
    corrected_suite: str | None,
    reporting: ReportOptions,
    **options: Any,
) -> None:
    """Run each task of a suite several times against a model, and score the run.

    SUITE is a file, or one of verification, release-review, shell-traps and bash-predict. API keys
    are read from ANTHROPIC_API_KEY, DEEPSEEK_API_KEY, MOONSHOT_API_KEY or OPENAI_API_KEY.

    \b
    Examples:
      mcp-shell eval release-review --model scripted --out runs/first
      mcp-shell eval shell-traps --model deepseek:deepseek-flash --trials 5 --out runs/flash
      mcp-shell eval my-suite.yaml --validate
    """
    if sys.platform == "win32":
        raise InputError(
            "eval requires the sandbox, which is unavailable on Windows; run it under WSL"
        )
    # The SDKs create many long-lived objects. Garbage collection, including the pass at exit, would
    # spend about a second scanning them.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
    modes = {"resume": resume, "reset": reset, "validate": validate, "regrade": regrade}
    if (
        len(
            selected_modes := [
                name for name, enabled in {**modes, "measure": measure}.items() if enabled
            ]
        )
        > 1
    ):
        raise InputError(f"--{selected_modes[0]} and --{selected_modes[1]} cannot be used together")
    explicit_options = {name: value for name, value in options.items() if value is not None}
    settings = RunSettings.model_validate({"model": "outside", **explicit_options})
    throttle = ThrottleOptions(
        **{
            name: explicit_options[name]
            for name in ThrottleOptions._fields
            if name in explicit_options
        }
    )
    if corrected_suite and not regrade:
        raise InputError("--suite is for --regrade; to run a suite, give it as the argument")
    if settings.judge_base_url and not settings.judge:
        raise InputError("--judge-base-url needs --judge PROVIDER:NAME")
    if regrade:
        judge = _load_judge(settings, throttle)
        result = regrade_run(Path(suite), corrected_suite, only, judge, options["policy"])
        if result.skipped_tasks:
            task_list = format_excerpt(", ".join(result.skipped_tasks), 200)
            click.echo(f"mcp-shell: these tasks keep their stored checks: {task_list}", err=True)
        click.echo(f"mcp-shell: {format_count(result.changed_count, 'grade')} changed", err=True)
        raise SystemExit(report_score([Path(suite)], reporting))
    if measure:
        raise SystemExit(run_measurement(suite, measure, settings, only, out, reporting))
    if validate:
        judge = _load_judge(settings, throttle)
        raise SystemExit(run_validation(suite, settings, only, judge, reporting))
    if "model" not in explicit_options and not settings.agent_command:
        raise InputError("specify a model with --model PROVIDER:NAME, or try --model scripted")
    if out is None:
        raise InputError("specify the run's output directory with --out")

    start_mode = StartMode.RESUME if resume else StartMode.RESET if reset else StartMode.FRESH
    plan = RunPlan(suite, settings, only)
    if plan.suite.kind == "shell" and not (settings.agent_command or throttle.scheduler):
        connect_to_fork_server()  # It imports the server while this process imports the runner.
    try:
        with _handle_interrupt_signals(), show_progress_bar(plan.suite.name) as progress:
            run_suite(plan, out, start_mode, throttle, progress)
    except KeyboardInterrupt:
        message = "interrupted; completed trials are saved, use --resume to continue"
        click.echo(f"mcp-shell: {message}", err=True)
        raise SystemExit(_INTERRUPTED_EXIT_CODE) from None
    except ModelNotReachedError:
        report_score([out], reporting)
        raise
    except RunStoppedError:
        if reporting.as_json:
            report_score([out], reporting)
        raise
    raise SystemExit(report_score([out], reporting))


@contextmanager
def _handle_interrupt_signals() -> Iterator[None]:
    """Handle SIGTERM like Ctrl-C, so that the run stops its servers and agents before exiting."""
    # A script's background job inherits SIGINT as ignored, which would make the run
    # uninterruptible.
    previous_sigint_handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    previous_sigterm_handler = signal.signal(
        signal.SIGTERM, lambda *_: signal.raise_signal(signal.SIGINT)
    )
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, previous_sigterm_handler)
        signal.signal(signal.SIGINT, previous_sigint_handler)


def _load_judge(settings: RunSettings, throttle: ThrottleOptions) -> ModelJudge | None:
    limiter = RateLimiter(throttle.requests_per_minute, throttle.retries)
    return ModelJudge(settings, limiter, throttle.concurrency) if settings.judge else None


@contextmanager
def show_progress_bar(title: str) -> Iterator[ProgressCallback]:
    """Yield a progress callback that writes to stderr.

    It draws a progress bar labeled `title` if stderr is a terminal, and prints each provider error
    as it occurs.
    """
    bar = create_progress_bar(format_excerpt(title, 40), unit="trial")

    def update_progress(
        completed_count: int, total_count: int, latest_grading: TrialGrade | None
    ) -> None:
        bar.total = total_count
        if latest_grading:
            bar.update(completed_count - bar.n)
        else:  # The trials of a resumed run must not count toward the rate.
            bar.n = bar.last_print_n = bar.initial = completed_count
            bar.refresh()
        if latest_grading and latest_grading.failure_class is FailureClass.API_ERROR:
            trial_name = f"{latest_grading.task}, trial {latest_grading.trial}"
            bar.write(format_excerpt(f"{trial_name}: {latest_grading.reasons[0]}"), sys.stderr)

    with bar:
        yield update_progress
