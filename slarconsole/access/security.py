from typing import Any

from django.conf import settings
from django.http import HttpRequest, HttpResponse
from django.middleware.csp import ContentSecurityPolicyMiddleware
from django.utils.csp import CSP, build_policy


class ContentSecurityPolicy(ContentSecurityPolicyMiddleware):
    """The policy of the settings. The admin's theme runs on Alpine.js, which evaluates expressions in attributes."""

    def process_response(self, request: HttpRequest, response: HttpResponse) -> HttpResponse:
        if request.path.startswith("/admin/"):
            policy: dict[str, Any] = settings.SECURE_CSP | {"script-src": [CSP.SELF, CSP.UNSAFE_EVAL]}
            response.headers[CSP.HEADER_ENFORCE.value] = build_policy(policy)
        return super().process_response(request, response)
