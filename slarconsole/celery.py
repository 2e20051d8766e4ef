"""Celery only says when to work. What is to be done stands in the database, so a lost message loses nothing."""

import os

from celery import Celery
from django.conf import settings

from routing.process.cache.tls import tls_options, without_tls_options

os.environ.setdefault("DJANGO_SETTINGS_MODULE", "slarconsole.settings")

# The shortest time between two runs of a job, for one task. Beat sends jobs in this order.
EVERY_S = {
    "settle": 1,
    "deliver": 2,
    "judge": 1,
    "trials": 1,
    "watch": 5,
    "learn": 1,
    "evaluate": 2,
    "exclusions": 5,
    "retention": 60,
    "heartbeat": 15,
}


def redis_broker(url: str) -> dict[str, object]:
    return {
        "broker_url": without_tls_options(url),
        "broker_use_ssl": tls_options(url),
        "broker_transport_options": {"socket_timeout": 5, "socket_connect_timeout": 2, "global_keyprefix": "slar:"},
    }


app = Celery("slarconsole", include=["feedback.tasks"])
app.conf.update(
    CELERY_DB_REUSE_MAX=10_000,  # Jobs. Connecting takes longer than most of them do.
    beat_scheduler="slarconsole.server.beat_scheduler:DueScheduler",
    broker_connection_retry_on_startup=True,
    broker_connection_max_retries=None,
    task_ignore_result=True,
    worker_enable_remote_control=False,
    worker_hijack_root_logger=False,
    worker_pool="threads",
    worker_concurrency=8,
    worker_prefetch_multiplier=64,
)
if settings.REDIS_URL:
    app.conf.update(redis_broker(settings.REDIS_URL))
else:
    messages = settings.DATA_DIR / "broker"
    app.conf.update(
        broker_url="filesystem://localhost",
        broker_transport="slarconsole.server.file_broker:Transport",
        broker_transport_options={
            **dict.fromkeys(("data_folder_in", "data_folder_out", "control_folder"), str(messages)),
            "polling_interval": 0.1,
        },
    )
