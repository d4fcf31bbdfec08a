"""What tokens cost, from the config or else from the genai-prices tables."""

from contextlib import suppress
from functools import cache
from typing import Any

from evalrun.core.config.endpoint import ModelEndpoint
from evalrun.core.transcript import Usage

PER = 1_000_000


def cost_of(usage: Usage, endpoint: ModelEndpoint) -> float | None:
    """US dollars, or None if the tokens or the price are unknown."""
    if not (usage.input_tokens or usage.output_tokens):
        return None
    cached = min(usage.cached_tokens, usage.input_tokens)
    if price := endpoint.price:
        cached_price = price.input if price.cached_input is None else price.cached_input
        fresh = usage.input_tokens - cached
        return (fresh * price.input + cached * cached_price + usage.output_tokens * price.output) / PER
    listed = _listed_price(usage.model, endpoint.base_url) or _listed_price(endpoint.model, endpoint.base_url)
    if listed is None:
        return None
    from genai_prices import Usage as Tokens

    tokens = Tokens(
        input_tokens=usage.input_tokens,
        cache_read_tokens=cached,
        cache_write_tokens=min(usage.cache_write_tokens, usage.input_tokens - cached),
        output_tokens=usage.output_tokens,
    )
    return float(listed.calc_price(tokens)["total_price"])


def is_priced(endpoint: ModelEndpoint) -> bool:
    return bool(endpoint.price or _listed_price(endpoint.model, endpoint.base_url))


@cache
def _listed_price(model: str | None, base_url: str | None) -> Any:
    if not model:
        return None
    from genai_prices import Usage as Tokens
    from genai_prices import calc_price

    # The host's own price if it is a known provider, else the price of the model's maker.
    for url in dict.fromkeys([base_url, None]):
        with suppress(LookupError, ValueError):
            return calc_price(Tokens(input_tokens=1, output_tokens=1), model, provider_api_url=url).model_price
    return None
