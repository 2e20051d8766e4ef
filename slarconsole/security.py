from collections.abc import Callable

from django.http import HttpRequest, HttpResponse

View = Callable[[HttpRequest], HttpResponse]

# Plotly and the admin's theme set styles from script, so inline styles stay allowed. Inline scripts never are.
POLICY = (
    "default-src 'self'; script-src 'self'{}; style-src 'self' 'unsafe-inline'; img-src 'self' data: blob:; "
    "object-src 'none'; base-uri 'none'; form-action 'self'; frame-ancestors 'none'"
)
PAGES = POLICY.format("")
ADMIN = POLICY.format(" 'unsafe-eval'")  # Its theme runs on Alpine.js, which evaluates expressions in attributes.


def content_security_policy(view: View) -> View:
    def with_policy(request: HttpRequest) -> HttpResponse:
        response = view(request)
        response.headers.setdefault("Content-Security-Policy", ADMIN if request.path.startswith("/admin/") else PAGES)
        return response

    return with_policy
