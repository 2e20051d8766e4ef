from routing.admin.api_keys import ApiKeyAdmin
from routing.admin.language_models import LanguageModelAdmin
from routing.admin.tasks import TaskAdmin

__all__ = ["ApiKeyAdmin", "LanguageModelAdmin", "TaskAdmin"]
