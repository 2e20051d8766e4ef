import pytest

from feedback.models import Alert, Job
from routing import clock
from routing.models import ApiKey
from tests.support.console import audited, audits, text_of
from tests.support.making import edit, later, make_decisions, make_task


def test_a_newcomer_is_led_to_the_first_request(operator, task):
    assert operator.get("/").text.count('class="done"') == 2
    ApiKey.issue("first")
    assert operator.get("/").text.count('class="done"') == 3
    assert '"task": "support"' in text_of(operator.get("/"))
    make_decisions(task, 1)
    assert "Route your first request" not in text_of(operator.get("/"))


def test_tasks_are_listed_worst_first(viewer, small, large):
    for slug, satisfied, unsatisfied in (("a", 60, 0), ("b", 0, 1), ("c", 74, 26), ("d", 10, 30)):
        audited(make_task(slug, [small, large]), satisfied, unsatisfied)
    rows = [(summary.task.slug, summary.status) for summary, _ in viewer.get("/").context["rows"]]
    assert rows == [("d", "breached"), ("c", "at_risk"), ("b", "unverified"), ("a", "holding")]


def test_missing_evidence_is_never_green(viewer, task):
    audited(task, 29, 0)
    for path in ("/", "/tasks/support/", "/report/"):
        assert "Unverified" in text_of(viewer.get(path))
        assert "good" not in viewer.get(path).text


def test_a_judges_verdicts_are_shown_as_model_labelled_and_prove_nothing(viewer, task):
    audited(task, 40, 5, source="judge")
    for page in (text_of(viewer.get(path)) for path in ("/", "/tasks/support/", "/report/")):
        assert ("model-labelled" in page, "the judge alone" in page, "Proven" in page) == (True, True, False)


def test_open_alerts_are_listed_and_counted_in_the_title(viewer, task):
    alert = {"task": task, "severity": "critical", "opened_at": clock.now()}
    Alert.objects.create(kind="breached", title="Still open", **alert)
    Alert.objects.create(kind="divergence", title="Long over", resolved_at=clock.now(), **alert)
    page = text_of(viewer.get("/"))
    assert page.startswith("(1) Overview")
    assert ("Still open" in page, "Long over" in page) == (True, False)


def test_a_retired_task_leaves_the_list_and_keeps_its_page(viewer, task):
    audits(task, 1)
    edit(task, retired=True)
    assert viewer.get("/").context["rows"] == []
    assert "Retired" in text_of(viewer.get("/tasks/support/"))


@pytest.mark.parametrize("path", ["/", "/admin/routing/task/"])
def test_simulated_data_is_labelled(operator, settings, path):
    assert "Simulated data" not in text_of(operator.get(path))
    settings.SIMULATED = True
    assert "Simulated data" in text_of(operator.get(path))


def test_news_that_nobody_settles_is_flagged_on_every_page(viewer, task):
    assert "These figures lack" not in text_of(viewer.get("/"))
    make_decisions(task, 1, at=later(minutes=-5))
    paths = ("/", "/tasks/support/", "/decisions/", "/report/", "/system/", "/alerts/")
    assert all("These figures lack" in text_of(viewer.get(path)) for path in paths)


def test_the_system_page_tells_late_and_failing_jobs_from_sound_ones(operator):
    Job.objects.create(name="settle", succeeded_at=clock.now())
    Job.objects.create(name="learn", succeeded_at=later(minutes=-5))
    Job.objects.create(name="watch", error="ValueError: out of luck")
    page = text_of(operator.get("/system/"))
    assert all(part in page for part in ("settle On time", "learn Late", "out of luck", "not finished a round"))


def test_a_retired_tasks_spend_stays_in_the_totals(viewer, task):
    audits(task, 10)
    edit(task, retired=True)
    assert "Requests 10 last 30 days Spend $0.015" in text_of(viewer.get("/"))


def test_the_first_call_names_a_task_that_the_key_may_use(operator, task, small):
    ApiKey.issue("dashboard", scopes=["read"])
    assert operator.get("/").text.count('class="done"') == 2
    ApiKey.issue("app", tasks=[make_task("translate", [small])])
    assert '"task": "translate"' in text_of(operator.get("/"))
