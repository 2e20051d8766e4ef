from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect

from slarconsole.console.access import operator_required


@operator_required
def page(request: HttpRequest, slug: str) -> HttpResponse:
    return redirect("task", slug)
