"""Each condition, on traffic that goes through the real pipeline."""

import re
from datetime import UTC, datetime, timedelta

import pytest

from feedback.alerts.job import watch
from feedback.models import Alert
from feedback.reporting.task_status import task_statuses
from routing import clock
from routing.clock import move_clock
from routing.engine.state import Divergence, Steering
from routing.ids import new_id
from routing.models import Snapshot, Unlogged
from tests.support.alerting import open_kinds
from tests.support.making import edit, make_task
from tests.support.traffic import Traffic, requests_of

MONDAY = datetime(2026, 6, 1, 9, tzinfo=UTC)


class World:
    def __init__(self, task):
        move_clock(MONDAY)
        self.quality = {"small": 0.8, "large": 0.9}
        self.traffic, self._requests = Traffic(), requests_of(task.slug, self.quality)

    def serve(self, count, *, rated=True, reviewed=True, learning=False, **duration):
        self.traffic.send(self._requests, count, rated=rated)
        if reviewed:
            self.traffic.review()
        self.traffic.wait(learning=learning, **duration or {"minutes": 2})

    def let_alerts_resolve(self):
        self.traffic.wait(minutes=2, learning=False)


@pytest.fixture
def world(task, small):
    """Pinned and fully audited, so that nothing depends on the engine's draws."""
    edit(task, pinned_model=small, audit_rate=1, feedback_wait_s=0)
    return World(task)


def steer(task, **fields):
    snapshot = Snapshot.objects.get(task=task)
    edit(snapshot, steering=Steering.model_validate(snapshot.steering | fields).model_dump(mode="json"))


def test_healthy_traffic_raises_nothing_through_nights_a_weekend_and_a_raised_target(task, small, large):
    idle, shadow = make_task("idle", [small, large]), make_task("shadow", [small, large], rollout=0)
    edit(task, target=0.7, monthly_budget_usd=10)
    move_clock(MONDAY + timedelta(days=3))
    traffic, quality = Traffic(), {"small": 0.72, "large": 0.92}
    streams = {each: requests_of(each.slug, quality, seed=each.slug) for each in (task, idle, shadow)}
    for day in range(6):
        edit(task, target=0.7 if day < 4 else 0.78)
        for hours, count in ((6, 120), (6, 120), (12, 2)):
            for each, requests in streams.items():
                traffic.send(requests, count if each == task or day == 0 else 10 * (each == shadow))
            if clock.now().weekday() < 5 and count > 2:
                traffic.review()
            traffic.wait(hours=hours)
    assert list(Alert.objects.values_list("title", flat=True)) == []


@pytest.mark.parametrize(
    ("cause", "severity", "says"),
    [
        ("quality", "critical", "answers themselves have changed"),
        ("reporting", "warning", "how users report"),
        ("unknown", "warning", "too few audits"),
    ],
)
def test_a_divergence_says_what_changed_since_when_and_on_what_evidence(world, task, small, cause, severity, says):
    world.serve(20, hours=1)
    world.serve(20, learning=True)
    figures = {"requests": 1200, "labels": 95, "predicted": 0.8, "observed": 0.6, "low": 0.52, "high": 0.68}
    found = Divergence(model_key=small.engine_key, since_ordinal=20, cause=cause, **figures)
    steer(task, divergences=[found])
    watch()
    alert = Alert.objects.get()
    assert (alert.kind, alert.model, alert.severity) == ("divergence", small, severity)
    for part in ("1 Jun 10:00 UTC", "20 points worse", "52% to 68%", "95 labels over 1,200 requests", says):
        assert part in alert.text
    assert alert.chart_path == "/tasks/support/#divergence"


def test_a_model_that_degrades_is_named_and_loses_its_traffic(task, small):
    edit(task, audit_rate=0.2, feedback_wait_s=0)
    world = World(task)
    world.quality.update(small=0.88, large=0.92)
    for _ in range(6):
        world.serve(250, learning=True)
    world.quality["small"] = 0.3
    for _ in range(5):
        world.serve(150, learning=True)
    alert = Alert.objects.get(kind="divergence", model=small)
    before, now = map(int, re.search(r"was (\d+)% before and is (\d+)% now", alert.text).groups())
    assert "discounted the model's old evidence" in alert.text
    assert now < before / 2


def test_a_breach_opens_and_resolves_when_the_debt_is_repaid(world):
    world.quality["small"] = 0.5
    world.serve(300)
    assert open_kinds() == ["breached"]
    assert "under the target of 75%" in Alert.objects.get().text
    world.quality["small"] = 1.0
    world.serve(500)
    world.let_alerts_resolve()
    assert open_kinds() == []


def test_a_poor_first_hundred_requests_are_no_breach(world):
    world.quality["small"] = 0.55
    world.serve(100)
    assert open_kinds() == []


def test_raising_the_target_is_no_breach_of_the_past(world, task):
    world.serve(400)
    edit(task, target=0.95)
    world.serve(10)
    assert open_kinds() == []


def test_a_growing_backlog_warns_before_the_breach(world):
    world.quality["small"] = 0.77
    for count in (2500, 250, 250, 250):
        world.serve(count)
    world.quality["small"] = 0.6
    for _ in range(30):
        if not open_kinds():
            world.serve(100)
    assert open_kinds() == ["backlog_growing"]


def test_spending_a_surplus_is_not_a_growing_backlog(world):
    world.quality["small"] = 1.0
    world.serve(800)
    world.quality["small"] = 0.62
    world.serve(1000)
    assert open_kinds() == []


def test_an_unreachable_target_resolves_when_it_is_lowered(task):
    edit(task, target=0.97, audit_rate=0.5, feedback_wait_s=0)
    world = World(task)
    world.quality.update(small=0.5, large=0.6)
    for _ in range(4):
        world.serve(450, learning=True)
    assert "unreachable" in open_kinds()
    edit(task, target=0.4)
    world.serve(1, learning=True)
    world.let_alerts_resolve()
    assert "unreachable" not in open_kinds()


def test_a_raised_target_is_not_out_of_reach_before_it_has_been_missed(world, task):
    world.serve(1100, learning=True)
    edit(task, target=0.9)
    steer(task, status="unreachable", reachable=0.85)
    watch()
    assert open_kinds() == []
    for _ in range(2):
        world.serve(500)
    assert "unreachable" in open_kinds()


def test_feedback_dries_up_and_comes_back(world):
    world.serve(500)
    world.serve(50, rated=False, hours=10)
    assert open_kinds() == []
    world.serve(300, rated=False)
    world.serve(0, days=2)
    assert open_kinds() == ["feedback_dried_up"]
    assert "stopped at 1 Jun 09:00 UTC" in Alert.objects.get().text
    world.serve(150)
    world.let_alerts_resolve()
    assert open_kinds() == []


def test_feedback_that_is_still_on_its_way_is_not_missed(world, task):
    world.serve(500)
    edit(task, feedback_wait_s=86_400)
    world.serve(400, rated=False, hours=10)
    assert open_kinds() == []


def test_a_nightly_batch_that_nobody_rates_is_a_habit_after_the_first_night(world):
    for _ in range(2):
        world.serve(600, hours=12)
        world.serve(400, rated=False, hours=6)
        world.serve(150, hours=3)
        world.serve(0, hours=3)
    assert (Alert.objects.count(), open_kinds()) == (1, [])


def test_reviewers_may_take_a_long_weekend_but_no_more(world):
    world.serve(100, days=1)
    for _ in range(2):
        world.serve(40, reviewed=False, days=1)
    assert open_kinds() == []
    world.serve(40, reviewed=False, days=2)
    assert open_kinds() == ["audits_dried_up"]
    world.serve(0)
    world.let_alerts_resolve()
    assert open_kinds() == []


def test_reviewers_who_are_days_behind_have_not_dried_up(world):
    for _ in range(7):
        world.traffic.review(most=2)
        world.serve(40, reviewed=False, days=1)
    assert open_kinds() == []


def test_a_new_task_whose_audits_nobody_answers_hears_of_it_the_next_day(world):
    world.serve(100, reviewed=False, hours=20)
    assert open_kinds() == []
    world.serve(100, reviewed=False, hours=10)
    assert "safe model" in Alert.objects.get(kind="audits_dried_up").text


def test_failing_calls_name_the_model_and_resolve_when_it_answers_again(world, small):
    world.quality["small"] = None
    world.serve(2)
    assert open_kinds() == []
    world.serve(6)
    alert = Alert.objects.get()
    assert (alert.kind, alert.model, alert.severity) == ("calls_failing", small, "critical")
    assert "8 of 8 calls" in alert.text
    world.quality["small"] = 0.9
    world.serve(60)
    world.let_alerts_resolve()
    assert open_kinds() == []


def test_a_few_failures_among_many_calls_are_ordinary(world):
    world.serve(100)
    world.quality["small"] = None
    world.serve(6)
    assert open_kinds() == []


def test_spend_warns_while_it_heads_past_the_budget_and_turns_critical_once_past(world, task):
    edit(task, monthly_budget_usd=0.02)  # A request costs $0.000075.
    world.serve(10, days=1)
    assert open_kinds() == []
    world.serve(100, hours=12)
    assert Alert.objects.get(kind="over_budget").severity == "warning"
    world.serve(200)
    assert Alert.objects.get(kind="over_budget").severity == "critical"
    world.serve(0, days=30)
    world.let_alerts_resolve()
    assert open_kinds() == []


def test_a_corrupt_snapshot_is_a_learner_fault_until_it_is_rebuilt(task):
    world = World(task)
    world.serve(5, learning=True)
    Snapshot.objects.update(steering={"price": "broken"}, version=99)
    world.serve(7, learning=True)
    assert "7 requests" in Alert.objects.get(kind="learner_fault").text
    for _ in range(2):
        world.serve(5, minutes=6)
    world.let_alerts_resolve()
    assert open_kinds() == []


def test_unlogged_requests_are_told_once_however_late_their_count_is_stored(world, task):
    then = clock.now() - timedelta(hours=5)
    Unlogged.objects.create(id=new_id(then), task=task, first_at=then, last_at=then, requests=1234)
    for _ in range(8):
        world.serve(0)
    alert = Alert.objects.get()
    assert "1,234 requests" in alert.text
    assert alert.resolved_at


def test_a_quiet_task_draws_enough_audits_to_stay_verified(task):
    traffic, requests, statuses = Traffic(), requests_of("support", {"small": 0.85, "large": 0.9}), []
    for _ in range(32):
        traffic.send(requests, 50)
        traffic.review()
        traffic.wait(days=3.5)
        statuses.append(task_statuses([task])[0].status)
    assert "unverified" not in statuses[8:]
    assert not Alert.objects.exists()


def test_a_task_too_quiet_to_be_verified_says_so(task):
    traffic, requests = Traffic(), requests_of("support", {"small": 0.85, "large": 0.9})
    for count in [600, *[3] * 7]:
        traffic.send(requests, count)
        traffic.review()
        traffic.wait(days=5)
    assert Alert.objects.open().get().title == "support: too few audits to stay verified"
