import pytest

from feedback.models import Alert
from routing import clock
from tests.support.alerting import make_alert
from tests.support.making import make_task


def kinds(api, **query):
    return [item["kind"] for item in api.get("/api/v1/alerts", params=query).json()["items"]]


def test_alerts_are_listed_newest_first_filtered_and_paged(api, task, small):
    make_alert(task)
    Alert.objects.update(resolved_at=clock.now())
    make_alert(task, kind="divergence", model=small)
    make_alert(kind="learning_stalled")
    page = api.get("/api/v1/alerts?limit=2").json()
    assert [(item["task"], item["model"], item["resolved_at"]) for item in page["items"]] == [
        (None, None, None),
        ("support", "small", None),
    ]
    assert page["items"][1]["chart_url"] == "/tasks/support/#divergence"
    assert (
        kinds(api, before=page["next"]) == kinds(api, state="resolved") == kinds(api, kind="breached") == ["breached"]
    )
    assert kinds(api, task="support", state="open") == ["divergence"]


def test_a_key_sees_its_own_tasks_alerts_and_the_installations(web, task, small):
    make_alert(make_task("other", [small]), kind="unlogged")
    make_alert(task)
    make_alert(kind="learning_stalled")
    limited = web.client(tasks=[task])
    assert kinds(limited) == ["learning_stalled", "breached"]
    assert limited.get("/api/v1/alerts?task=other").status_code == 403
    assert web.client(scopes=["route"]).get("/api/v1/alerts").status_code == 403


@pytest.mark.parametrize("query", ["limit=0", "kind=nonsense", f"before={2**64}"])
def test_a_bad_query_names_its_field(api, query):
    reply = api.get(f"/api/v1/alerts?{query}")
    assert (reply.status_code, reply.json()["error"]["param"]) == (422, query.partition("=")[0])
