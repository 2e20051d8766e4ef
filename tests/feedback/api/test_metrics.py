import httpx
import pytest
from prometheus_client.parser import text_string_to_metric_families

from feedback.settling.settle import settle
from feedback.upkeep.heartbeat import sum_up_jobs
from tests.support.alerting import make_alert
from tests.support.making import edit, make_decisions, make_task
from tests.support.traffic import Traffic, requests_of


def scrape(api):
    """Gives a function that sums a metric over the series with some labels, or gives None if there are none."""
    reply = api.get("/metrics")
    assert reply.headers["content-type"].startswith("text/plain")
    samples = [sample for family in text_string_to_metric_families(reply.text) for sample in family.samples]

    def total(metric, **labels):
        found = [each for each in samples if each.name == f"slar_{metric}" and labels.items() <= each.labels.items()]
        return sum(each.value for each in found) if found else None

    return total


def test_metrics_agree_with_the_api(api, task, small):
    name = 'odd "name"\\\n'
    edit(small, name=name)
    edit(task, audit_rate=0.5, pinned_model=small)
    traffic = Traffic()
    traffic.send(requests_of("support", {name: 0.6}), 200)
    traffic.review()
    settle()
    sum_up_jobs(["settle"])
    make_alert(task)
    total, task_status = scrape(api), api.get("/api/v1/tasks/support").json()
    expected = {
        "satisfaction": task_status["satisfaction"]["estimate"],
        "satisfaction_low": task_status["satisfaction"]["low"],
        "satisfaction_high": task_status["satisfaction"]["high"],
        "target": 0.75,
        "backlog": task_status["backlog"],
        "spend_usd": task_status["cost_usd"],
        "requests_total": 200,
        "feedback": task_status["praise"] + task_status["complaints"] + task_status["audits"],
        "open_alerts": 1,
        "latency_seconds_sum": 60,
    }
    assert {metric: total(metric, task="support") for metric in expected} == pytest.approx(expected)
    assert [total("latency_seconds_bucket", model=name, le=bound) for bound in ("0.25", "0.5")] == [0, 200]
    assert total("job_lag_seconds", name="settle") > 0


def test_an_unverified_task_has_no_satisfaction_rather_than_zero(api, task):
    total = scrape(api)
    assert (total("satisfaction"), total("status", status="unverified"), total("requests_total")) == (None, 1, 0)


def test_metrics_need_the_read_scope_and_cover_only_the_keys_tasks(web, task, small):
    other = make_task("other", [small])
    make_decisions(other, 3)
    settle()
    make_alert(other)
    limited = web.client(tasks=[task])
    assert '"other"' not in limited.get("/metrics").text
    assert scrape(limited)("open_alerts_by_kind") == 0
    assert web.client(scopes=["route"]).get("/metrics").status_code == 403
    assert httpx.get(f"{web.url}/metrics", verify=False).status_code == 401
