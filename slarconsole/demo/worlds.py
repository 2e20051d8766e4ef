"""Where the demo's requests and answers come from: made up, or read from a recorded trace."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from math import exp
from random import Random
from typing import Any, NamedTuple

from routing.config.schema import Config
from routing.prompts.tokens import estimate_tokens
from routing.replay.workload import Workload
from routing.replay.world import FEEDBACK
from slarconsole.demo.questions import KINDS

USERS = FEEDBACK["complaints"]


class SimulatedModel(NamedTuple):
    input_usd_per_mtok: float
    output_usd_per_mtok: float
    skill: float  # Log-odds of satisfying on an ordinary request.
    latency_ms: float


MODELS = {
    "sim-nano": SimulatedModel(0.05, 0.2, -0.2, 280),
    "sim-small": SimulatedModel(0.15, 0.6, 1.7, 520),
    "sim-medium": SimulatedModel(0.8, 3.2, 2.7, 1100),
    "sim-large": SimulatedModel(3.0, 12.0, 3.4, 2300),
}
TARGETS = {"support": 0.85, "extraction": 0.80, "sql": 0.70}
TRAFFIC = {"support": 0.7, "extraction": 0.2, "sql": 0.1}
CONTEXT_TOKENS = 600  # Stands for the instructions and documents that an application would add.
FAILURE_RATE = 0.003
AUDITS_ANSWERED = 0.9  # The rest wait in the review queue.

# What a visitor gets to watch: a provider quietly serves worse answers for a while.
INCIDENT_TASK, INCIDENT_MODEL = "support", "sim-small"
INCIDENT_FROM_S, INCIDENT_UNTIL_S = 10, 900
INCIDENT_SKILL_LOST = 2.2


class Answer(NamedTuple):
    score: float  # The chance that the user is satisfied.
    satisfied: bool
    output_tokens: int
    text: str | None = None
    latency_ms: float | None = None
    failed: bool = False


@dataclass(frozen=True)
class Request:
    task: str
    prompt: str
    input_tokens: int
    answer: Callable[[str, float], Answer]  # Given the model, and the seconds since live traffic began.


def simulated_config(**tasks: dict[str, Any]) -> Config:
    """`tasks` overrides settings by task."""
    settings = {
        slug: {"target": target, "models": list(MODELS), "feedback_wait_s": 3} for slug, target in TARGETS.items()
    }
    settings["extraction"] |= {"rollout": 0.8}
    prices = ("input_usd_per_mtok", "output_usd_per_mtok")
    return Config.model_validate(
        {
            "models": {name: {key: getattr(model, key) for key in prices} for name, model in MODELS.items()},
            "tasks": {slug: own | tasks.get(slug, {}) for slug, own in settings.items()},
        }
    )


def simulated_request(task: str, rng: Random) -> Request:
    question = rng.choice(KINDS[task])(rng)
    difficulty = rng.gauss(question.difficulty, 0.4)

    def answer(name: str, elapsed_s: float) -> Answer:
        model = MODELS[name]
        degraded = (task, name) == (INCIDENT_TASK, INCIDENT_MODEL) and INCIDENT_FROM_S <= elapsed_s < INCIDENT_UNTIL_S
        score = 1 / (1 + exp(difficulty - model.skill + degraded * INCIDENT_SKILL_LOST))
        satisfied, failed = rng.random() < score, rng.random() < FAILURE_RATE
        tokens = 0 if failed else round(rng.lognormvariate(5 + 0.25 * question.difficulty, 0.3))
        text = None if failed else question.right if satisfied else question.wrong
        return Answer(score, satisfied, tokens, text, model.latency_ms * rng.lognormvariate(0, 0.35), failed)

    return Request(task, question.prompt, CONTEXT_TOKENS + estimate_tokens(question.prompt), answer)


def simulated_requests(rng: Random) -> Iterator[Request]:
    while True:
        yield simulated_request(rng.choices(list(TRAFFIC), list(TRAFFIC.values()))[0], rng)


def recorded_requests(workload: Workload, rng: Random) -> Iterator[Request]:
    """The trace's prompts, reshuffled each time that they run out."""
    trace = workload.trace
    output_tokens = trace.by_turn(trace.tokens[1])

    def request(row: int) -> Request:
        def answer(name: str, elapsed_s: float) -> Answer:
            score, tokens = (table[row, trace.models.index(name)] for table in (trace.scores, output_tokens))
            return Answer(float(score), bool(rng.random() < score), int(tokens))

        return Request(workload.task, trace.prompts[row], int(trace.input_tokens[row]), answer)

    while True:
        yield from map(request, rng.sample(range(len(trace)), len(trace)))


def reaction_to(answer: Answer, rng: Random) -> str | None:
    """The signal that the user sends, if any. Most stay silent, and the rest mostly complain."""
    if answer.failed or rng.random() >= (USERS.praise_rate if answer.satisfied else USERS.complaint_rate):
        return None
    return "thumbs_up" if answer.satisfied else rng.choices(("thumbs_down", "regenerate", "ticket"), (6, 3, 1))[0]
