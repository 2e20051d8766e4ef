"""Django's users and groups, in the same style as the rest."""

from typing import Any

from django import forms
from django.contrib import admin
from django.contrib.auth import admin as stock
from django.contrib.auth.models import Group, Permission, User
from django.http import HttpRequest
from unfold.forms import AdminPasswordChangeForm, UserChangeForm, UserCreationForm
from unfold.widgets import UnfoldAdminCheckboxSelectMultipleWidget

from routing.admin.base import names
from routing.admin.stale_forms import MergingAdmin
from slarconsole.access.roles import ROLES

admin.site.unregister([User, Group])


def _follow_roles(user: User) -> None:
    """Django's staff flag only opens the admin's door, so it follows from the roles."""
    user.is_staff = user.is_superuser or user.groups.filter(permissions__codename="change_task").exists()
    user.save(update_fields=["is_staff"])


@admin.register(User)
class UserAdmin(stock.UserAdmin[User], MergingAdmin):  # type: ignore[misc]
    form = UserChangeForm
    add_form = UserCreationForm
    change_password_form = AdminPasswordChangeForm
    list_display = ["username", "email", "roles", "is_active", "last_login"]
    list_filter = ["groups", "is_active"]
    readonly_fields = ["last_login", "date_joined"]
    add_fieldsets = ((None, {"fields": ["username", "password1", "password2", "groups"]}),)
    fieldsets = [
        (None, {"fields": ["username", "password", "first_name", "last_name", "email"]}),
        ("Access", {"fields": ["is_active", "groups", "is_superuser"]}),
        ("Activity", {"fields": ["last_login", "date_joined"]}),
    ]

    def has_delete_permission(self, request: HttpRequest, obj: User | None = None) -> bool:
        return False  # History and verdicts name their author, so people are made inactive instead.

    def get_queryset(self, request: HttpRequest) -> Any:
        return super().get_queryset(request).prefetch_related("groups")

    def get_readonly_fields(self, request: HttpRequest, obj: User | None = None) -> list[str]:
        own_access = ["is_active", "is_superuser"] if obj == request.user or not request.user.is_superuser else []
        return [*self.readonly_fields, *own_access]

    def formfield_for_dbfield(self, db_field: Any, request: HttpRequest, **kwargs: Any) -> Any:
        if db_field.name != "groups":
            return super().formfield_for_dbfield(db_field, request, **kwargs)
        return forms.ModelMultipleChoiceField(
            Group.objects.order_by("pk"),
            label="Roles",
            required=False,
            widget=UnfoldAdminCheckboxSelectMultipleWidget,
            help_text="Viewers read. Reviewers also see prompts and give verdicts. Operators also edit.",
        )

    def save_related(self, request: HttpRequest, form: Any, formsets: Any, change: bool) -> None:
        super().save_related(request, form, formsets, change)
        _follow_roles(form.instance)

    @admin.display(description="Roles")
    def roles(self, user: User) -> str:
        return "Superuser" if user.is_superuser else names(user.groups.all()) or "None"


@admin.register(Group)
class GroupAdmin(stock.GroupAdmin, MergingAdmin):
    """The built-in roles can be read, and neither changed nor deleted. For another role, add a group."""

    list_display = ["name", "built_in"]

    def has_change_permission(self, request: HttpRequest, obj: Group | None = None) -> bool:
        return super().has_change_permission(request, obj) and not (obj and self.built_in(obj))

    def has_delete_permission(self, request: HttpRequest, obj: Group | None = None) -> bool:
        return super().has_delete_permission(request, obj) and not (obj and self.built_in(obj))

    @admin.display(description="Built in, and read-only", boolean=True)
    def built_in(self, group: Group) -> bool:
        return group.name in ROLES

    def save_related(self, request: HttpRequest, form: Any, formsets: Any, change: bool) -> None:
        super().save_related(request, form, formsets, change)
        for user in form.instance.user_set.all():
            _follow_roles(user)

    def formfield_for_dbfield(self, db_field: Any, request: HttpRequest, **kwargs: Any) -> Any:
        if db_field.name != "permissions":
            return super().formfield_for_dbfield(db_field, request, **kwargs)
        # Django makes four for every table; the product checks only those that its roles hold.
        checked = Permission.objects.filter(group__isnull=False).distinct().select_related("content_type")
        return forms.ModelMultipleChoiceField(checked, required=False, widget=UnfoldAdminCheckboxSelectMultipleWidget)
