import os

from django.core.asgi import get_asgi_application

os.environ.setdefault("DJANGO_SETTINGS_MODULE", "slarconsole.settings")
pages = get_asgi_application()

from slarconsole.dispatch import Dispatcher  # noqa: E402  # It needs the apps that the line above loads.

application = Dispatcher(pages)
