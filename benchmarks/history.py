"""Made-up traffic that fills a store quickly: the product decides, settles and learns, and no model is called."""

from datetime import datetime, timedelta
from math import cos, tau
from random import Random
from typing import Any

import numpy as np
from django.db import models

from feedback.alerts.job import watch
from feedback.learning.job import learn
from feedback.settling.settle import settle
from routing import clock
from routing.config.apply import apply_config
from routing.config.schema import Config
from routing.log.records import write_records
from routing.process.config_cache import LiveTask, load_config_cache
from routing.prompts.tokens import estimate_tokens
from slarconsole.demo.models import PRICES, SKILLS, chance_of
from slarconsole.demo.questions import KINDS
from slarconsole.demo.recorded import Answer, Request
from tests.support.visits import visits

HOURS = 7 * 24
HOURS_PER_STEP = 3  # Between two rounds of learning.
BURST = timedelta(minutes=10)
REQUESTS_PER_HOUR = {"support": 50, "invoices": 30, "agent": 24}
TARGETS = {"support": 0.85, "invoices": 0.80, "agent": 0.70}
CONTEXT_TOKENS = 600  # Stands for the instructions and documents that an application would add.
FAILURE_RATE = 0.003


def simulated_config(**tasks: dict[str, Any]) -> Config:
    """`tasks` overrides settings by task."""
    settings = {
        slug: {"target": target, "models": list(SKILLS), "feedback_wait_s": 3} for slug, target in TARGETS.items()
    }
    settings["invoices"] |= {"rollout": 0.8}
    return Config.model_validate(
        {
            "models": {name: PRICES[name].config for name in SKILLS},
            "tasks": {slug: own | tasks.get(slug, {}) for slug, own in settings.items()},
        }
    )


def simulated_request(task: str, rng: Random) -> Request:
    question = rng.choice(KINDS[task])(rng)
    difficulty = rng.gauss(question.difficulty, 0.4)

    def answer(name: str) -> Answer:
        score = chance_of(SKILLS[name] - difficulty)
        satisfied, failed = rng.random() < score, rng.random() < FAILURE_RATE
        tokens = 0 if failed else round(rng.lognormvariate(5 + 0.25 * question.difficulty, 0.3))
        text = None if failed else question.right if satisfied else question.wrong
        return Answer(score, satisfied, tokens, text, rng.lognormvariate(7, 0.35), failed)

    return Request(task, question.prompt, CONTEXT_TOKENS + estimate_tokens(question.prompt), answer)


def write_history(key_id: int) -> None:
    rng, engine_rng = Random(0), np.random.default_rng(0)
    start, config = clock.now() - timedelta(hours=HOURS), None
    apply_config(simulated_config(), author="the benchmark")
    for hour in range(0, HOURS, HOURS_PER_STEP):
        begin, end = (start + timedelta(hours=at) for at in (hour, hour + HOURS_PER_STEP))
        config, records = load_config_cache(config), []
        for burst in range((end - begin) // BURST):
            at = begin + (burst + 0.9 * rng.random()) * BURST
            for slug in TARGETS:
                records += _burst(config.live[slug], key_id, at, rng, engine_rng)
        write_records(records, now=end)
        settle(now=end)
        learn(now=end)
        watch(now=end)


def _burst(
    live: LiveTask, key_id: int, at: datetime, rng: Random, engine_rng: np.random.Generator
) -> list[models.Model]:
    busy = 1 - 0.6 * cos(tau * (at.hour + at.minute / 60 - 2) / 24)
    count = engine_rng.poisson(busy * REQUESTS_PER_HOUR[live.task.slug] * BURST / timedelta(hours=1))
    requests = [simulated_request(live.task.slug, rng) for _ in range(count)]
    return visits(live, requests, key_id, at, rng, engine_rng)
