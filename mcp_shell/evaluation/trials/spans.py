"""The runner's spans, which follow OpenTelemetry's GenAI conventions and omit message text."""

from contextlib import AbstractContextManager
from typing import NamedTuple

from opentelemetry.trace import Span, SpanKind, StatusCode, Tracer
from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

from mcp_shell.core.model import Grade, Verdict
from mcp_shell.evaluation.trials.models.chat import ModelReply
from mcp_shell.evaluation.trials.models.providers import PROVIDERS
from mcp_shell.importers.runs.layout import RunSettings, TrialGrade, TrialInput
from mcp_shell.tracing import names

_AGENT_NAME = "mcp-shell-eval"
_USAGE_ATTRIBUTE_NAMES = (
    "input",
    "output",
    "cache_read.input",
    "cache_write.input",
    "reasoning.output",
)


class TrialSpanFactory(NamedTuple):
    tracer: Tracer
    settings: RunSettings

    def start_agent_span(self, trial_input: TrialInput) -> AbstractContextManager[Span]:
        attributes = {
            "gen_ai.agent.name": _AGENT_NAME,
            names.TASK: trial_input.task,
            names.TRIAL: str(trial_input.trial),
            **({names.CATEGORY: trial_input.category} if trial_input.category else {}),
        }
        return self._start_span("invoke_agent", _AGENT_NAME, SpanKind.INTERNAL, attributes)

    def start_chat_span(self) -> AbstractContextManager[Span]:
        return self._start_span("chat", None, SpanKind.CLIENT, {})

    def _start_span(
        self, operation: str, subject: str | None, kind: SpanKind, attributes: dict[str, str]
    ) -> AbstractContextManager[Span]:
        prefix, _, name = self.settings.model.partition(":")
        provider = PROVIDERS.get(prefix)
        model = name if provider else self.settings.model
        common_attributes = {
            names.OPERATION: operation,
            "gen_ai.provider.name": provider.otel_name if provider else prefix,
            "gen_ai.request.model": model,
        }
        return self.tracer.start_as_current_span(
            f"{operation} {subject or model}",
            kind=kind,
            attributes=common_attributes | attributes,
            record_exception=False,
            set_status_on_exception=False,
        )


def record_reply(span: Span, reply: ModelReply) -> None:
    attributes = {
        "gen_ai.response.id": reply.id,
        "gen_ai.response.model": reply.model,
        "gen_ai.response.finish_reasons": [reply.finish_reason] if reply.finish_reason else None,
        **{
            f"gen_ai.usage.{name}_tokens": n
            for name, n in zip(_USAGE_ATTRIBUTE_NAMES, reply.usage, strict=True)
        },
    }
    span.set_attributes({name: value for name, value in attributes.items() if value is not None})


def record_grade(span: Span, grade: TrialGrade) -> None:
    """Add `grade` to the trial's `span`: as attributes to filter on, and as evaluation events.

    The reasons are omitted, because they quote the agent's answer.
    """
    verdict = Verdict.PASS if grade.passed else Verdict.FAIL if grade.scored else Verdict.UNSCORED
    span.set_attribute(names.GRADE_VERDICT, verdict.value)
    if grade.failure_class:
        span.set_attribute(names.GRADE_FAILURE_CLASS, grade.failure_class.value)
    results = {"trial": Grade(verdict, ""), "verifier": grade.verifier, "judge": grade.judge}
    for name, result in results.items():
        if result:
            attributes: dict[str, str | float] = {
                "gen_ai.evaluation.name": name,
                "gen_ai.evaluation.score.label": result.verdict.value,
            }
            if result.verdict is not Verdict.UNSCORED:
                attributes["gen_ai.evaluation.score.value"] = float(result.verdict is Verdict.PASS)
            span.add_event("gen_ai.evaluation.result", attributes)


def record_failure(span: Span, error_type: str) -> None:
    span.set_attribute(names.ERROR_TYPE, error_type)
    span.set_status(StatusCode.ERROR)


def get_traceparent() -> str:
    """Return the W3C `traceparent` value of the current span."""
    carrier: dict[str, str] = {}
    TraceContextTextMapPropagator().inject(carrier)
    return carrier.get("traceparent", "")
