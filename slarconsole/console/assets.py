"""The views that are not pages: Plotly's script, and the frame's refresh."""

import gzip
from functools import cache
from importlib.metadata import version
from importlib.resources import files

from django.contrib.auth.decorators import login_required
from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.views.decorators.cache import cache_control
from django.views.decorators.vary import vary_on_headers

from slarconsole.console.access import viewer_required

PLOTLY_PATH = f"assets/plotly-{version('plotly')}.min.js"
YEAR_S = 365 * 86_400


@cache
def _plotly(*, packed: bool) -> bytes:
    script = (files("plotly") / "package_data" / "plotly.min.js").read_bytes()
    return gzip.compress(script, 6) if packed else script


@login_required
@cache_control(private=True, max_age=YEAR_S, immutable=True)
@vary_on_headers("Accept-Encoding")
def plotly_script(request: HttpRequest) -> HttpResponse:
    """The one file of the installed package that a browser needs."""
    packed = "gzip" in request.headers.get("Accept-Encoding", "")
    headers = {"Content-Encoding": "gzip"} if packed else {}
    return HttpResponse(_plotly(packed=packed), content_type="text/javascript; charset=utf-8", headers=headers)


@viewer_required
def pulse(request: HttpRequest) -> HttpResponse:
    """Keeps the alert count and the banners fresh on a page whose own content stands still."""
    return render(request, "console/base.html")
