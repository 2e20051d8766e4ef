from routing.admin.api_keys import ApiKeyAdmin
from routing.admin.language_models import LanguageModelAdmin
from routing.admin.people import GroupAdmin, UserAdmin
from routing.admin.tasks import TaskAdmin

__all__ = ["ApiKeyAdmin", "GroupAdmin", "LanguageModelAdmin", "TaskAdmin", "UserAdmin"]
