import logging
from typing import Any

from celery.beat import Scheduler

logger = logging.getLogger(__name__)

MAX_WAITING = 200


class BoundedScheduler(Scheduler):
    """Sends nothing while no worker is listening.

    Messages could be given an expiry instead, but a worker whose clock runs ahead would then discard them all.
    """

    def apply_entry(self, entry: Any, producer: Any = None) -> None:
        connections: Any = self.app.pool
        try:
            with connections.acquire(block=True) as broker:
                waiting = broker.default_channel.queue_declare(self.app.conf.task_default_queue).message_count
        except Exception as error:  # Each transport has errors of its own, and beat must outlive them all.
            logger.error("The broker cannot be reached: %s", error)
            return
        if waiting < MAX_WAITING:
            super().apply_entry(entry, producer)
