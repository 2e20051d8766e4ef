from argparse import ArgumentParser
from pathlib import Path
from typing import Any

from django.core.management import BaseCommand

from slarconsole.storage.backups import restore


class Command(BaseCommand):
    help = "Fill an empty store, embedded or Postgres, from a backup."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("file", type=Path)

    def handle(self, *args: Any, file: Path, **options: Any) -> None:
        self.stdout.write(f"Restored {restore(file):,} rows from {file}.")
