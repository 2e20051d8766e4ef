from django.contrib.auth.views import LoginView, LogoutView
from django.urls import path

from slarconsole.console import alerts, overview, task_page

urlpatterns = [
    path("", overview.page, name="overview"),
    path("login/", LoginView.as_view(template_name="console/login.html"), name="login"),
    path("logout/", LogoutView.as_view(), name="logout"),
    path("tasks/<slug:slug>/", task_page.page, name="task"),
    path("alerts/", alerts.page, name="alerts"),
    path("alerts/test/", alerts.send_test, name="alert-test"),
    path("alerts/<int:pk>/", alerts.detail, name="alert"),
    path("alerts/<int:pk>/act/", alerts.act, name="alert-act"),
]
