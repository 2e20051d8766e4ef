from importlib.metadata import version

from django.urls import path

from feedback.api import alerts, decision_lists, decisions, feedback, langfuse, tasks
from routing.api import erasure, outcome, route
from routing.api.schemas import new_api

api = new_api(
    title="SLAR Console",
    version=version("slarconsole"),
    description="Ask which model to use, then report how it went and what the user thought.",
    urls_namespace="api",
)
for module in (route, outcome, erasure, feedback, decision_lists, decisions, tasks, alerts):
    api.add_router("", module.router)

langfuse_api = new_api(urls_namespace="langfuse", docs_url=None, openapi_url=None)
langfuse_api.add_router("", langfuse.router)

urlpatterns = [path("api/v1/", api.urls), path("api/public/", langfuse_api.urls)]
DESCRIPTION_PATHS = ("/api/v1/docs", "/api/v1/openapi.json")  # Public, and served by Django like any page.
BROWSER_PATHS = ("/api/v1/feedback", "/api/v1/feedback/batch")  # Open to the origins that a key names.
