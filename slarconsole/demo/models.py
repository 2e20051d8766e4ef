"""The demo's simulated models and judge: their prices, and how well they answer its questions."""

import json
import re
from collections.abc import Mapping
from math import exp, log
from random import Random

from slarconsole.demo.provider import Body, Model, judged, verdict
from slarconsole.demo.questions import TOOLS, Question

JUDGE = "sim-judge"
PRICES = {
    "sim-nano": Model(0.05, 0.2),
    "sim-small": Model(0.15, 0.6, cached=0.075),
    "sim-medium": Model(0.8, 3.2, cached=0.2),
    "sim-large": Model(3.0, 12.0, cached=0.75),
    JUDGE: Model(0.1, 0.4),
}
SKILLS = {"sim-nano": -0.2, "sim-small": 1.7, "sim-medium": 2.7, "sim-large": 3.8}  # Log-odds on an ordinary request.
JUDGE_ERRS = 0.02
# The log-odds that a model gives its answer. As a real model's are, they are too sure, and the two kinds overlap.
SURE_IF_RIGHT, SURE_IF_WRONG, SURE_SPREAD = 4.0, 1.5, 1.2
UNKNOWN = "I am a simulated model, and know only the questions of the demo's simulated users."


def chance_of(log_odds: float) -> float:
    return 1 / (1 + exp(-log_odds))


class Models:
    """They know nothing of the router: each reply follows from the request, the model's skill and chance."""

    def __init__(self, questions: Mapping[str, Question]) -> None:
        self.lost: dict[tuple[str, str], float] = {}  # Of a model's skill, by model and prompt.
        self._questions = questions  # By prompt.

    def reply(self, body: Body, _: Model, rng: Random) -> Body:
        if body["model"] == JUDGE:
            return self._judge(body, rng)
        if (question := self._asked(body["messages"], "content")) is None:
            return {"content": UNKNOWN}
        if (steps := sum(message["role"] == "tool" for message in body["messages"])) < len(question.found):
            function = {
                "name": TOOLS[steps],
                "arguments": json.dumps({"order": re.findall(r"\d+", question.prompt)[0]}),
            }
            call = {"index": 0, "id": f"call_{rng.getrandbits(64):x}", "type": "function", "function": function}
            return {"content": None, "tool_calls": [call]}
        skill = SKILLS[body["model"]] - self.lost.get((body["model"], question.prompt), 0)
        right = rng.random() < chance_of(skill - question.difficulty)
        text = question.right if right else question.wrong
        *opening, answer = re.findall(r"\s*\S+", text)
        sure = chance_of(rng.gauss(SURE_IF_RIGHT if right else SURE_IF_WRONG, SURE_SPREAD))
        logprobs = [{"token": "".join(opening), "logprob": -0.01}, {"token": answer, "logprob": log(sure)}]
        return {"content": text, "logprobs": logprobs}

    def _asked(self, messages: list[Body], field: str) -> Question | None:
        turns = [message.get(field) for message in messages if message.get("role") == "user"]
        return self._questions.get(str(turns[-1])) if turns else None

    def _judge(self, body: Body, rng: Random) -> Body:
        try:
            material = judged(body)
        except ValueError:  # Such as the admin's test of the connection.
            return {"content": UNKNOWN}
        if (question := self._asked(material["conversation"], "text")) is None:
            return verdict(False, "Simulated verdict: the simulated models cannot answer this question.")
        satisfied = (question.right in material["answer"]) != (rng.random() < JUDGE_ERRS)
        return verdict(satisfied, f"Simulated verdict: the answer {'fits' if satisfied else 'gets wrong'} the facts.")
