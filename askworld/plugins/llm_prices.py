"""What a chat completion can cost at most, and what it did cost."""

from typing import NamedTuple

from askworld.plugins.remote.prices import amount

TEMPLATE_TOKENS = 40  # the roles, separators and preamble that a server puts around the messages
# A reported cost further than this factor from the token prices is in another unit than they are.
SAME_UNIT = 20
TICKS_PER_DOLLAR = 1e10
THINKING_COUNTS = (
    "completion_tokens_details.reasoning_tokens",
    "output_tokens_details.reasoning_tokens",
    "reasoning_tokens",
    "thoughts_token_count",
)


class TokenPrices(NamedTuple):
    """For a million tokens."""

    input: float
    output: float
    cached_input: float

    def most(self, prompt: str, output_tokens: float) -> float:
        """The most that a call with this prompt can cost."""
        return ((TEMPLATE_TOKENS + most_tokens(prompt)) * self.input + output_tokens * self.output) / 1e6

    def billed(self, usage: object) -> float | None:
        """What a call cost, by the reply's `usage`. None if that does not tell."""
        prompt = _number(usage, "prompt_tokens", "input_tokens")
        written, total = _number(usage, "completion_tokens", "output_tokens"), _number(usage, "total_tokens")
        if not prompt or (written is None and total is None):
            return None
        written, thinking = written or 0.0, _number(usage, *THINKING_COUNTS) or 0.0
        # OpenAI counts thoughts in the completion, and Gemini and xAI only in the total. Too many to fit are outside.
        output = max(written + thinking * (thinking > written), (total or 0.0) - prompt)
        cached = min(prompt, _number(usage, "prompt_tokens_details.cached_tokens", "prompt_cache_hit_tokens") or 0.0)
        price = ((prompt - cached) * self.input + cached * self.cached_input + output * self.output) / 1e6
        reported = _reported_cost(usage)
        return reported if reported is not None and price / SAME_UNIT <= reported <= price * SAME_UNIT else price


def most_tokens(text: str) -> int:
    """A bound on a text's tokens, since a token stands for at least one byte of UTF-8."""
    return len(text.encode(errors="replace"))


def _reported_cost(usage: object) -> float | None:
    """In dollars. It knows of discounts, fees and the route taken, which token prices do not."""
    if isinstance(usage, dict) and usage.get("is_byok"):  # OpenRouter's cost is then only its own fee
        return None
    if (ticks := _number(usage, "cost_in_usd_ticks")) is not None:
        return ticks / TICKS_PER_DOLLAR
    return _number(usage, "cost", "cost.total_cost")


def _number(usage: object, *paths: str) -> float | None:
    """The first number that one of these dotted paths leads to."""
    for path in paths:
        value = usage
        for key in path.split("."):
            value = value.get(key) if isinstance(value, dict) else None
        if (number := amount(value)) is not None:
            return number
    return None
