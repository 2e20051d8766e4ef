import io
import logging

import pytest
from apprise.plugins import jira, opsgenie, pagerduty, pagertree, signl4, slack

from feedback.alerts.delivery import sender, transport
from feedback.alerts.delivery.messages import Message
from feedback.leases import WATCH, take_all_due
from feedback.models import Channel, Delivery
from routing import clock
from routing.clock import move_clock
from tests.support.alerting import deliver_and_wait, find, finding, make_alert, make_channel
from tests.support.load import CONFIGURATION
from tests.support.making import edit, later
from tests.support.processes import free_port
from tests.support.receivers import SECRET, Webhook, mail_server
from tests.support.waiting import eventually

pytestmark = pytest.mark.django_db(transaction=True)

HOSTILE = "<b>x</b> <!channel> @everyone\r\nBcc: thief@example.com"


def resolve():
    find()
    move_clock(later(minutes=2))
    find()


def test_a_webhook_hears_the_alert_with_its_links_and_then_its_end(task, webhook, settings):
    settings.ALERT_URLS, settings.LINK_URL = webhook.url, "https://slar.example.com"
    make_alert(task)
    deliver_and_wait()
    resolve()
    deliver_and_wait()
    deliver_and_wait()
    assert webhook.titles == ["[Critical] Something broke", "[Resolved] Something broke"]
    assert [message["type"] for message in webhook.received] == ["failure", "success"]
    assert "https://slar.example.com/tasks/support/#satisfaction" in webhook.received[0]["message"]


@pytest.mark.parametrize("options", ["", "&format=html"])
def test_names_stay_text_in_mail(task, options):
    with mail_server() as inbox:
        make_channel("mail", inbox.url + options)
        make_alert(task, title=HOSTILE, change=HOSTILE)
        deliver_and_wait()
    (mail,) = inbox
    assert mail["Subject"] == "[Critical] <b>x</b> <!channel> @everyone Bcc: thief@example.com"
    assert mail["Bcc"] is None
    assert ("&lt;b&gt;x" if options else "<b>x</b>") in mail.get_body(("html", "plain")).get_content()


@pytest.mark.parametrize("options", ["", "?format=markdown"])
def test_names_call_nobody_in_slack(task, webhook, monkeypatch, options):
    monkeypatch.setattr(slack.NotifySlack, "webhook_url", f"http://{webhook.address}")
    make_channel("slack", f"slack://T1JJ3T3L2/A1BRTD4JD/TIiajkdnlazkcOXrIdevi7FQ{options}")
    make_alert(task, title=HOSTILE, change=HOSTILE)
    deliver_and_wait()
    (sent,) = webhook.received[0]["attachments"]
    assert "everyone" in sent["text"]
    assert not any(call in sent["title"] + sent["text"] for call in ("<!channel>", "@everyone"))


def test_pagerduty_closes_the_incident_that_it_opened(task, webhook, monkeypatch):
    monkeypatch.setitem(pagerduty.PAGERDUTY_API_LOOKUP, "us", f"http://{webhook.address}")
    open_and_resolve(task, "pagerduty://integration@apikey")
    assert [each["event_action"] for each in webhook.received] == ["trigger", "resolve"]
    assert len({each["dedup_key"] for each in webhook.received}) == 1


def open_and_resolve(task, url):
    make_channel("pager", url)
    make_alert(task)
    resolve()
    deliver_and_wait()
    deliver_and_wait()
    assert [each.state for each in Delivery.objects.all()] == ["Sent", "Sent"]


@pytest.mark.parametrize(
    ("scheme", "apis"), [("opsgenie", opsgenie.OPSGENIE_API_LOOKUP), ("jira", jira.JIRA_API_LOOKUP)]
)
def test_opsgenie_and_jira_close_by_alias_and_get_a_test(task, webhook, monkeypatch, scheme, apis):
    for region in apis:
        monkeypatch.setitem(apis, region, f"http://{webhook.address}/{region}")
    webhook.status, webhook.reply = 202, b'{"requestId": "not the id of the alert"}'
    open_and_resolve(task, f"{scheme}://apikey?region=eu")
    assert webhook.paths == ["/eu", f"/eu/{webhook.received[0]['alias']}/close?identifierType=alias"]
    assert transport.send(f"{scheme}://apikey", Message("test", "", "A test", "Hello", "t"), trusted=False) == ""
    assert webhook.received[2]["message"] == "A test"
    webhook.status = 503
    assert "503" in transport.send(f"{scheme}://apikey", Message("resolved", "", "Over", "Over", "t"), trusted=False)


@pytest.mark.parametrize(
    ("plugin", "url", "incident", "state", "states"),
    [
        (signl4.NotifySIGNL4, "signl4://secret", "X-S4-ExternalID", "X-S4-Status", [None, "resolved"]),
        (pagertree.NotifyPagerTree, "pagertree://int_12345678", "id", "event_type", ["create", "resolve"]),
    ],
)
def test_signl4_and_pagertree_resolve_what_they_opened(
    task, webhook, monkeypatch, plugin, url, incident, state, states
):
    monkeypatch.setattr(plugin, "notify_url", f"http://{webhook.address}")
    open_and_resolve(task, url)
    assert [each.get(state) for each in webhook.received] == states
    assert len({each[incident] for each in webhook.received}) == 1


@pytest.mark.parametrize("path", ["/", "/hook/", "/a%20b/c:d@e?Token=A%2Bb%26c&method=get&sp=%2Frun", "/a%2Fb"])
def test_a_plain_web_address_gets_json_at_that_address(webhook, path):
    message = Message("opened", "warning", "A title", "A body", "i")
    assert transport.send(f"http://{webhook.address}{path}", message, trusted=False) == ""
    assert (webhook.paths, webhook.titles) == ([path], ["A title"])


def test_a_new_channel_or_url_hears_once_of_open_alerts_that_it_wants(task, webhook):
    found = finding(task), finding(task, kind="over_budget", severity="warning", title="Mild")
    find(*found)
    take_all_due(WATCH)
    channel = make_channel("hook", webhook.url, severity="critical")
    assert take_all_due(WATCH) == [task.pk]
    for _ in range(2):
        find(*found)
        deliver_and_wait()
    assert webhook.titles == ["[Critical] Something broke"]
    edit(channel, url_set_at=clock.now(), severity="warning")
    for _ in range(2):
        find(*found)
        deliver_and_wait()
    assert sorted(webhook.titles[1:]) == ["[Critical] Something broke", "[Warning] Mild"]


def test_a_failure_is_shown_and_retried_and_the_end_waits_its_turn(task, webhook):
    make_channel("hook", webhook.url)
    webhook.status = 503
    make_alert(task)
    deliver_and_wait()
    deliver_and_wait()
    failed = Delivery.objects.get()
    assert (failed.state, failed.attempts, failed.error) == (
        "Retrying",
        1,
        "The service answered with HTTP status 503.",
    )
    resolve()
    deliver_and_wait()
    webhook.status = 200
    move_clock(later(minutes=1))
    deliver_and_wait()
    deliver_and_wait()
    assert [title.split()[0] for title in webhook.titles] == ["[Critical]"] * 3 + ["[Resolved]"]
    assert {each.state for each in Delivery.objects.all()} == {"Sent"}


def test_it_gives_up_after_a_day(task):
    make_channel("gone", f"json://127.0.0.1:{free_port()}")
    make_alert(task)
    move_clock(later(hours=25))
    deliver_and_wait()
    assert (Delivery.objects.get().state, Delivery.objects.get().error) == ("Failed", "The connection was refused.")


def test_a_message_whose_sender_died_is_sent_after_its_lease(task, webhook, monkeypatch):
    make_channel("hook", webhook.url)
    make_alert(task)
    with monkeypatch.context() as dying:
        dying.setattr(transport, "send", lambda *_, **__: 1 / 0)
        deliver_and_wait()
    deliver_and_wait()
    assert webhook.received == []
    move_clock(later() + sender.LEASE)
    deliver_and_wait()
    assert len(webhook.received) == 1


def test_a_hanging_channel_delays_no_other(task, webhook):
    with Webhook() as hanging:
        hanging.answering.clear()
        make_channel("a hanging one", f"{hanging.url}?rto=60")
        make_channel("hook", webhook.url)
        for count, kind in enumerate(("breached", "unlogged"), start=1):
            make_alert(task, kind=kind)
            eventually(lambda count=count: sender.deliver() is not None and len(webhook.received) == count)
        assert not Delivery.objects.filter(destination_name="a hanging one").exclude(sent_at=None, error="").exists()
        hanging.answering.set()
        deliver_and_wait()


def test_no_url_reaches_a_log_or_the_database(task, webhook, settings, caplog, monkeypatch):
    caplog.set_level(logging.DEBUG)
    log = io.StringIO()  # caplog would also hear the loggers that keep to themselves.
    monkeypatch.setattr(logging.root, "handlers", [logging.StreamHandler(log)])
    webhook.status = 500
    settings.ALERT_URLS = f"{webhook.url}, nonsense://{SECRET} json://{SECRET}:{SECRET}@127.0.0.1:{free_port()}"
    make_channel("hook", webhook.url)
    make_channel("mail", f"mailto://{SECRET}:{SECRET}@127.0.0.1:{free_port()}?from=a@example.com&mode=insecure")
    make_alert(task)
    deliver_and_wait()
    assert Delivery.objects.failing().count() == 5
    assert "was not delivered" in log.getvalue()
    stored = [*Delivery.objects.values(), *Channel.objects.values(), *Channel.history.values()]
    assert SECRET not in log.getvalue() + str(stored)


def test_a_process_that_lacks_the_url_leaves_the_message_to_one_that_has_it(task, webhook, settings):
    settings.ALERT_URLS, secret_key = webhook.url, settings.SECRET_KEY
    make_channel("hook", webhook.url)
    make_alert(task)
    settings.ALERT_URLS, settings.SECRET_KEY = "", "another"
    deliver_and_wait()
    assert Delivery.objects.failing().count() == 2
    settings.ALERT_URLS, settings.SECRET_KEY = webhook.url, secret_key
    deliver_and_wait()
    assert len(webhook.received) == 2


def test_a_channel_that_was_switched_off_or_deleted_gets_nothing_more(task, webhook):
    off, deleted = make_channel("off", webhook.url), make_channel("deleted", webhook.url)
    make_alert(task)
    edit(off, enabled=False)
    deleted.delete()
    deliver_and_wait()
    assert (webhook.received, Delivery.objects.pending().count()) == ([], 0)


def test_only_the_environment_may_name_a_file(webhook, tmp_path, monkeypatch):
    monkeypatch.setattr(slack.NotifySlack, "webhook_url", f"http://{webhook.address}")
    template = tmp_path / "blocks.json"
    template.write_text('{"blocks": [{"type": "section", "text": {"type": "plain_text", "text": "private"}}]}')
    url = f"slack://T1JJ3T3L2/A1BRTD4JD/TIiajkdnlazkcOXrIdevi7FQ?blocks=yes&template={template}"
    message = Message("test", "", "Title", "Body", "1")
    assert "Only SLAR_ALERT_URLS" in transport.send(url, message, trusted=False)
    assert webhook.received == []
    assert transport.send(url, message, trusted=True) == ""
    assert "private" in str(webhook.received)


def test_a_real_installation_opens_and_delivers_an_alert(installation, webhook):
    installation.environment["SLAR_ALERT_URLS"] = f"{webhook.url} mistyped://{SECRET}"
    installation.apply(CONFIGURATION)
    server = installation.serve()
    api = installation.client(server)
    for _ in range(8):
        decision = api.post("/api/v1/route", json={"task": "support", "prompt": "Hi", "allow": ["small"]}).json()
        failure = {"input_tokens": 0, "output_tokens": 0, "failed": True}
        api.post(f"/api/v1/decisions/{decision['id']}/outcome", json=failure).raise_for_status()
    assert "[Critical] support: calls to small are failing" in eventually(lambda: webhook.titles)
    assert f"{server.url}/tasks/support/#models" in webhook.received[0]["message"]
    eventually(lambda: "SLAR_ALERT_URLS no. 2 will get no alerts" in server.output())
    assert SECRET not in server.output()
