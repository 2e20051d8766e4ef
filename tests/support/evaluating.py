"""A pool and a judge to evaluate: "large" is always right, and "small" on questions whose number is even."""

import json
import re

from tests.support.making import edit, make_model
from tests.support.provider import says


def questions(count):
    return "".join(f"Question {number}, please?\n" for number in range(count))


async def small_reply(request, call):
    number = int(re.search(r"\d+", call.body["messages"][-1]["content"])[0])
    return await says("Wrong" if number % 2 else "Right")(request, call)


async def verdict(request, call):
    answer = json.loads(call.body["messages"][-1]["content"])["answer"]
    return await says(json.dumps({"reason": "So it is.", "satisfied": "Right" in answer}))(request, call)


def script_pool(provider):
    provider.usual.update(small=small_reply, large=says("Right, at length"), referee=verdict)


def connect(task, provider):
    script_pool(provider)
    for model in task.models.all():
        edit(model, base_url=provider.url)
    edit(task, judge_model=make_model("referee", 1.0, base_url=provider.url))
