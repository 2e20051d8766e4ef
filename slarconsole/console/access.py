"""Who may open a page. Each decorator also shows the page's times in the visitor's zone."""

from collections.abc import Callable
from datetime import UTC, tzinfo
from functools import cache, wraps
from typing import Any
from urllib.parse import unquote
from zoneinfo import ZoneInfo, available_timezones

from django.contrib.auth.views import redirect_to_login
from django.core.exceptions import PermissionDenied
from django.http import HttpRequest, HttpResponseBase
from django.utils import timezone
from django.utils.cache import add_never_cache_headers
from django_htmx.http import HttpResponseClientRefresh
from django_htmx.middleware import HtmxDetails

from slarconsole.access.roles import OPERATE, REVIEW, VIEW

View = Callable[..., HttpResponseBase]

known_zones = cache(available_timezones)


def zone_of(request: HttpRequest) -> tzinfo:
    """The browser's zone, which the pages' script keeps in a cookie."""
    name = unquote(request.COOKIES.get("slar_zone", ""))
    return ZoneInfo(name) if name in known_zones() else UTC


class PageRequest(HttpRequest):
    htmx: HtmxDetails


def _needs(permission: str, group: str) -> Callable[[View], View]:
    def guard(view: View) -> View:
        @wraps(view)
        def guarded(request: PageRequest, **arguments: Any) -> HttpResponseBase:
            if not request.user.is_authenticated:
                # A redirect would put the login form inside the part that was being refreshed.
                return HttpResponseClientRefresh() if request.htmx else redirect_to_login(request.get_full_path())
            if not request.user.has_perms([VIEW, permission]):
                raise PermissionDenied(f"This needs an account in the {group} group.")
            with timezone.override(zone_of(request)):
                response = view(request, **arguments)
            add_never_cache_headers(response)
            return response

        return guarded

    return guard


viewer_required = _needs(VIEW, "Viewers, Reviewers or Operators")
reviewer_required = _needs(REVIEW, "Reviewers or Operators")
operator_required = _needs(OPERATE, "Operators")
