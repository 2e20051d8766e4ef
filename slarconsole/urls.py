from django.contrib import admin
from django.urls import include, path
from django.views.generic import RedirectView

from slarconsole import api

urlpatterns = [
    *api.urlpatterns,
    path("favicon.ico", RedirectView.as_view(url="/static/console/logo.svg")),
    path("admin/", admin.site.urls),
    path("", include("slarconsole.console.urls")),
]

handler400 = "slarconsole.console.errors.bad_request"
handler403 = "slarconsole.console.errors.forbidden"
handler404 = "slarconsole.console.errors.not_found"
handler500 = "slarconsole.console.errors.server_error"
