"""`{% load panels %}`: what the parts that several pages include read for themselves."""

from django import template

from feedback.judge.status import JudgeStatus
from routing import clock
from routing.models import CallError, Task
from slarconsole.console.conversation import Conversation
from slarconsole.console.markdown import as_html

register = template.Library()
register.filter("conversation", lambda prompt: Conversation.of(prompt))
register.filter("markdown", as_html)


@register.simple_tag
def judge_status(task: Task) -> JudgeStatus:
    return JudgeStatus(task, clock.now())


@register.simple_tag
def latest_errors(task: Task) -> list[CallError]:
    return CallError.latest_of(task.models.all())
