import re

import pytest
from django.template.loader import render_to_string

from feedback.learning.job import learn
from feedback.models import Trial
from routing.engine.trials import FIRST_LABELS
from tests.support.console import audited, audits, text_of
from tests.support.making import edit, make_model
from tests.support.scored import imported, tried

PAGE = "/tasks/support/"


@pytest.fixture
def judged(task):
    edit(task, judge_model=make_model("judge", base_url="https://judge.test/v1"))
    return task


def test_a_model_on_trial_shows_its_score_and_when_saving_may_begin(viewer, judged, small):
    tried(audited(judged, 36, 4, source="judge")[:20], small, satisfied=18)
    learn()
    text = text_of(viewer.get(PAGE))
    assert re.search(r"small On trial [^.]* 90.0%69.9–97.2%, of 20", text)
    assert f"small, needs about {FIRST_LABELS - 20} more verdicts" in text
    assert f"saving begins in about {FIRST_LABELS - 20} requests" in text


def test_the_scores_of_an_earlier_upstream_model_are_left_out(viewer, task, small):
    imported(task, small, 30, 40)
    assert "75.0%59.8–85.8%, of 40" in text_of(viewer.get(PAGE))
    edit(small, upstream_model="another")
    assert "of 40" not in text_of(viewer.get(PAGE))


@pytest.mark.parametrize(
    ("settings", "says"),
    [
        ({"judge_model": None}, "the task has no judge"),
        ({"trials": False}, "Trials are off."),
        ({"rollout": 0}, "until you switch them on"),
        ({"store_text": "none"}, "the task stores no text"),
        ({"judge_daily_cap_usd": 0}, "the daily cap is $0"),
        ({"audit_rate": 0}, "no audits and no trials"),
    ],
)
def test_it_says_why_there_are_no_trials(viewer, judged, settings, says):
    assert says not in text_of(viewer.get(PAGE))
    edit(judged, **settings)
    assert says in text_of(viewer.get(PAGE))


def test_a_pin_gives_no_date(viewer, judged, large):
    edit(judged, pinned_model=large)
    text = text_of(viewer.get(PAGE))
    assert "The pin stops routing and trials" in text
    assert "saving begins" not in text


def test_unanswered_audits_give_no_date(viewer, task):
    audits(task, 25)
    text = text_of(viewer.get(PAGE))
    assert "25 audits wait for a reviewer" in text
    assert "no date" in text


def test_route_api_traffic_is_told_that_trials_need_the_gateway(viewer, judged, small):
    decisions = audited(judged, 15, 0)
    assert "Trials need gateway traffic" in text_of(viewer.get(PAGE))
    tried(decisions[:1], small, satisfied=1)
    assert "Trials need gateway traffic" not in text_of(viewer.get(PAGE))


def test_a_spent_cap_is_named(viewer, judged, small):
    tried(audited(judged, 5, 0), small, satisfied=5, cost_usd=0.5)
    assert "is reached" not in text_of(viewer.get(PAGE))
    Trial.objects.update(cost_usd=1)
    assert "The daily cap of $5.00 is reached" in text_of(viewer.get(PAGE))


def test_trials_at_rollout_0_show_what_routing_would_save(viewer, judged, small):
    edit(judged, rollout=0, trials=True)
    decisions = audited(judged, 190, 10, source="judge")
    learn()
    assert "would save shows here once" in text_of(viewer.get(PAGE))
    tried(decisions, small, satisfied=184)
    learn()
    found = re.search(r"save about (\d+)% of its cost \(95% [^:]*: (\d+)% to (\d+)%", text_of(viewer.get(PAGE)))
    saved, least, most = map(int, found.groups())
    assert least <= saved <= most
    assert saved == pytest.approx(95, abs=3)  # The small model costs a twentieth.


def test_saving_has_begun_once_traffic_has_left_the_safe_model(viewer, task, small, large):
    imported(task, small, 280, 300)
    imported(task, large, 285, 300)
    learn()
    audited(task, 95, 5)
    assert "Saving has begun" in text_of(viewer.get(PAGE))

    edit(task, pinned_model=large)
    audited(task, 190, 10, seed=1)
    edit(task, pinned_model=None)
    text = text_of(viewer.get(PAGE))
    assert "The task has saved, but most of its latest requests went back to large" in text
    assert text.index("Is the target kept?") < text.index("Where does it stand?")


def test_a_share_near_the_whole_still_has_its_bar():
    bar = render_to_string("console/parts/share.html", {"part": {"share": 0.9999, "requests": 9999}})
    assert "width: 100%" in bar


def test_the_control_groups_audits_count_at_rollout_0(reviewer, task):
    edit(task, rollout=0)
    audited(task, 10, 2)
    assert "18 verdicts from an estimate" in text_of(reviewer.get(f"{PAGE}review/"))
    assert "12 of the 30 answered audits" in text_of(reviewer.get(f"{PAGE}planner/"))
    audited(task, 36, 4, seed=1)
    learn()
    for path in ("/", "/review/", PAGE, f"{PAGE}review/", f"{PAGE}planner/"):
        assert "of the 30" not in text_of(reviewer.get(path))
    assert "no evidence yet on small" in text_of(reviewer.get(f"{PAGE}planner/"))
