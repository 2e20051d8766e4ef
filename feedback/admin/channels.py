from typing import Any

from django import forms
from django.contrib import admin, messages
from django.db.models import CharField, OuterRef, QuerySet, Subquery, Value
from django.db.models.functions import Cast, Concat
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect
from django.urls import URLPattern, path, reverse
from django.utils.html import format_html
from django.views.decorators.http import require_POST
from unfold.widgets import UnfoldAdminCheckboxSelectMultipleWidget, UnfoldAdminPasswordWidget

from feedback.alerts.delivery.destinations import CHANNEL_PREFIX, Destination
from feedback.alerts.delivery.sender import send_tests
from feedback.alerts.delivery.transport import UnusableUrl, service_of
from feedback.models import Channel, Delivery
from routing import clock
from routing.admin.base import RecordedAdmin, names
from routing.models import Task

MAX_URL_CHARS = 4000
URL_HELP = (
    "An Apprise URL, such as a Slack webhook's address, mailtos://user:password@example.com?to=oncall@example.com, "
    "pagerduty://IntegrationKey@ApiKey or https://example.com/hook, which gets JSON. It is never shown again."
)


class ChannelForm(forms.ModelForm[Channel]):
    url = forms.CharField(
        label="URL",
        max_length=MAX_URL_CHARS,
        widget=UnfoldAdminPasswordWidget({"autocomplete": "new-password"}),
        help_text=URL_HELP,
    )
    tasks = forms.ModelMultipleChoiceField(
        Task.objects.all(),
        required=False,
        widget=UnfoldAdminCheckboxSelectMultipleWidget,
        help_text=Channel._meta.get_field("tasks").help_text,
    )

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        if self.instance.pk and "url" in self.fields:
            self.fields["url"].required = False
            self.fields["url"].help_text = f"Leave it empty to keep the stored one. {URL_HELP}"

    def clean_url(self) -> None:
        if url := self.cleaned_data["url"]:
            try:
                self.instance.service = service_of(url, trusted=False)
            except UnusableUrl as problem:
                raise forms.ValidationError(str(problem)) from None
            self.instance.seal(url)
            self.instance.url_set_at = clock.now()


@admin.register(Channel)
class ChannelAdmin(RecordedAdmin):
    form = ChannelForm
    list_display = ["name", "service", "task_list", "severity", "enabled", "last_message", "test_button"]
    search_fields = ["name"]
    actions = ["test_selected"]
    history_notes = {"url_set_at": "A new URL was entered"}
    readonly_fields = ["service", "url_set_at"]

    def get_fieldsets(self, request: HttpRequest, obj: Channel | None = None) -> Any:
        url = ["url"] if obj is None or self.has_change_permission(request, obj) else []
        return [
            (None, {"fields": ["name", *url, *(self.readonly_fields if obj else ())]}),
            ("Which alerts", {"fields": ["tasks", "severity", "enabled"]}),
        ]

    def get_list_display(self, request: HttpRequest) -> Any:
        return self.list_display if self.has_change_permission(request) else self.list_display[:-1]

    def get_queryset(self, request: HttpRequest) -> Any:
        key = Concat(Value(CHANNEL_PREFIX), Cast(OuterRef("pk"), CharField()))
        latest = Delivery.objects.filter(destination=key, attempts__gt=0).values("error")[:1]
        return super().get_queryset(request).prefetch_related("tasks").annotate(last_error=Subquery(latest))

    def has_delete_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return request.user.has_perm("feedback.delete_channel")

    def get_urls(self) -> list[URLPattern]:
        test = self.admin_site.admin_view(require_POST(self.test_one))
        return [path("<int:pk>/test/", test, name="feedback_channel_test"), *super().get_urls()]

    @admin.display(description="Tasks")
    def task_list(self, channel: Channel) -> str:
        return names(channel.tasks.all()) or "Every task"

    @admin.display(description="Last message")
    def last_message(self, channel: Any) -> str:
        return "None yet" if channel.last_error is None else channel.last_error or "Sent"

    @admin.display(description="Test")
    def test_button(self, channel: Channel) -> str:
        # The list is one form already, so the button posts it, with its CSRF token, to another address.
        address = reverse("admin:feedback_channel_test", args=[channel.pk])
        return format_html('<button class="row-button" formaction="{}">Send a test</button>', address)

    def test_one(self, request: HttpRequest, pk: int) -> HttpResponse:
        if self.has_change_permission(request):
            report_tests(request, [Destination.of(get_object_or_404(Channel, pk=pk))])
        return redirect("admin:feedback_channel_changelist")

    @admin.action(description="Send a test", permissions=["change"])
    def test_selected(self, request: HttpRequest, rows: QuerySet[Channel]) -> None:
        report_tests(request, [Destination.of(channel) for channel in rows])


def report_tests(request: HttpRequest, destinations: list[Destination]) -> None:
    for test in send_tests(destinations):
        if test.sent_at:
            messages.success(request, f"The test reached {test.destination_name}.")
        elif test.error:
            messages.error(request, f"The test did not reach {test.destination_name}. {test.error}")
        else:
            messages.warning(request, f"{test.destination_name} has not answered yet. Reload the page for the result.")
