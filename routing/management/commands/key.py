from collections.abc import Collection
from typing import Any

from django.core.exceptions import ValidationError
from django.core.management.base import BaseCommand, CommandError, CommandParser

from routing.config.input_files import suggest
from routing.models import ApiKey, Scope, Task


class Command(BaseCommand):
    help = "Create an API key and print it. It is stored hashed, so it cannot be shown again."
    requires_system_checks = []

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("name", metavar="NAME", help="Who or what will use the key.")
        parser.add_argument("--task", action="append", metavar="SLUG", help="Only these tasks (default: all).")
        parser.add_argument("--scope", action="append", metavar=",".join(Scope.values), help="Default: all four.")
        parser.add_argument(
            "--origin",
            action="append",
            metavar="URL",
            help="A site whose pages may send feedback with the key, which then has the feedback scope alone.",
        )

    def handle(
        self,
        *args: Any,
        name: str,
        task: list[str] | None,
        scope: list[str] | None,
        origin: list[str] | None,
        **options: Any,
    ) -> None:
        limit = ApiKey._meta.get_field("name").max_length or 0
        if not name.strip() or not name.isprintable() or len(name) > limit:
            raise CommandError(f"A key's name is 1 to {limit} printable characters.")
        slugs = _chosen("task", task, Task.objects.values_list("slug", flat=True)) if task else []
        scopes = _chosen("scope", scope, Scope.values) if scope else [Scope.FEEDBACK] if origin else Scope.values
        tasks = Task.objects.filter(slug__in=slugs)
        try:
            _, secret = ApiKey.issue(name.strip(), scopes=scopes, tasks=tasks, origins=" ".join(origin or ()))
        except ValidationError as error:
            raise CommandError(f"--origin: {error.messages[0]}") from None
        self.stdout.write(secret)


def _chosen(kind: str, options: list[str], known: Collection[str]) -> list[str]:
    """An empty word is refused like any unknown one: `--task "$UNSET"` must not yield a key for every task."""
    words = [word.strip() for option in options for word in option.split(",")]
    for word in words:
        if word not in known:
            raise CommandError(f'No {kind} "{word}" ({suggest(word, known)}).')
    return [word for word in known if word in words]
