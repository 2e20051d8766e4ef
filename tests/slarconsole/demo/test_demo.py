import json
import re
from pathlib import Path

import httpx

from feedback.models import Rollup
from feedback.reporting.task_status import task_statuses
from routing.models import ApiKey, Task
from slarconsole.demo.history import write_history
from tests.support.load import CONFIGURATION
from tests.support.processes import Installation
from tests.support.waiting import eventually


def test_simulated_history_goes_through_the_real_pipeline_and_saves_money(db):
    write_history(ApiKey.issue("users")[0].pk, hours=24)
    assert Rollup.objects.filter(span=3600).values("start").distinct().count() >= 24
    for task_status in task_statuses(list(Task.objects.all())):
        usage = task_status.window.usage
        assert usage.sum("complaints") > usage.sum("praise") / 2 > 0
        assert usage.sum("cost_usd") < usage.sum("safe_cost_usd")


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
