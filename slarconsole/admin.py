from slarconsole.access.users_admin import GroupAdmin, UserAdmin

__all__ = ["GroupAdmin", "UserAdmin"]
