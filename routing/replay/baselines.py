"""Two published rules to compare with. They use the product's predictor, and take every label at face value."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace

import numpy as np

from routing.config.input_files import InputError
from routing.engine.arrays import Bools, Floats, Ints
from routing.engine.assessment import assess, status_of
from routing.engine.forecast import Forecaster
from routing.engine.inputs import NO_LABEL, Among, Log, Requests, Rows, Terms
from routing.engine.learner import Learner
from routing.engine.policy import Choices
from routing.engine.state import State, Steering, Training, Watch
from routing.engine.training import is_due, train
from routing.replay.ledger import Ledger


@dataclass(frozen=True)
class _FaceValue:
    """A log in which any verdict is a plain label, and silence says nothing."""

    log: Log

    def latest(self, count: int, among: Among, *, word_format: int | None) -> Rows:
        rows = self.log.latest(count, among, word_format=word_format)
        return replace(rows, rating_is_random=np.ones(len(rows), bool))

    def examples(self, count: int, *, word_format: int) -> Rows:
        return self.log.examples(count, word_format=word_format)


class QueueRule(ABC):
    """A virtual queue that moves with each request by its prediction, which a label replaces when it arrives."""

    drain = 0.0

    def __init__(self, terms: Terms, ledger: Ledger, rng: np.random.Generator) -> None:
        self._ledger, self._rng = ledger, rng
        self.state = State(Learner.untrained(terms), Steering())
        self.queue = 0.0
        self._corrections = 0.0
        self._cost_spread = 1.0

    def noted(self, terms: Terms) -> dict[str, float]:
        return {"target": terms.target}

    @abstractmethod
    def exploration(self, request: int) -> float:
        """The chance of a uniformly random model."""

    @abstractmethod
    def pick(self, target: float, predicted: Floats, cost: Floats) -> int: ...

    def choose(self, terms: Terms, requests: Requests, alone: Bools) -> Choices:
        forecast = Forecaster(terms, self.state.learner).forecast(requests)
        self._cost_spread = max(float(np.ptp(forecast.cost.mean(axis=0))), 1e-12)
        count, models = forecast.cost.shape
        luck, random_model = self._rng.random((2, count)), np.asarray(self._rng.integers(models, size=count))
        model, probability, explored = np.zeros(count, int), np.zeros(count), np.zeros(count, bool)
        for row, (predicted, cost) in enumerate(zip(forecast.satisfaction, forecast.cost, strict=True)):
            chance, usual = self.exploration(self._ledger.count + row + 1), self.pick(terms.target, predicted, cost)
            explored[row] = luck[0, row] < chance
            model[row] = random_model[row] if explored[row] else usual
            probability[row] = chance / models + (1 - chance) * (model[row] == usual)
            self.queue = max(0.0, self.queue + terms.target - self.drain - float(predicted[model[row]]))
        return Choices(
            model=model,
            probability=probability,
            explored=explored,
            reason=np.where(explored, "explored", "best_value"),
            audit=luck[1] < terms.audit_rate,
            trials=np.zeros((count, models), bool),
            audit_probability=np.full(count, terms.audit_rate),
            predicted=forecast.satisfaction,
            cost=forecast.cost,
            tokens=forecast.tokens,
            score=forecast.cost,
        )

    def choose_again(self, requests: Requests, rejected: Ints, allowed: Bools) -> Choices:
        raise InputError("scenario: the published rules cannot replace a reply, so [check] needs --policy sla")

    def learn(self, terms: Terms) -> None:
        count = self._ledger.count
        rows = self._ledger.latest(count, "all", word_format=None)
        audit = np.where(rows.reviewer != NO_LABEL, rows.reviewer, rows.judge)
        label = np.where(audit != NO_LABEL, audit, rows.rating)
        corrections = float((rows.predicted - label) @ (label != NO_LABEL))
        self.queue, self._corrections = max(0.0, self.queue + corrections - self._corrections), corrections
        learner, training, now = self.state.learner, self.state.steering.training, Training(counted=count)
        if learner.keys != terms.keys or is_due(training, now):
            learner, training = train(learner, terms, _FaceValue(self._ledger), Watch(), count, self._rng), now
        steering = Steering(
            status=status_of(assess(self._ledger.window), terms.target),
            price=self.price,
            backlog=self.queue,
            exploration_rate=self.exploration(count + 1),
            training=training,
        )
        self.state = State(learner, steering)

    @property
    def price(self) -> float:
        return 0.0


class SlaRouter(QueueRule):
    """SLARouter's rule: `argmin V·cost + Q·(target − p)`, exploring with chance `c / t^¼`."""

    C = 0.1
    V_TIMES_SPREAD = 3.0

    @property
    def price(self) -> float:
        return self.queue * self._cost_spread / self.V_TIMES_SPREAD

    def exploration(self, request: int) -> float:
        return float(min(1.0, self.C / request**0.25))

    def pick(self, target: float, predicted: Floats, cost: Floats) -> int:
        return int((cost - self.price * predicted).argmin())


class Minimal(QueueRule):
    """The cheapest model predicted to meet the target, else the dearest; a random one while there is a backlog."""

    drain = 0.05

    def exploration(self, request: int) -> float:
        return 1.0 if self.queue > 1 else 0.3 * 0.999**request

    def pick(self, target: float, predicted: Floats, cost: Floats) -> int:
        good = predicted >= target
        return int(np.where(good, cost, np.inf).argmin() if good.any() else cost.argmax())
