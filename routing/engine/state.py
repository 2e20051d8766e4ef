"""What the engine knows about a task between two updates."""

from dataclasses import dataclass
from typing import Annotated, Literal

from pydantic import BaseModel, ConfigDict, Field

from routing.engine.learner import Learner, Quality

__all__ = ["Cause", "Divergence", "Learner", "Quality", "State", "Status", "Steering", "Training", "Watch"]

MAX_PACE = 1e15

Status = Literal["unverified", "holding", "at_risk", "breached", "unreachable"]
Cause = Literal["quality", "reporting", "unknown"]
Share = Annotated[float, Field(ge=0, le=1)]


class _Value(BaseModel):
    model_config = ConfigDict(frozen=True, allow_inf_nan=False)


class Divergence(_Value):
    """A model's feedback has parted from what was predicted when its decisions were made."""

    model_key: str
    since_ordinal: int
    requests: int
    labels: int
    predicted: Share
    observed: Share  # The satisfaction that the labels imply, with its 95% interval.
    low: Share
    high: Share
    cause: Cause
    raised_at: int = 0  # The ordinal at which the test last fired.


class Watch(_Value):
    """Where the divergence tests stand, as ordinals."""

    tested_from: dict[str, int] = {}  # By model key. A model is absent until its predictions are worth testing.
    changed_at: dict[str, int] = {}
    reporting_changed_at: int = 0
    joined_at: dict[str, int] = {}  # For models that were added to a running task.
    checked: int = 0  # How much evidence there was when the tests last ran.

    @property
    def changes(self) -> tuple[dict[str, int], int]:
        return self.changed_at, self.reporting_changed_at


class Training(_Value):
    """How much the task had seen when a predictor was last trained, published or not."""

    counted: int = 0
    audits: int = 0
    waited: int = 0


class Steering(_Value):
    """The small part of the state, which changes with every update."""

    status: Status = "unverified"
    price: float = Field(default=0, ge=0)  # USD that one more satisfied answer is worth.
    backlog: float = Field(default=0, ge=0)
    goal: float = 0  # The satisfaction that the price aims at: the target, a margin, and the backlog's repayment.
    boldness: dict[str, float] = {}  # By model key: the benefit of the doubt, in standard deviations.
    exploration_rate: Share = 0
    audit_probability: Share = 0
    audit_thinning: Share = 1
    pace: float = Field(default=MAX_PACE, ge=0)  # The routed turns that a whole window holds at the present rate.
    reachable: Share | None = None
    divergences: tuple[Divergence, ...] = ()
    routed: int = 0
    counted: int = 0
    watch: Watch = Watch()
    training: Training = Training()


@dataclass(frozen=True, eq=False)
class State:
    learner: Learner
    steering: Steering
