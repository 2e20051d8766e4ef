"""Error pages. They read nothing from the database, which may be what failed."""

from django.core.exceptions import BadRequest
from django.http import HttpRequest, HttpResponse
from django.template.loader import render_to_string


def _page(status: int, heading: str, text: str, request: HttpRequest | None = None) -> HttpResponse:
    context = {"status": status, "heading": heading, "text": text, "offer_sign_out": request is not None}
    return HttpResponse(render_to_string("console/error.html", context, request), status=status)


def bad_request(request: HttpRequest, exception: Exception) -> HttpResponse:
    cause = str(exception) if isinstance(exception, BadRequest) else "Check the address, and the server's log."
    return _page(400, "This request could not be read", cause)


def forbidden(request: HttpRequest, exception: Exception) -> HttpResponse:
    return _page(403, "Your account may not open this", str(exception) or "Ask an administrator for access.", request)


def csrf_failure(request: HttpRequest, reason: str = "") -> HttpResponse:
    return _page(403, "This form was not accepted", f"Go back, reload the page and try again. {reason}")


def not_found(request: HttpRequest, exception: Exception) -> HttpResponse:
    return _page(404, "Nothing is here", "The address may be mistyped, or what it named may have been erased.")


def server_error(request: HttpRequest) -> HttpResponse:
    return _page(500, "This page failed", "The cause is in the server's log. Routing does not depend on the console.")
