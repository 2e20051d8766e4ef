import csv
from dataclasses import replace

import pytest

from feedback.alerts.job import watch
from feedback.learning.job import learn
from feedback.models import Alert
from feedback.reporting.task_status import task_statuses
from routing.engine.assessment import Assessment
from slarconsole.console.summaries import summary_of
from tests.support.console import audited, text_of
from tests.support.making import edit, make_task

PAGES = ("/", "/report/", "/review/", "/tasks/support/", "/tasks/support/planner/", "/tasks/support/review/")


@pytest.fixture
def task(small, large):
    return make_task("support", [small, large], target=None, max_drop=0.02)


@pytest.fixture
def measured(task):
    """The safe model satisfies 90%."""
    for seed in range(2):
        audited(task, 180, 20, seed=seed)
        learn()
    return task


def test_a_new_task_claims_no_level(operator, task):
    assert "Largest drop 2 points under large, not yet measured" in text_of(operator.get("/tasks/support/"))
    assert [path for path in PAGES if "75%" in text_of(operator.get(path))] == []


def test_the_pages_show_the_drop(operator, measured):
    assert [path for path in PAGES if "None%" in text_of(operator.get(path))] == []
    assert "Largest drop 2 points" in text_of(operator.get("/"))
    assert "2 points under large, at" in text_of(operator.get("/tasks/support/planner/"))
    assert "at most 2 points under the safe model" in text_of(operator.get("/admin/routing/task/"))
    lines = operator.get("/tasks/support/charts/").json()["satisfaction"]["data"]
    assert 0.73 < next(line for line in lines if line["name"] == "Target")["y"][-1] < 0.9


def test_the_api_gives_the_level_in_force(api, measured):
    shown = api.get("/api/v1/tasks/support").json()
    assert (shown["max_drop"], shown["target"]) == (0.02, pytest.approx(0.88, abs=0.03))
    assert 'slar_max_drop{task="support"} 0.02' in api.get("/metrics").text


def test_the_report_and_the_edits_name_both_kinds_of_promise(viewer, measured):
    edit(measured, target=0.8, max_drop=None)
    (row,) = csv.DictReader(viewer.get("/report.csv").text.splitlines())
    promised = [part.split(" from")[0] for part in row["targets"].split("; ")]
    assert promised == ["at most 2 points under the safe model", "80%"]
    assert "changed from at most 2 points under the safe model to 80%" in text_of(viewer.get("/tasks/support/"))


def test_a_breach_names_the_drop(measured, small):
    watch()
    assert not Alert.objects.filter(kind="breached").exists()
    edit(measured, pinned_model=small)
    audited(measured, 100, 1100, seed=2)
    watch()
    assert "(the safe model's less 2 points)" in Alert.objects.get(kind="breached").text


@pytest.mark.parametrize(("low", "cause"), [(0.86, "the interval reaches below it"), (0.87, "is uncertain too")])
def test_a_target_that_is_not_proven_says_why(task, low, cause):
    audited(task, 30, 3)
    found = Assessment(estimate=0.918, low=low, high=0.95, target=0.866, target_error=0.02, basis="reviewers")
    assert cause in summary_of(replace(task_statuses([task])[0], assessment=found)).advice.text
