"""The cost of a reply, from the price data bundled with genai-prices. Nothing is downloaded."""

from contextlib import suppress
from itertools import product
from typing import Any

import genai_prices

from mcp_shell.evaluation.trials.models.chat import Endpoint, ModelReply


def compute_price(provider_id: str, endpoint: Endpoint, reply: ModelReply) -> float | None:
    """Return the cost of `reply` in USD, or None if it is unknown.

    Each reply is priced separately, because rates depend on its size and on the time of day.
    """
    if reply.cost_usd is not None:
        return reply.cost_usd
    tokens = reply.usage
    if tokens.input is None or tokens.output is None:
        return None
    # A reseller's URL takes precedence over the provider whose API it implements, and the
    # responding model over a requested alias.
    provider_selectors: list[Any] = [
        {"provider_api_url": endpoint.base_url},
        {"provider_id": provider_id},
    ]
    for selector, model in product(provider_selectors, filter(None, (reply.model, endpoint.model))):
        with suppress(LookupError, ValueError):  # ValueError: inconsistent token counts.
            usage = genai_prices.Usage(
                input_tokens=tokens.input,
                output_tokens=tokens.output,
                cache_read_tokens=tokens.cache_read,
                cache_write_tokens=tokens.cache_write,
            )
            calculation = genai_prices.calc_price(usage, model, **selector)
            return float(calculation.total_price)
    return None
