import pytest

from feedback.learning.job import learn
from feedback.models import Alert
from feedback.reporting.task_status import task_statuses
from feedback.settling.settle import settle
from routing import clock
from routing.config.history import save_as_one_edit
from routing.engine.costs import Tokens
from routing.models import Decision
from slarconsole.console.ranges import PRESETS
from tests.support.console import answer, audited, audits, text_of
from tests.support.making import edit, later, make_decisions, make_model, rate, review

PAGE = "/tasks/support/"


def charts(client, **query):
    return client.get(f"{PAGE}charts/", query).json()


def trace(figure, name):
    return next(each for each in figure["data"] if each["name"] == name)


def test_every_range_ends_at_the_tasks_standing(viewer, task):
    for days, satisfied in ((45, 0), (20, 40), (2, 25), (0, 30)):
        audited(task, satisfied, 10, at=later(days=-days), seed=days)
    task_status = task_statuses([task])[0].assessment
    for preset in PRESETS:
        drawn = charts(viewer, range=preset)
        assert trace(drawn["satisfaction"], "Estimate")["y"][-1] == pytest.approx(task_status.estimate)
        assert sum(each["y"][-1] for each in drawn["backlog"]["data"]) == pytest.approx(task_status.shortfall)


def test_raw_thumbs_are_drawn_beside_the_estimate(viewer, task):
    decisions = audited(task, 36, 4)
    rate(decisions[:1], "thumbs_up")
    rate(decisions[-3:], "thumbs_down")
    settle()
    figure = charts(viewer)["satisfaction"]
    assert trace(figure, "Raw thumbs")["y"][-1] == 0.25
    assert trace(figure, "Estimate")["y"][-1] == pytest.approx(0.9, abs=0.05)


def test_late_feedback_corrects_the_past(viewer, task):
    decisions = audited(task, 40, 0, at=later(days=-3))
    before = trace(charts(viewer)["satisfaction"], "Estimate")["y"][-20]
    review(decisions[:20], False)
    settle()
    assert trace(charts(viewer)["satisfaction"], "Estimate")["y"][-20] == pytest.approx(before - 0.5, abs=0.05)


def test_no_estimate_is_drawn_without_enough_audits(viewer, task):
    audited(task, 20, 5)
    drawn = charts(viewer)
    assert set(trace(drawn["satisfaction"], "Estimate")["y"]) == {None}
    assert drawn["reliability"]["data"] == []


def test_a_line_bridges_a_lull_and_leaves_a_gap_for_a_long_silence(viewer, task):
    for hours in (20, 19, 1):
        audits(task, 1, at=later(hours=-hours))
    drawn = "".join("." if y is None else "x" for y in trace(charts(viewer, range="24h")["spend"], "Routed")["y"])
    assert [len(run) for run in drawn.split(".") if run] == [2, 1]


def test_edits_and_alerts_are_marked_on_every_time_axis(viewer, task, small, large):
    audits(task, 5)
    edit(task, target=0.8)
    save_as_one_edit(task, lambda: task.models.set([large, make_model("medium")]))
    edit(large, enabled=False)
    Alert.objects.create(task=task, kind="breached", severity="critical", title="Breached", opened_at=clock.now())
    marks = (
        "Target changed from 75% to 80%",
        "small left the pool",
        "medium joined",
        "large was switched off",
        "Breached",
    )
    drawn = charts(viewer)
    for name in ("satisfaction", "backlog", "spend", "models", "divergence", "rates"):
        labels = " ".join(each.get("hovertext", "") for each in drawn[name]["layout"]["annotations"])
        assert all(mark in labels for mark in marks)


def test_times_follow_the_visitors_zone(viewer, task):
    at = later(days=-3).replace(hour=12, minute=30, second=0)
    audits(task, 1, at=at)
    query = {"start": f"{at:%F}T00:00Z", "end": f"{at:%F}T23:00Z"}
    viewer.cookies["slar_zone"] = "Asia%2FKolkata"
    assert charts(viewer, **query)["models"]["layout"]["xaxis"]["range"][0] == f"{at:%F} 05:30:00"
    assert ", 18:00:00" in text_of(viewer.get("/decisions/"))
    viewer.cookies["slar_zone"] = "Nowhere"
    assert ", 12:30:00" in text_of(viewer.get("/decisions/"))


@pytest.mark.parametrize(
    ("query", "cause"),
    [
        ({"range": "forever"}, "Choose one of 15m"),
        ({"start": "soon"}, "valid date"),
        ({"start": "0001-01-01"}, "The year must be"),
        ({"start": "2025-02-01", "end": "2025-01-01"}, "after the start"),
        ({"start": "2199-01-01"}, "in the future"),
        ({"end": "2025-01-01"}, "needs a start"),
    ],
)
def test_a_range_that_cannot_be_read_names_its_cause(viewer, task, query, cause):
    assert cause in text_of(viewer.get(PAGE, query))


def test_a_range_of_decades_stays_small(viewer, task):
    audits(task, 5)
    assert len(trace(charts(viewer, start="2000-01-01")["spend"], "Routed")["x"]) < 130


def test_the_model_table_counts_a_failure_against_the_model_that_failed(viewer, task, small, large):
    edit(task, pinned_model=small)
    decisions = make_decisions(task, 10)
    answer(decisions[:8])
    answer(decisions[8:], model_id=large.pk)
    settle()
    rows = {model.name: part for model, _, part in viewer.get(PAGE).context["models"]}
    assert [(part.share, part.error_rate) for part in rows.values()] == [(0.8, 0.2), (0.2, 0)]
    assert rows["large"].cost_usd == pytest.approx(2 * large.prices.usd(Tokens(100, 100)))
    assert rows["small"].slow_end == "p95 ≤ 500 ms"


def test_a_starved_band_of_hard_requests_shows_under_a_target_that_holds(operator, task):
    edit(task, audit_rate=1.0)
    easy, hard = make_decisions(task, 200), make_decisions(task, 40)
    Decision.objects.update(difficulty=0.05)
    Decision.objects.filter(pk__in=[each.pk for each in hard]).update(difficulty=0.65)
    review(easy + hard[:10], True)
    review(hard[10:], False)
    settle()
    reply = operator.get(PAGE)
    assert reply.context["summary"].status == "holding"
    assert [(name, band.starved) for name, band in reply.context["bands"]] == [("0–10%", False), ("60–70%", True)]
    form = operator.get(f"/admin/routing/task/add/?{reply.context['split_query']}").context["adminform"].form
    assert (form.initial["slug"], len(form.initial["models"])) == ("support-hard", 2)


def test_the_planner_waits_for_evidence_and_then_shows_todays_point(viewer, task):
    assert "No forecast yet" in text_of(viewer.get(f"{PAGE}planner/"))
    audited(task, 90, 10)
    learn()
    reply = viewer.get(f"{PAGE}planner/")
    assert "Highest reachable" in text_of(reply)
    assert [row.change for row in reply.context["rows"] if row.point.target == task.target] == [0]


def test_the_backlog_has_a_figure(viewer, task):
    audited(task, 20, 20)
    assert f"Backlog {task_statuses([task])[0].assessment.backlog:.0f} satisfied" in text_of(viewer.get(PAGE))
