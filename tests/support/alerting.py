from feedback.alerts.delivery.sender import deliver
from feedback.alerts.finding import Finding
from feedback.alerts.life_cycle import reconcile
from feedback.models import Alert, Channel
from routing import clock


def finding(task=None, **fields):
    words = {"title": "Something broke", "change": "It broke.", "response": "Nothing.", "advice": "Mend it."}
    return Finding(**{"kind": "breached", "severity": "critical", "task": task} | words | fields)


def find(*findings, at=None):
    """One check, which finds just these."""
    reconcile(findings, Alert.objects.all(), at or clock.now())


def make_alert(task=None, **fields):
    reconcile([finding(task, **fields)], Alert.objects.none(), clock.now())
    return Alert.objects.latest("pk")


def make_channel(name, url, tasks=(), **fields):
    channel = Channel(name=name, service="JSON", url_set_at=clock.now(), **fields)
    channel.seal(url)
    channel.save()
    channel.tasks.set(tasks)
    return channel


def deliver_and_wait():
    for thread in deliver().values():
        thread.join()


def open_kinds():
    return sorted(Alert.objects.open().values_list("kind", flat=True))
