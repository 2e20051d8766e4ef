from argparse import ArgumentParser
from typing import Any

from django.core.management import BaseCommand, CommandError

from feedback.upkeep.rebuild import rebuild
from routing.config.input_files import suggest
from routing.models import Task


class Command(BaseCommand):
    help = "Make rollups, backlog and predictor again from the decision log. The service may keep running."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("slugs", metavar="TASK", nargs="*", help="default: every task")

    def handle(self, *args: Any, slugs: list[str], **options: Any) -> None:
        tasks = {task.slug: task for task in Task.objects.all()}
        for slug in slugs:
            if slug not in tasks:
                raise CommandError(f'No task "{slug}" ({suggest(slug, tasks)}).')
        for slug in slugs or tasks:
            rebuild(tasks[slug])
            self.stdout.write(f"Rebuilt {slug}.")
