"""A real small model does sums behind the real gateway and worker, in one task with a cascade and one without.

python -m benchmarks.real_confidence http://127.0.0.1:8080/v1

The address is a local server that gives log probabilities, such as llama.cpp's. The dear model is simulated: it is
right 95% of the time, at thirty times the price. A random half of the answers are rated.
"""

import argparse
import asyncio
import re
from pathlib import Path
from random import Random
from statistics import fmean
from tempfile import TemporaryDirectory

import aiohttp
import tomli_w

from benchmarks.replays import print_table
from slarconsole.demo.provider import Body, Model, Provider
from tests.support.processes import new_installation

SMALL, LARGE = Model(0.1, 0.4), Model(3.0, 12.0)
TASK = 'models = ["small", "large"]\ntarget = {target}\nratings_are_random = true\nanswer_pattern = \'= *(\\d+)\'\n'
HEADER = ("Task", "Satisfied", "Shown", "USD per 1,000", "To the dear model, in the last half")
RATED = 0.5


def dear_reply(body: Body, model: Model, rng: Random) -> Body:
    first, second = map(int, re.findall(r"\d+", body["messages"][-1]["content"]))
    return {"content": f"{first} + {second} = {first + second + (rng.random() > 0.95)}"}


async def serve_task(session: aiohttp.ClientSession, task: str, count: int) -> list[str]:
    rng, answers = Random(0), []
    for _ in range(count):
        first, second = rng.randrange(10, 60), rng.randrange(2, 30)
        # A model this small does a sum only if its reply is begun for it.
        asked = [{"role": "user", "content": "Do this sum."}, {"role": "assistant", "content": f"{first} + {second} ="}]
        body = {"model": task, "messages": asked, "max_tokens": 3, "temperature": 0}
        async with session.post("/v1/chat/completions", json=body) as reply:
            given = re.findall(r"= *(\d+)", (await reply.json())["choices"][0]["message"]["content"])
        answers.append((right := given[-1:] == [str(first + second)], reply.headers["X-Slar-Model"] == "large"))
        if rng.random() < RATED:
            rating = {"decision": reply.headers["X-Slar-Decision"], "signal": "thumbs_up" if right else "thumbs_down"}
            await (await session.post("/api/v1/feedback", json=rating)).read()
    await asyncio.sleep(5)
    shown = await (await session.get(f"/api/v1/tasks/{task}")).json()
    return [
        task,
        f"{fmean(right for right, _ in answers):.1%}",
        f"{shown['satisfaction']['low']:.1%} to {shown['satisfaction']['high']:.1%}",
        f"{1000 * shown['cost_usd'] / count:.4f}",
        f"{fmean(dear for _, dear in answers[count // 2 :]):.0%}",
    ]


async def measure(options: argparse.Namespace) -> list[list[str]]:
    provider, task = Provider({"large": LARGE}, dear_reply, seed=0), TASK.format(target=options.target)
    small, large = {"base_url": options.url, **SMALL.config}, {"base_url": await provider.start(), **LARGE.config}
    models = tomli_w.dumps({"models": {"small": small, "large": large}})
    with TemporaryDirectory() as folder, new_installation(Path(folder)) as installation:
        installation.apply(f"{models}[tasks.alone]\n{task}[tasks.cascade]\n{task}cascade = true\n")
        key, service = installation.run("key", "application").stdout.strip(), installation.serve()
        headers = {"Authorization": f"Bearer {key}"}
        async with aiohttp.ClientSession(service.url, headers=headers, raise_for_status=True) as session:
            rows = await asyncio.gather(*(serve_task(session, each, options.requests) for each in ("alone", "cascade")))
    await provider.stop()
    return rows


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("url")
    parser.add_argument("--requests", type=int, default=1200, help="for each task")
    parser.add_argument("--target", type=float, default=0.85)
    print_table(HEADER, asyncio.run(measure(parser.parse_args())))
