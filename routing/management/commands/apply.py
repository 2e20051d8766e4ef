import getpass
import json
from typing import Any

from django.core.management.base import BaseCommand, CommandError, CommandParser
from django.db import transaction

from routing.config.apply import Applied, apply_config
from routing.config.input_files import InputError
from routing.config.schema import read_config


class Command(BaseCommand):
    help = "Create or update models and tasks from a TOML file, all or nothing."
    requires_system_checks = []

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("file", metavar="FILE.toml")
        parser.add_argument("--dry-run", action="store_true", help="Show what would change, and change nothing.")

    def handle(self, *args: Any, file: str, dry_run: bool, **options: Any) -> None:
        try:
            config = read_config(file)
            with transaction.atomic():
                applied = apply_config(config, author=_shell_user())
                transaction.set_rollback(dry_run)
        except InputError as error:
            raise CommandError(f"Nothing was changed.\n{error}") from error
        for entry in applied:
            self.stdout.write(_describe(entry))
        if not applied:
            self.stdout.write(f"{file} names no model or task.")
        if dry_run:
            self.stdout.write("A dry run: nothing was changed.")


def _shell_user() -> str:
    try:
        return getpass.getuser()
    except OSError:  # A container's user often has no name.
        return "a shell user"


def _describe(entry: Applied) -> str:
    changes = [f"  {key}: {_show(before)} -> {_show(after)}" for key, (before, after) in entry.changes.items()]
    kept = [f"  {key} stays {_show(value)}, as the file leaves it out" for key, value in entry.kept.items()]
    return "\n".join([f"{entry.action} {entry.place}", *changes, *kept])


def _show(value: Any) -> str:
    return json.dumps("" if value is None else value, ensure_ascii=False)
