import ctypes
import os
import platform
import warnings
from typing import Any

from celery.exceptions import SecurityWarning
from django.core.management import BaseCommand

from slarconsole.celery import app
from slarconsole.server.serving import calm_garbage_collector

M_ARENA_MAX = -8
NICENESS = 10  # On a machine that also serves requests, they come before settling and retraining.


class Command(BaseCommand):
    help = "Run only a Celery worker, for a deployment with separate services."
    requires_system_checks = ()

    def handle(self, *args: Any, **options: Any) -> None:
        # The warning is about unpickling as root. Messages here are JSON, and carry only a task's id.
        warnings.filterwarnings("ignore", category=SecurityWarning)
        if platform.libc_ver()[0] == "glibc":  # Or each thread would keep the memory of its largest retraining.
            ctypes.CDLL(None).mallopt(M_ARENA_MAX, 1)
        os.nice(NICENESS)
        calm_garbage_collector()
        app.start(["--quiet", "worker", "--without-gossip", "--without-mingle", "--without-heartbeat"])
