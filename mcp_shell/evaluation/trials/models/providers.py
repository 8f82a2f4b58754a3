"""The providers that `--model PROVIDER:NAME` accepts, and the variables for their API keys."""

import os
from collections.abc import Callable
from functools import partial
from importlib import import_module
from typing import NamedTuple
from urllib.parse import urlsplit

from mcp_shell.core.errors import InputError
from mcp_shell.evaluation.trials.extras import require_extra
from mcp_shell.evaluation.trials.models.chat import Chat, ChatPrompt, Endpoint, PriceFunction
from mcp_shell.importers.runs.layout import RunSettings
lazy from mcp_shell.evaluation.trials.models.prices import compute_price


class Provider(NamedTuple):
    otel_name: str
    pricing_id: str
    """The provider's id in genai-prices."""
    base_url: str
    key_variables: tuple[str, ...]


PROVIDERS = {
    "anthropic": Provider(
        "anthropic", "anthropic", "https://api.anthropic.com", ("ANTHROPIC_API_KEY",)
    ),
    "deepseek": Provider("deepseek", "deepseek", "https://api.deepseek.com", ("DEEPSEEK_API_KEY",)),
    "kimi": Provider(
        "moonshot_ai",
        "moonshotai",
        "https://api.moonshot.ai/v1",
        ("MOONSHOT_API_KEY", "KIMI_API_KEY"),
    ),
    "openai": Provider("openai", "openai", "https://api.openai.com/v1", ("OPENAI_API_KEY",)),
}
# The runner sets these fields itself.
_RESERVED_FIELDS = ("model", "messages", "input", "system", "instructions", "tools", "stream")


class LoadedModel(NamedTuple):
    open_chat: Callable[[ChatPrompt], Chat]
    compute_price: PriceFunction


def parse_model_name(model: str) -> tuple[Provider, str]:
    provider, _, name = model.partition(":")
    if provider not in PROVIDERS or not name.strip():
        raise InputError(
            f"--model takes PROVIDER:NAME or `scripted`, not {model!r}; "
            f"the providers are {', '.join(PROVIDERS)}"
        )
    return PROVIDERS[provider], name


def check_options(settings: RunSettings) -> None:
    if reserved_fields := [field for field in _RESERVED_FIELDS if field in settings.request]:
        raise InputError(
            f"--request may not set {reserved_fields[0]!r}, which is reserved for the runner"
        )
    if settings.api and settings.model.startswith("anthropic:"):
        raise InputError(
            "--api applies only to OpenAI-compatible endpoints, not to anthropic: models"
        )
    check_base_url(settings.base_url, "--base-url")


def check_base_url(base_url: str | None, flag: str) -> None:
    if base_url is None:
        return
    try:
        url = urlsplit(base_url)
        is_valid = url.scheme in ("http", "https") and url.hostname and url.port != 0
    except ValueError:
        is_valid = False
    if not is_valid:
        raise InputError(f"{flag} must be an http:// or https:// URL")
    if url.username or url.password or url.query:
        raise InputError(
            f"{flag} is stored with the run, so it must not contain credentials or a query "
            "string; API keys are read from the environment"
        )


def _read_api_key(provider: Provider, model: str) -> str:
    for variable in provider.key_variables:
        if key := os.environ.get(variable, "").strip():
            if not (key.isascii() and key.isprintable()):
                raise InputError(f"{variable} contains a non-ASCII or non-printable character")
            return key
    raise InputError(
        f"{model} requires an API key in {' or '.join(provider.key_variables)} (any value if the "
        "endpoint has no authentication); `--model scripted` requires no key"
    )


def load_model(settings: RunSettings) -> LoadedModel:
    """Import the provider's SDK and return the model that `settings` selects.

    The import takes seconds, so call this before a trial's timer starts.
    """
    provider, name = parse_model_name(settings.model)
    base_url = settings.base_url or provider.base_url
    with require_extra("models", f"--model {settings.model}"):
        adapter = select_adapter_module(settings)
        chat_class = getattr(import_module(f"{__package__}.{adapter}"), f"{adapter.title()}Chat")
        get_price = compute_price  # Resolves the lazy import while a missing extra is reported.
    endpoint = Endpoint(base_url, _read_api_key(provider, settings.model), name, settings.request)
    return LoadedModel(
        partial(chat_class, endpoint), partial(get_price, provider.pricing_id, endpoint)
    )


def select_adapter_module(settings: RunSettings) -> str:
    """Return the name of the module that implements the endpoint's API."""
    provider, _ = parse_model_name(settings.model)
    if provider is PROVIDERS["anthropic"]:
        return "messages"
    host = urlsplit(settings.base_url or provider.base_url).hostname
    is_openai = f".{host}".endswith(".api.openai.com")  # Includes regional hosts, such as eu.
    api = settings.api or ("responses" if is_openai else "chat")
    return "responses" if api == "responses" else "completions"
