from django.contrib import admin
from django.urls import path

from slarconsole import api

urlpatterns = [
    *api.urlpatterns,
    path("admin/", admin.site.urls),
]
