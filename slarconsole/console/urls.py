from django.contrib.auth.views import LoginView, LogoutView
from django.urls import path

from slarconsole.console import overview, task_page

urlpatterns = [
    path("", overview.page, name="overview"),
    path("login/", LoginView.as_view(template_name="console/login.html"), name="login"),
    path("logout/", LogoutView.as_view(), name="logout"),
    path("tasks/<slug:slug>/", task_page.page, name="task"),
]
