from django.contrib import admin
from django.urls import include, path

from slarconsole import api

urlpatterns = [
    *api.urlpatterns,
    path("admin/", admin.site.urls),
    path("", include("slarconsole.console.urls")),
]
