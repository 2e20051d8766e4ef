from typing import Any

from django.core.management import BaseCommand

from slarconsole.celery import app


class Command(BaseCommand):
    help = "Run only a Celery worker, for a deployment with separate services."
    requires_system_checks = ()

    def handle(self, *args: Any, **options: Any) -> None:
        app.start(["--quiet", "worker", "--without-gossip", "--without-mingle", "--without-heartbeat"])
