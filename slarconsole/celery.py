"""Celery only says when to work. What is to be done stands in the database, so a lost message loses nothing."""

import os

from celery import Celery
from django.conf import settings

os.environ.setdefault("DJANGO_SETTINGS_MODULE", "slarconsole.settings")

EVERY_S = {
    "settle": 1,
    "learn": 2,
    "watch": 5,
    "deliver": 2,
    "judge": 2,
    "trials": 2,
    "evaluate": 2,
    "exclusions": 5,
    "retention": 15,
}

app = Celery("slarconsole", include=["feedback.tasks"])
app.conf.update(
    beat_schedule={name: {"task": name, "schedule": seconds} for name, seconds in EVERY_S.items()},
    beat_scheduler="slarconsole.server.beat_scheduler:BoundedScheduler",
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
    app.conf.update(
        broker_url=settings.REDIS_URL,
        broker_transport_options={"socket_timeout": 5, "socket_connect_timeout": 2, "global_keyprefix": "slar:"},
    )
else:
    messages = settings.DATA_DIR / "broker"
    messages.mkdir(exist_ok=True)
    app.conf.update(
        broker_url="filesystem://localhost",
        broker_transport="slarconsole.server.file_broker:Transport",
        broker_transport_options={
            **dict.fromkeys(("data_folder_in", "data_folder_out", "control_folder"), str(messages)),
            "polling_interval": 0.05,
        },
    )
