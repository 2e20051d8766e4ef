import os
import warnings

from django.core.asgi import get_asgi_application

# WhiteNoise hands Django each static file to read in one go, which suits files as small as these.
warnings.filterwarnings("ignore", "StreamingHttpResponse must consume synchronous iterators")
os.environ.setdefault("DJANGO_SETTINGS_MODULE", "slarconsole.settings")
pages = get_asgi_application()

from slarconsole.server.dispatch import Dispatcher  # noqa: E402  # It needs the apps that the line above loads.

application = Dispatcher(pages)
