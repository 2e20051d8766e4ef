"""Whether the spend, the saving and the interval are true, for three simulated applications through the gateway.

python -m benchmarks.truth [--answers 3000] [--only chat]

Each runs twice: routed, and on its safe model alone. The true saving is the difference of the two bills.
"""

import argparse
import asyncio

from benchmarks.replays import print_table
from benchmarks.truth.applications import APPLICATIONS, JUDGE
from benchmarks.truth.run import run
from slarconsole.demo.provider import Model

MODELS = {
    "flat": Model(0.3, 0.6, chars_per_token=4.3, wordiness=0.7, more_steps=2),
    "small": Model(0.25, 2.0, cached=0.025, more_steps=1),
    "large": Model(3.0, 15.0, cached=0.3, written=3.75, long_above=8000, chars_per_token=3.4, wordiness=1.5),
    JUDGE: Model(0.5, 2.0),
}
ROUTED = f'target = 0.85\njudge_model = "{JUDGE}"\njudge_daily_cap_usd = 1000'
ALONE = 'target = 0.85\npinned_model = "large"'
HEADER = (
    "Application",
    "Answers: true, shown",
    "Bill",
    "Spend shown",
    "True saving",
    "Saving shown",
    "Satisfied",
    "Interval",
)


def measure(name: str, options: argparse.Namespace) -> list[str]:
    size = {"answers": options.answers, "seed": options.seed}
    routed = asyncio.run(run(APPLICATIONS[name], MODELS, ROUTED, per_second=options.per_second, **size))
    alone = asyncio.run(run(APPLICATIONS[name], MODELS, ALONE, per_second=1000, **size))
    shown, saving = routed.shown, alone.bill_usd - routed.bill_usd
    spend = sum(usd for field, usd in shown.items() if field.endswith("cost_usd"))
    return [
        name,
        f"{len(routed.answers):,}, {shown['answers']:,}",
        *(f"${usd:.4f}" for usd in (routed.bill_usd, spend)),
        f"${saving:.2f}",
        f"${shown['saving_usd']:.2f} ({shown['saving_usd'] / saving - 1:+.1%})",
        f"{routed.satisfaction:.1%}",
        f"{shown['satisfaction']['low']:.1%} to {shown['satisfaction']['high']:.1%}",
    ]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--answers", type=int, default=3000)
    parser.add_argument("--per-second", type=float, default=50, help="answers")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--only", nargs="+", choices=APPLICATIONS, default=list(APPLICATIONS))
    arguments = parser.parse_args()
    print_table(HEADER, (measure(name, arguments) for name in arguments.only))
