"""Three groups: viewers read, reviewers also see text and give verdicts, operators also edit."""

from typing import Any

from django.contrib.auth.models import Group, Permission
from django.db.models import Q

VIEW = "routing.view_task"
REVIEW = "feedback.add_feedback"
OPERATE = "routing.change_task"

VIEWED = ("task", "languagemodel")
EDITED = (*VIEWED, "apikey", "channel", "exclusion")

_VIEWERS = Q(codename__in=[f"view_{model}" for model in VIEWED])
_REVIEWERS = _VIEWERS | Q(codename="add_feedback")
_OPERATORS = _REVIEWERS | Q(codename__in=[f"{verb}_{model}" for verb in ("view", "add", "change") for model in EDITED])
_OPERATORS |= Q(codename__in=["delete_channel", "view_alert", "view_delivery"])
ROLES = {"Viewers": _VIEWERS, "Reviewers": _REVIEWERS, "Operators": _OPERATORS}


def create_roles(using: str, **_: Any) -> None:
    for name, granted in ROLES.items():
        permissions = Permission.objects.using(using).filter(
            granted, content_type__app_label__in=("routing", "feedback")
        )
        Group.objects.using(using).get_or_create(name=name)[0].permissions.add(*permissions)
