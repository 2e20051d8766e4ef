import json
import re
import time
from pathlib import Path
from random import Random
from statistics import fmean

import httpx
import pytest
from django.db import connection

from feedback.models import Trial
from feedback.reporting.bill import by_model
from feedback.rollups.read import window_totals
from routing import clock
from routing.models import ApiKey, Decision, Task
from slarconsole.demo import history
from slarconsole.demo.background import Background
from slarconsole.demo.models import JUDGE, PRICES, UNKNOWN, Models
from slarconsole.demo.questions import KINDS
from slarconsole.demo.world import World
from tests.support.load import CONFIGURATION
from tests.support.processes import Installation
from tests.support.waiting import eventually


@pytest.mark.skipif(connection.vendor != "sqlite", reason="The demo always uses the embedded store.")
def test_the_history_goes_through_the_gateway_and_its_report_is_the_providers_bill(
    transactional_db, settings, tmp_path, monkeypatch
):
    settings.DATA_DIR = tmp_path
    monkeypatch.setattr(history, "ROUNDS", (0, 1, 3))
    world, background = World(ApiKey.issue("users")[1]), Background()
    url = background.run(world.provider.start())
    history.write_history(world.applications, url, background, progress=bool)
    bill = httpx.get(f"{url}/bill").json()["usd"]
    background.run(world.provider.stop())

    totals = window_totals(list(Task.objects.all()), clock.now())
    assert {line.name: line.spend_usd for line in by_model(totals.values())} == pytest.approx(bill)
    assert bill[JUDGE] > 0
    assert Trial.objects.filter(satisfied=True).exists()
    agent = totals[Task.objects.get(slug="agent").pk].usage
    assert agent.sum("requests") >= 2 * agent.sum("answered") > 0
    assert all("customer" in decision.tags for decision in Decision.objects.all())
    assert abs(clock.now().timestamp() - time.time()) < 5


def test_a_simulated_model_is_surer_of_its_right_answers_and_says_when_it_knows_none():
    rng = Random(0)
    question = KINDS["invoices"][0](rng)
    models, sure = Models({question.prompt: question}), {question.right: [], question.wrong: []}

    def ask(model, prompt):
        return models.reply({"model": model, "messages": [{"role": "user", "content": prompt}]}, PRICES[model], rng)

    for _ in range(200):
        reply = ask("sim-small", question.prompt)
        sure[reply["content"]].append(reply["logprobs"][-1]["logprob"])
    assert fmean(sure[question.right]) > fmean(sure[question.wrong])
    assert min(sure[question.right]) < max(sure[question.wrong])
    assert ask("sim-small", "Hello") == ask(JUDGE, "Hello") == {"content": UNKNOWN}


def test_the_demo_sends_a_trace_over_http_in_a_store_of_its_own(tmp_path):
    outcomes = {"small": {"score": 0.6, "output_tokens": 20}, "large": {"score": 1.0, "output_tokens": 30}}
    rows = ({"id": n, "task": "support", "prompt": f"Q{n}", "input_tokens": 9, "outcomes": outcomes} for n in range(50))
    (tmp_path / "trace.jsonl").write_text("\n".join(map(json.dumps, rows)))
    (tmp_path / "slar.toml").write_text(CONFIGURATION)
    (tmp_path / "scratch").mkdir()
    real = Installation(tmp_path, DATABASE_URL="sqlite:///real.sqlite3", TMPDIR=str(tmp_path / "scratch"))
    try:
        demo = real.serve("--trace", "trace.jsonl", "--config", "slar.toml", command="demo")
        headers = {"Authorization": f"Bearer {re.search(r'slar_[0-9a-f]+', demo.output())[0]}"}

        def verified():
            task = httpx.get(f"{demo.url}/api/v1/tasks/support", headers=headers).json()
            return task["status"] != "unverified" and task

        assert eventually(verified)["simulated"]
        assert "simulated" in demo.output()
    finally:
        real.stop()
    assert [*Path(tmp_path / "scratch").iterdir(), *tmp_path.glob("real.*"), *tmp_path.glob("data")] == []
