from django.apps import AppConfig, apps
from django.db.models.signals import post_migrate


class ConsoleConfig(AppConfig):
    name = "slarconsole"

    def ready(self) -> None:
        from feedback.upkeep.edits import listen_for_edits
        from slarconsole.access.roles import create_roles

        listen_for_edits()

        # By the time that the auth app has its turn, the apps before it have their permissions.
        post_migrate.connect(create_roles, sender=apps.get_app_config("auth"))
