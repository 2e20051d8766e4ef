"""What the engine knows about a task between two updates."""

from dataclasses import dataclass
from typing import Annotated, Literal

from pydantic import BaseModel, ConfigDict, Field

from routing.engine.inputs import USUAL_LEVEL
from routing.engine.learner import Learner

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
    examples: int = 0


class AuditPlan(_Value):
    """How likely the next requests are to be drawn for audit."""

    share_of_rate: Share = 1  # Of the task's audit rate.
    pace: float = Field(default=MAX_PACE, ge=0)  # As in `Counts`.
    urgent: int = 0  # This many are wanted soon, and are drawn at `urgency`.
    urgency: Share = 0
    by_model: dict[str, Share] = {}  # At least this, for the answers of a model of which little is known.


class Steering(_Value):
    """The small part of the state, which changes with every update."""

    status: Status = "unverified"
    price: float = Field(default=0, ge=0)  # USD that one more satisfied answer is worth.
    backlog: float = Field(default=0, ge=0)
    goal: float = 0  # The satisfaction that the price aims at: the target, a margin, and the backlog's repayment.
    boldness: dict[str, float] = {}  # By model key: the benefit of the doubt, in standard deviations.
    exploration_rate: Share = 0
    safe_level: Share = USUAL_LEVEL  # The safe model's satisfaction on recent requests, and its standard error.
    safe_error: float = Field(default=0.25, ge=0)
    # By model key: the share of requests that it may be chosen for. None: any model may have any request.
    allowance: dict[str, Share] | None = None
    audits: AuditPlan = AuditPlan()
    trials: dict[str, Share] = {}  # By model key: the share of audited requests on which it is tried.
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
