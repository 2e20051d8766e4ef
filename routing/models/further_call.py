from typing import Any, NamedTuple

from routing.engine.costs import Tokens


class FurtherCall(NamedTuple):
    """A paid call that a request made beside the one whose reply it delivered."""

    model_id: int
    tokens: Tokens
    cost_usd: float
    purpose: str  # "rejected": its reply was unusable. "check": a test of whether an endpoint refuses everything.

    def as_json(self) -> list[Any]:
        return [self.model_id, [int(count) for count in self.tokens], self.cost_usd, self.purpose]

    @classmethod
    def from_json(cls, stored: list[Any]) -> FurtherCall:
        model_id, tokens, *rest = stored
        return cls(model_id, Tokens(*tokens), *rest)
