from datetime import timedelta
from typing import Any

from django.core.management import BaseCommand, CommandError

from feedback.models import Job
from feedback.upkeep.heartbeat import JOB
from routing import clock

QUIET_FOR = timedelta(minutes=1)


class Command(BaseCommand):
    help = "Succeed if beat and a worker have got a job done within the last minute. For health checks."
    requires_system_checks = ()

    def handle(self, *args: Any, **options: Any) -> None:
        clock.follow_database()
        if not Job.objects.filter(name=JOB, succeeded_at__gte=clock.now() - QUIET_FOR).exists():
            raise CommandError("No job has run in the last minute: beat, the broker or the worker is down.")
