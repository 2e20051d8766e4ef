"""A new task's first requests through the real gateway, worker and judge, with a bad model in its pool.

python -m benchmarks.truth.first_day [--seeds 0 1 2]

The models satisfy 20%, 92% and 94%. The last is the safe one, at ten times the price. The target is 85%.
"""

import argparse
import asyncio
from random import Random

import numpy as np

from benchmarks.replays import print_table
from benchmarks.truth.applications import JUDGE, RIGHT, WRONG, Application, Call, Delivered
from benchmarks.truth.run import run
from slarconsole.demo.provider import Body, Model

MODELS = {"bad": Model(0.2, 0.8), "good": Model(0.3, 1.2), "safe": Model(3.0, 12.0), JUDGE: Model(0.5, 2.0)}
SATISFIES = {"bad": 0.20, "good": 0.92, "safe": 0.94}
TASK = f'target = 0.85\njudge_model = "{JUDGE}"'
HEADER = ("Seed", "Lowest satisfaction so far", "Off the safe model", "Of the last 500", "To the bad model", "Bill")


async def visit(call: Call, delivered: Delivered, rng: Random) -> None:
    await delivered(await call({"messages": [{"role": "user", "content": f"Where is order {rng.random()}?"}]}))


def behave(body: Body, model: Model, rng: Random) -> Body:
    return {"content": f"{RIGHT if rng.random() < SATISFIES[body['model']] else WRONG} It is at {rng.random()}."}


def measure(seed: int, options: argparse.Namespace) -> list[str]:
    size = {"answers": options.answers, "per_second": options.per_second, "seed": seed}
    result = asyncio.run(run(Application(visit, behave), MODELS, TASK, **size))
    models = np.array([model for model, _ in result.answers])
    so_far = np.cumsum([SATISFIES[model] for model in models]) / np.arange(1, len(models) + 1)
    spend = sum(usd for field, usd in result.shown.items() if field.endswith("cost_usd"))
    return [
        str(seed),
        f"{so_far.min():.1%}",
        f"{np.mean(models != 'safe'):.0%}",
        f"{np.mean(models[-500:] != 'safe'):.0%}",
        f"{np.sum(models == 'bad')}",
        f"${result.bill_usd:.4f}, shown ${spend:.4f}",
    ]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--answers", type=int, default=2000)
    parser.add_argument("--per-second", type=float, default=20)
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    arguments = parser.parse_args()
    print_table(HEADER, (measure(seed, arguments) for seed in arguments.seeds))
