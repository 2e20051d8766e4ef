from typing import Any

from django.core.management.base import BaseCommand

from routing.config.apply import export_config


class Command(BaseCommand):
    help = "Print every model and task in the format that apply reads."
    requires_system_checks = []

    def handle(self, *args: Any, **options: Any) -> None:
        self.stdout.write(export_config())
