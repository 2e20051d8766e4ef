import pytest
from django.contrib.admin.models import LogEntry
from django.contrib.auth.models import Group

from feedback.alerts.delivery import sender
from feedback.models import Channel, Delivery
from tests.support.admin import submit
from tests.support.alerting import deliver_and_wait, make_alert, make_channel
from tests.support.receivers import SECRET
from tests.support.waiting import eventually

CHANNELS = "/admin/feedback/channel/"
URL = f"json://127.0.0.1/{SECRET}"


def signed_in(client, users, group):
    user = users.objects.create_user("ana", is_staff=True)
    user.groups.add(Group.objects.get(name=group))
    client.force_login(user)
    return client


@pytest.fixture
def operator(client, django_user_model):
    return signed_in(client, django_user_model, "Operators")


def test_a_url_is_kept_through_edits_and_never_shown_again(operator, task):
    assert submit(operator, f"{CHANNELS}add/", name="hook", url=f" {URL} ") == {}
    page = f"{CHANNELS}{Channel.objects.get().pk}"
    assert submit(operator, f"{page}/change/", name="renamed", tasks=[task.pk]) == {}
    assert Channel.objects.get(name="renamed").unsealed_url() == URL
    assert submit(operator, f"{page}/change/", url=f"{URL}-2") == {}
    assert Channel.objects.get().unsealed_url() == f"{URL}-2"
    pages = [operator.get(each) for each in (CHANNELS, f"{page}/change/", f"{page}/history/", f"{page}/delete/")]
    pages.append(operator.post(f"{CHANNELS}add/", {"name": "", "url": URL}))
    assert [each.status_code for each in pages] == [200] * 5
    shown = "".join(each.text for each in pages) + str(LogEntry.objects.values())
    assert SECRET not in shown
    assert Channel.objects.get().sealed_url not in shown


@pytest.mark.parametrize(
    ("url", "cause"),
    [
        (SECRET, "cannot use this URL"),
        (f"nonsense://{SECRET}", "cannot use this URL"),
        ("syslog://", "acts on the server"),
        ("SYSLOG://", "acts on the server"),
        (f"discord://{'1' * 24}/{SECRET}?TEMPLATE=notes.json", "read from the server"),
        (f"mailto://a:{SECRET}@127.0.0.1?from=a@example.com&pgppub=key.asc", "read from the server"),
    ],
)
def test_a_url_that_is_unusable_or_touches_the_server_is_refused_without_being_quoted(operator, url, cause):
    (error,) = submit(operator, f"{CHANNELS}add/", name="hook", url=url)["url"]
    assert cause in error
    assert SECRET not in error


@pytest.mark.django_db(transaction=True)
@pytest.mark.parametrize(("status", "says"), [(200, "The test reached hook"), (404, "HTTP status 404")])
def test_a_test_says_how_it_went(operator, webhook, monkeypatch, status, says):
    monkeypatch.setattr(sender, "TEST_AWAITED_S", 60)
    webhook.status = status
    reply = operator.post(f"{CHANNELS}{make_channel('hook', webhook.url).pk}/test/", follow=True)
    assert says in reply.text
    assert len(webhook.received) == 1


@pytest.mark.django_db(transaction=True)
def test_a_test_of_a_hanging_channel_does_not_hang_the_page(operator, webhook, monkeypatch):
    monkeypatch.setattr(sender, "TEST_AWAITED_S", 0.1)
    webhook.answering.clear()
    reply = operator.post(f"{CHANNELS}{make_channel('hook', f'{webhook.url}?rto=60').pk}/test/", follow=True)
    assert "has not answered yet" in reply.text
    webhook.answering.set()
    eventually(lambda: Delivery.objects.get().sent_at)


@pytest.mark.django_db(transaction=True)
def test_a_failed_message_shows_and_can_be_tried_again(operator, task, webhook):
    webhook.status = 500
    make_channel("hook", webhook.url)
    alert = make_alert(task)
    deliver_and_wait()
    deliveries, pk = "/admin/feedback/delivery/", Delivery.objects.get().pk
    for page in (CHANNELS, deliveries, f"{deliveries}{pk}/change/"):
        assert "HTTP status 500" in operator.get(page).text
    assert alert.title in operator.get(f"/admin/feedback/alert/{alert.pk}/change/").text
    webhook.status = 200
    operator.post(deliveries, {"action": "retry_now", "_selected_action": pk})
    deliver_and_wait()
    assert Delivery.objects.get().state == "Sent"


def test_a_reviewer_neither_sees_nor_tests_channels(client, django_user_model):
    reviewer, channel = signed_in(client, django_user_model, "Reviewers"), make_channel("hook", URL)
    assert reviewer.get(CHANNELS).status_code == 403
    reviewer.post(f"{CHANNELS}{channel.pk}/test/")
    assert not Delivery.objects.exists()
