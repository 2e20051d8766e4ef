from argparse import ArgumentParser
from typing import Any

from django.conf import settings
from django.contrib.auth.models import User
from django.core.management import BaseCommand
from django.db import connection

from slarconsole.server.serving import add_address_arguments, address_of, listen, serve


class Command(BaseCommand):
    help = "Migrate, then run the web server, a Celery worker and beat until stopped."

    def add_arguments(self, parser: ArgumentParser) -> None:
        add_address_arguments(parser)

    def handle(self, *args: Any, host: str, port: int, workers: int, **options: Any) -> None:
        listener = listen(host, port)
        store = "Postgres" if connection.vendor == "postgresql" else connection.settings_dict["NAME"]
        self.stdout.write(f"SLAR Console: {settings.PUBLIC_URL or address_of(listener)}/  (data in {store})")
        if not User.objects.exists():
            self.stdout.write("Nobody can log in yet. Create the first operator in another terminal, with the same")
            self.stdout.write(
                "environment:\n\n    slarconsole createsuperuser    # in a checkout: ./run createsuperuser\n\n"
            )
        self.stdout.flush()
        connection.close()
        serve(listener, workers)
