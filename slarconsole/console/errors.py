"""Error pages. They read nothing from the database, which may be what failed."""

from django.conf import settings
from django.core.exceptions import BadRequest
from django.forms import Form
from django.http import HttpRequest, HttpResponse
from django.middleware.csrf import get_token
from django.template.loader import render_to_string


def _page(request: HttpRequest, status: int, heading: str, text: str, **more: object) -> HttpResponse:
    context = {"request": request, "status": status, "heading": heading, "text": text, **more}
    return HttpResponse(render_to_string("console/error.html", context), status=status)


def refuse_invalid(form: Form) -> None:
    """For a download, which has no page to show a form's errors on."""
    if not form.is_valid():
        raise BadRequest(" ".join(f"{form[name].label}: {errors[0]}" for name, errors in form.errors.items()))


def bad_request(request: HttpRequest, exception: Exception) -> HttpResponse:
    cause = str(exception) if isinstance(exception, BadRequest) else "Check the address, and the server's log."
    return _page(request, 400, "This request could not be read", cause)


def forbidden(request: HttpRequest, exception: Exception) -> HttpResponse:
    cause = str(exception) or "Ask an administrator for access."
    return _page(request, 403, "Your account may not open this", cause, csrf_token=get_token(request))


def csrf_failure(request: HttpRequest, reason: str = "") -> HttpResponse:
    return _page(request, 403, "This form was not accepted", f"Go back, reload the page and try again. {reason}")


def not_found(request: HttpRequest, exception: Exception) -> HttpResponse:
    return _page(request, 404, "Nothing is here", "The address may be mistyped, or what it named may have been erased.")


def locked_out(request: HttpRequest, *_: object) -> HttpResponse:
    return _page(request, 429, "Signing in is paused", settings.AXES_COOLOFF_MESSAGE)


def server_error(request: HttpRequest) -> HttpResponse:
    return _page(
        request, 500, "This page failed", "The cause is in the server's log. Routing does not depend on the console."
    )
