"""`{% load panels %}`: what the parts that several pages include read for themselves."""

from django import template

from feedback.judge.status import JudgeStatus
from routing import clock
from routing.models import Task

register = template.Library()


@register.simple_tag
def judge_status(task: Task) -> JudgeStatus:
    return JudgeStatus(task, clock.now())
