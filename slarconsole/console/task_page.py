from django.http import HttpRequest, HttpResponse
from django.shortcuts import render

from slarconsole.console.access import viewer_required


@viewer_required
def page(request: HttpRequest, slug: str) -> HttpResponse:
    return render(request, "console/base.html")
