from datetime import timedelta

import pytest
from django.db import IntegrityError, transaction

from feedback.alerts import job as watching
from feedback.alerts.life_cycle import acknowledge, silence
from feedback.models import Alert, Delivery
from routing import clock
from tests.support.alerting import find, finding, make_alert, make_channel, open_kinds
from tests.support.making import edit, later, make_task


@pytest.fixture(autouse=True)
def channel(db):
    return make_channel("on call", "json://127.0.0.1/never-called")


def events():
    return list(Delivery.objects.order_by("pk").values_list("event", flat=True))


def test_an_alert_opens_once_and_its_text_follows_the_evidence(task):
    find(finding(task))
    find(finding(task, change="It got worse."))
    assert Alert.objects.get().text.startswith("It got worse.")
    assert events() == ["opened"]


def test_the_database_allows_one_open_alert_even_without_a_task_or_model():
    Alert.objects.create(kind="learning_stalled", opened_at=clock.now(), resolved_at=clock.now())
    Alert.objects.create(kind="learning_stalled", opened_at=clock.now())
    with pytest.raises(IntegrityError), transaction.atomic():
        Alert.objects.create(kind="learning_stalled", opened_at=clock.now())


def test_the_loser_of_a_race_to_open_sends_nothing(task):
    assert make_alert(task) == make_alert(task)
    assert events() == ["opened"]


def test_a_condition_that_comes_and_goes_does_not_flap(task):
    for step in range(12):
        find(*[finding(task)] * (step % 3 == 0), at=later(seconds=25 * step))
    assert Alert.objects.get().resolved_at is None


def test_it_resolves_once_its_condition_has_stayed_away(task):
    find(finding(task))
    for minutes in (1, 3, 5):
        find(at=later(minutes=minutes))
    assert (open_kinds(), events()) == ([], ["opened", "resolved"])


def test_a_critical_alert_reminds_daily_until_it_is_acknowledged(task):
    alert = make_alert(task)
    for hours in (12, 25, 26):
        find(finding(task), at=later(hours=hours))
    acknowledge(alert, "ana")
    find(finding(task), at=later(days=3))
    assert events() == ["opened", "reminder"]


def test_turning_critical_is_news_even_after_an_acknowledgement_and_never_turns_back(task):
    acknowledge(make_alert(task, severity="warning"), "ana")
    for severity in ("critical", "warning", "critical"):
        find(finding(task, severity=severity))
    assert list(Delivery.objects.values_list("severity", flat=True)) == ["critical", "warning"]
    assert Alert.objects.get().acknowledged_at is None


def test_a_silence_outlives_its_alert_and_then_ends(task):
    silence(make_alert(task), timedelta(hours=1), "ana")
    find(at=later(minutes=1))
    find(at=later(minutes=3))
    find(finding(task), at=later(minutes=5))
    assert (Alert.objects.count(), events()) == (2, ["opened", "resolved"])
    find(finding(task), at=later(minutes=61))
    assert events() == ["opened", "resolved", "opened"]


def test_channels_hear_by_task_and_severity(task, small):
    make_channel("other task", "json://127.0.0.1", [make_task("other", [small])])
    make_channel("this task", "json://127.0.0.1", [task])
    make_channel("pager", "json://127.0.0.1", severity="critical")
    make_channel("off", "json://127.0.0.1", enabled=False)

    def told(alert):
        return set(alert.deliveries.values_list("destination_name", flat=True))

    assert told(make_alert(task, severity="warning")) == {"on call", "this task"}
    assert told(make_alert(kind="learning_stalled")) == {"on call", "this task", "other task", "pager"}


def test_retiring_a_task_resolves_its_alerts_but_not_a_stall(task):
    make_alert(task)
    make_alert(kind="learning_stalled")
    edit(task, retired=True)
    watching.watch()
    watching.watch(now=later(minutes=2))
    assert open_kinds() == ["learning_stalled"]


def test_a_broken_check_neither_resolves_an_alert_nor_hides_another(task, monkeypatch):
    make_alert(task)
    conditions = (lambda context: 1 / 0, lambda context: [finding(task, kind="unlogged")])
    monkeypatch.setattr(watching, "CONDITIONS", conditions)
    for minutes in (0, 2):
        with pytest.raises(watching.WatchingFailed, match="support"):
            watching.watch(now=later(minutes=minutes))
    assert open_kinds() == ["breached", "unlogged"]
