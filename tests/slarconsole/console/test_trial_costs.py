import csv

import pytest

from feedback.alerts.job import watch
from feedback.models import Alert
from feedback.reporting.task_status import task_statuses
from routing.models import Decision
from tests.support.console import audited, text_of
from tests.support.making import edit
from tests.support.scored import tried


@pytest.fixture
def decisions(task, small):
    made = audited(task, 36, 4)
    tried(made[:4], small, satisfied=3, cost_usd=0.25)
    return made


def test_trials_count_against_the_saving(viewer, task, decisions):
    (row,) = csv.DictReader(viewer.get("/report.csv").text.splitlines())
    assert (float(row["trial_spend_usd"]), float(row["saving_usd"])) == (1, -1)
    assert task_statuses([task])[0].saving.usd == pytest.approx(-1)
    assert "$1.00 of it on trials" in text_of(viewer.get("/tasks/support/"))
    assert "$1.00 on trials" in text_of(viewer.get("/report/"))


def test_the_api_and_the_metrics_give_their_cost(api, decisions):
    shown = api.get("/api/v1/tasks/support").json()
    assert (shown["trials"], shown["trial_cost_usd"], shown["saving_usd"]) == (True, 1, pytest.approx(-1))
    assert 'slar_trial_spend_usd{task="support"} 1.0' in api.get("/metrics").text


def test_trials_count_against_the_budget(task, decisions):
    edit(task, monthly_budget_usd=0.5)
    watch()
    assert "Trials account for $1.00" in Alert.objects.get(kind="over_budget").text


def test_a_decision_lists_its_trials(viewer, decisions):
    assert "small: does not satisfy $0.25" in text_of(viewer.get(f"/decisions/{decisions[3].pk}/"))
    assert "Only the judge saw" not in text_of(viewer.get(f"/decisions/{decisions[4].pk}/"))


def test_a_decision_says_that_the_better_value_was_unproven(viewer, decisions):
    Decision.objects.update(reason="unproven")
    assert "had not yet earned this request, so large got it" in text_of(viewer.get(f"/decisions/{decisions[0].pk}/"))
