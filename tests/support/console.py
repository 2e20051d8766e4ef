"""Accounts and traffic for tests of the console."""

from html import unescape

from django.contrib.auth.models import Group, User
from django.test import Client
from django.utils.html import strip_tags

from feedback.settling.settle import settle
from routing import clock
from routing.log.outcomes import outcome_records
from routing.log.records import write_records
from routing.models import LanguageModel, Outcome
from tests.support.making import edit, make_decisions, review

PASSWORD = "only-for-tests"


def make_user(group, name=None):
    user = User.objects.create_user(name or group.lower(), password=PASSWORD, is_staff=group == "Operators")
    user.groups.set(Group.objects.filter(name=group))
    return user


def client_of(group, name=None):
    client = Client()
    client.force_login(make_user(group, name))
    return client


def text_of(reply):
    """A page as its reader sees it, on one line."""
    assert reply.status_code == 200
    return " ".join(unescape(strip_tags(reply.text.replace("</d", " </d").replace("</t", " </t"))).split())


def answer(decisions, response="An answer", output_tokens=100, **fields):
    models, records = LanguageModel.objects.in_bulk(), []
    for each in decisions:
        usage = {"input_tokens": 100, "output_tokens": output_tokens, "latency_ms": 400}
        outcome = Outcome(decision_id=each.id, reported_at=clock.now(), **usage, **fields)
        records += outcome_records(outcome, each.task, models[outcome.model_id or each.model_id], response)
    write_records(records)


def audits(task, count, **ask):
    """Answered and settled decisions, each drawn for audit."""
    edit(task, audit_rate=1.0)
    decisions = make_decisions(task, count, **ask)
    answer(decisions)
    settle()
    return decisions


def audited(task, satisfied, unsatisfied, source="reviewer", **ask):
    decisions = audits(task, satisfied + unsatisfied, **ask)
    review(decisions[:satisfied], True, source)
    review(decisions[satisfied:], False, source)
    settle()
    return decisions
