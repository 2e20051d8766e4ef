from datetime import timedelta

import pytest
from django.contrib.auth.models import Group

from feedback.models import Alert, Delivery
from routing import clock
from tests.support.alerting import make_alert, make_channel
from tests.support.receivers import SECRET, Webhook
from tests.support.waiting import eventually


@pytest.fixture
def member_of(client, django_user_model):
    def sign_in(group):
        user = django_user_model.objects.create_user("ana")
        user.groups.add(Group.objects.get(name=group))
        client.force_login(user)
        return client

    return sign_in


def test_an_open_alert_shows_its_text_as_text_and_links_to_its_chart(member_of, task):
    alert, viewer = make_alert(task, title="<i>title</i>", advice="<i>advice</i>"), member_of("Viewers")
    for page in ("/alerts/", alert.get_absolute_url()):
        html = viewer.get(page).text
        assert "&lt;i&gt;advice" in html
        assert "<i>" not in html
        assert 'href="/tasks/support/#satisfaction"' in html


def test_history_is_paged_and_filtered(member_of, task):
    now, viewer = clock.now(), member_of("Viewers")
    Alert.objects.bulk_create(
        Alert(task=task, kind=kind, opened_at=now - timedelta(hours=age), resolved_at=now)
        for age, kind in enumerate(["breached"] * 27 + ["unlogged"])
    )
    queries = ("", "page=2", "kind=breached&page=2", "task=support&kind=unlogged", "page=x&task=%00&kind=%00")
    assert [len(viewer.get(f"/alerts/?{query}").context["history"]) for query in queries] == [25, 3, 2, 1, 25]


def test_an_operator_acknowledges_silences_and_ends_the_silence(member_of, task):
    operator, act = member_of("Operators"), f"/alerts/{make_alert(task).pk}/act/"
    assert "acknowledged by ana" in operator.post(act, {"acknowledge": ""}, follow=True).text
    assert "silenced by ana" in operator.post(act, {"silence": "1 day"}, follow=True).text
    assert "silenced by" not in operator.post(act, {"unsilence": ""}, follow=True).text
    assert operator.post(act, {"silence": "for ever"}).status_code == 400


def test_a_reviewer_may_only_look(member_of, task):
    reviewer, alert = member_of("Reviewers"), make_alert(task)
    assert "Acknowledge" not in reviewer.get("/alerts/").text
    assert reviewer.post(f"/alerts/{alert.pk}/act/", {"acknowledge": ""}).status_code == 403
    assert reviewer.post("/alerts/test/").status_code == 403


@pytest.mark.django_db(transaction=True)
def test_every_destination_can_be_tested_and_shows_its_failure_but_never_its_url(member_of, settings):
    operator = member_of("Operators")
    with Webhook() as webhook:
        settings.ALERT_URLS, webhook.status = webhook.url, 410
        make_channel("hook", webhook.url)
        for destination in operator.get("/alerts/").context["destinations"]:
            operator.post("/alerts/test/", {"destination": destination["key"]}, follow=True)
        eventually(lambda: not Delivery.objects.pending().exists())
    html = operator.get("/alerts/").text
    assert html.count("HTTP status 410") == 2
    assert SECRET not in html
