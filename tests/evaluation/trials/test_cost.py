import pytest

from mcp_shell.core.model import Trial
from mcp_shell.evaluation.trials.runner import RunStoppedError, run_suite
from mcp_shell.evaluation.trials.store import StartMode
from mcp_shell.evaluation.trials.throttle import ThrottleOptions
from mcp_shell.importers.runs.reader import read_run
from tests.evaluation.trials.fake_provider import FakeHttpError, FakeReply
from tests.evaluation.trials.support import CORRECT_PREDICTION, make_plan, write_predict_suite

CLAUDE_MODEL = "claude-sonnet-4-5"


def read_trial_costs(run_directory):
    return [trial.cost_usd for trial in read_run(run_directory) if isinstance(trial, Trial)]


@pytest.fixture
def run_predictions(fake_provider, tmp_path, output_directory):
    def run_and_read_costs(model_name, usage, trials=1, max_cost=None, faults=()):
        model = fake_provider(
            model_name.split(":")[0], lambda _: FakeReply(CORRECT_PREDICTION, usage=usage), faults
        )
        plan = make_plan(write_predict_suite(tmp_path), model_name, trials, base_url=model.url)
        run_suite(
            plan,
            output_directory,
            StartMode.RESUME,
            ThrottleOptions(concurrency=1, max_cost=max_cost),
        )
        return read_trial_costs(output_directory)

    return run_and_read_costs


def test_cached_tokens_are_priced_separately(run_predictions):
    usage = {"cache_creation_input_tokens": 20}
    # USD per million tokens: 3 for input, 0.30 for cache reads, 3.75 for cache writes, and 15 for
    # output.
    expected = (40 * 3 + 60 * 0.30 + 20 * 3.75 + 10 * 15) / 1e6
    assert run_predictions(f"anthropic:{CLAUDE_MODEL}", usage, 2, faults=[FakeHttpError(400)]) == [
        0,
        pytest.approx(expected),
    ]


@pytest.mark.parametrize("model_name", ["deepseek:deepseek-flash", "kimi:kimi-k3", "openai:gpt-5"])
def test_each_provider_has_prices(model_name, run_predictions):
    [cost] = run_predictions(model_name, {})
    assert 0 < cost < 0.001


def test_provider_reported_cost_takes_precedence(run_predictions):
    assert run_predictions("openai:gpt-5", {"cost": 0.25}) == [0.25]


@pytest.mark.parametrize(
    ("model_name", "usage"), [("openai:homemade", {}), ("openai:gpt-5", {"prompt_tokens": None})]
)
def test_unknown_cost_is_none(model_name, usage, run_predictions):
    assert run_predictions(model_name, usage) == [None]


def test_run_stopped_by_max_cost_can_be_resumed(run_predictions, output_directory):
    for _ in range(2):
        with pytest.raises(
            RunStoppedError, match=r"after 2 of 5 trials: the total cost is \$0.5, and --max"
        ):
            run_predictions("openai:m", {"cost": 0.25}, trials=5, max_cost=0.4)
    assert run_predictions("openai:m", {"cost": 0.25}, trials=5, max_cost=1.25) == [0.25] * 5


def test_max_cost_stops_run_when_price_is_unknown(run_predictions):
    with pytest.raises(RunStoppedError, match=r"after 1 of 3 trials: .* the price is unknown"):
        run_predictions("openai:homemade", {}, trials=3, max_cost=10)
