"""Anyone who can sign in changes their password here, since only operators can open the admin."""

from django.contrib.auth.views import PasswordChangeView
from django.contrib.messages.views import SuccessMessageMixin
from django.urls import reverse_lazy


class PasswordPage(SuccessMessageMixin, PasswordChangeView):  # type: ignore[type-arg]
    template_name = "console/password.html"
    success_url = reverse_lazy("password")
    success_message = "Your password is changed, and your other sessions are signed out."
