from django.contrib.auth.views import LoginView, LogoutView
from django.urls import path

from slarconsole.console import (
    alerts,
    assets,
    decisions,
    examples,
    overview,
    planner,
    report,
    report_csv,
    review,
    system,
    task_page,
)

urlpatterns = [
    path("", overview.page, name="overview"),
    path("login/", LoginView.as_view(template_name="console/login.html"), name="login"),
    path("logout/", LogoutView.as_view(), name="logout"),
    path("tasks/<slug:slug>/", task_page.page, name="task"),
    path("tasks/<slug:slug>/charts/", task_page.charts, name="charts"),
    path("tasks/<slug:slug>/planner/", planner.page, name="planner"),
    path("tasks/<slug:slug>/examples/", examples.page, name="examples"),
    path("tasks/<slug:slug>/review/", review.page, name="task_review"),
    path("tasks/<slug:slug>/review/verdict/", review.verdict, name="verdict"),
    path("review/", review.index, name="review"),
    path("decisions/", decisions.index, name="decisions"),
    path("decisions.csv", decisions.download, {"file_format": "csv"}, name="decisions_csv"),
    path("decisions.jsonl", decisions.download, {"file_format": "jsonl"}, name="decisions_jsonl"),
    path("decisions/<uuid:decision_id>/", decisions.page, name="decision"),
    path("report/", report.page, name="report"),
    path("report.csv", report_csv.download, name="report_csv"),
    path("system/", system.page, name="system"),
    path("pulse/", assets.pulse, name="pulse"),
    path(assets.PLOTLY_PATH, assets.plotly_script, name="plotly"),
    path("alerts/", alerts.page, name="alerts"),
    path("alerts/test/", alerts.send_test, name="alert-test"),
    path("alerts/<int:pk>/", alerts.detail, name="alert"),
    path("alerts/<int:pk>/act/", alerts.act, name="alert-act"),
]
