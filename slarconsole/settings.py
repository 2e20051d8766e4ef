import re
from datetime import timedelta
from pathlib import Path
from secrets import token_urlsafe
from typing import Any
from urllib.parse import urlsplit

import django_stubs_ext
import environ
from django.core.exceptions import ImproperlyConfigured
from django.utils.csp import CSP

from slarconsole import admin_theme
from slarconsole.storage.data_folder import data_folder, generated_secret, private_file

django_stubs_ext.monkeypatch()
env = environ.Env()


def whole_number(variable: str, default: int, *, least: int) -> int:
    text = env.str(variable, "").strip() or str(default)
    if not (text.isdecimal() and least <= int(text) <= 100_000):
        raise ImproperlyConfigured(f"{variable} must be a whole number from {least} to 100000, not {text!r}.")
    return int(text)


PACKAGE = Path(__file__).resolve().parent
# A wheel carries the pages inside the package; a checkout keeps them at its top level.
ASSETS = PACKAGE if (PACKAGE / "templates").is_dir() else PACKAGE.parent
DATA_DIR = data_folder()
DATABASE_URL = env.str("DATABASE_URL", "")
REDIS_URL = env.str("REDIS_URL", "")
PUBLIC_URL = env.str("SLAR_PUBLIC_URL", "").rstrip("/")
if PUBLIC_URL and not re.fullmatch(r"https?://[^/\s]+", PUBLIC_URL):
    raise ImproperlyConfigured(f"SLAR_PUBLIC_URL must look like https://slar.example.com, not {PUBLIC_URL!r}.")
if DATABASE_URL and not DATABASE_URL.startswith(("postgres://", "postgresql://", "sqlite://")):
    raise ImproperlyConfigured("DATABASE_URL must look like postgres://user:password@host/name.")
if REDIS_URL and not REDIS_URL.startswith(("redis://", "rediss://")):
    raise ImproperlyConfigured("REDIS_URL must look like redis://host:6379/0.")
LINK_URL = PUBLIC_URL or env.str("SLAR_SERVED_AT", "")  # For links in messages. `serve` sets the latter.
ALERT_URLS = env.str("SLAR_ALERT_URLS", "")
SPOOL_MAX_BYTES = whole_number("SLAR_SPOOL_MB", 1024, least=0) * 2**20
DECISION_DAYS = whole_number("SLAR_DECISION_DAYS", 400, least=1)  # By default, longer than the longest SLA window.
SIMULATED = env.bool("SLAR_SIMULATED", False)

DEBUG = False
EMBEDDED_STORE = DATA_DIR / "slarconsole.sqlite3"
if env.bool("SLAR_ONLY_READS", False):  # Set by `backup`, which signs nothing and must create nothing.
    SECRET_KEY = token_urlsafe()
else:
    DATA_DIR.mkdir(mode=0o700, parents=True, exist_ok=True)
    SECRET_KEY = env.str("SLAR_SECRET_KEY", "") or generated_secret(DATA_DIR)
    if not DATABASE_URL:
        private_file(EMBEDDED_STORE)
# No link is built from the Host header, so any name is safe until the public one is known.
ALLOWED_HOSTS = [urlsplit(PUBLIC_URL).hostname, "localhost", "127.0.0.1", "[::1]"] if PUBLIC_URL else ["*"]
CSRF_TRUSTED_ORIGINS = [PUBLIC_URL] if PUBLIC_URL else []
if PUBLIC_URL.startswith("https://"):  # Behind a proxy that ends TLS.
    SECURE_PROXY_SSL_HEADER = ("HTTP_X_FORWARDED_PROTO", "https")
    SECURE_SSL_REDIRECT = SESSION_COOKIE_SECURE = CSRF_COOKIE_SECURE = True
    SECURE_SSL_HOST = urlsplit(PUBLIC_URL).netloc
    SECURE_HSTS_SECONDS = 365 * 86_400
    SECURE_HSTS_INCLUDE_SUBDOMAINS = SECURE_HSTS_PRELOAD = True

INSTALLED_APPS = [
    "slarconsole",
    "feedback",
    "routing",
    "unfold",
    "unfold.contrib.simple_history",
    "django.contrib.admin",
    "django.contrib.auth",
    "django.contrib.contenttypes",
    "django.contrib.messages",
    "django.contrib.sessions",
    "django.contrib.staticfiles",
    "axes",
    "django_htmx",
    "ninja",
    "simple_history",
]
MIDDLEWARE = [
    "django.middleware.security.SecurityMiddleware",
    "whitenoise.middleware.WhiteNoiseMiddleware",
    "slarconsole.access.security.ContentSecurityPolicy",
    "django.contrib.sessions.middleware.SessionMiddleware",
    "django.middleware.common.CommonMiddleware",
    "django.middleware.csrf.CsrfViewMiddleware",
    "django.contrib.auth.middleware.AuthenticationMiddleware",
    "django.contrib.messages.middleware.MessageMiddleware",
    "django.middleware.clickjacking.XFrameOptionsMiddleware",
    "django_htmx.middleware.HtmxMiddleware",
    "simple_history.middleware.HistoryRequestMiddleware",
    "axes.middleware.AxesMiddleware",
]
SECURE_CSP = {
    **{name: [CSP.SELF] for name in ("default-src", "script-src", "form-action")},
    **{name: [CSP.NONE] for name in ("object-src", "base-uri", "frame-ancestors")},
    "style-src": [CSP.SELF, CSP.UNSAFE_INLINE],  # Plotly and the admin's theme set styles from script.
    "img-src": [CSP.SELF, "data:", "blob:"],
}
ROOT_URLCONF = "slarconsole.urls"
TEMPLATES = [
    {
        "BACKEND": "django.template.backends.django.DjangoTemplates",
        "DIRS": [ASSETS / "templates"],
        "APP_DIRS": True,
        "OPTIONS": {
            "context_processors": [
                "django.template.context_processors.request",
                "django.contrib.auth.context_processors.auth",
                "django.contrib.messages.context_processors.messages",
            ]
        },
    }
]
STATIC_URL = "/static/"
STATICFILES_DIRS: list[Any] = [ASSETS / "static"]
WHITENOISE_USE_FINDERS = True
UNFOLD = admin_theme.UNFOLD

DATABASES: dict[str, dict[str, Any]] = {
    "default": env.db_url_config(DATABASE_URL)
    if DATABASE_URL
    else {"ENGINE": "django.db.backends.sqlite3", "NAME": EMBEDDED_STORE}
}
# A checkpoint every 16 MB, and not every 4, writes a page that many commits have changed less often.
_SQLITE_SETUP = "PRAGMA journal_mode=WAL; PRAGMA wal_autocheckpoint=4000; PRAGMA secure_delete=ON"
DATABASES["default"]["OPTIONS"] = (
    # A transaction that upgrades to a write lock fails at once instead of waiting, so take the lock first.
    {"transaction_mode": "IMMEDIATE", "timeout": 20, "init_command": _SQLITE_SETUP}
    if DATABASES["default"]["ENGINE"].endswith("sqlite3")
    # Without the last three, a connection to a server that has vanished hangs for a quarter of an hour.
    else {"connect_timeout": 3, "keepalives_idle": 10, "keepalives_interval": 5, "tcp_user_timeout": 30_000}
) | DATABASES["default"].get("OPTIONS", {})
# Forms read their choices through one, and behind PgBouncer its next fetch can reach another connection.
DATABASES["default"]["DISABLE_SERVER_SIDE_CURSORS"] = True
DEFAULT_AUTO_FIELD = "django.db.models.BigAutoField"

TIME_ZONE = "UTC"
USE_I18N = False

CSRF_FAILURE_VIEW = "slarconsole.console.errors.csrf_failure"
LOGIN_URL = "login"
LOGIN_REDIRECT_URL = "/"
LOGOUT_REDIRECT_URL = "login"
AUTHENTICATION_BACKENDS = ["axes.backends.AxesStandaloneBackend", "django.contrib.auth.backends.ModelBackend"]
# By name and address together: a stranger cannot lock an operator out, nor one operator all behind the same proxy.
AXES_LOCKOUT_PARAMETERS = [["username", "ip_address"]]
AXES_FAILURE_LIMIT = 5
AXES_COOLOFF_TIME = timedelta(minutes=10)
AXES_COOLOFF_MESSAGE = "Too many failed logins. Try again in ten minutes."
AXES_RESET_ON_SUCCESS = AXES_DISABLE_ACCESS_LOG = True
AXES_LOCKOUT_CALLABLE = "slarconsole.console.errors.locked_out"
AXES_ENABLE_ADMIN = False
AUTH_PASSWORD_VALIDATORS = [
    {"NAME": f"django.contrib.auth.password_validation.{name}Validator"}
    for name in ("MinimumLength", "CommonPassword", "NumericPassword")
]

LOGGING = {
    "version": 1,
    "disable_existing_loggers": False,
    "formatters": {"plain": {"format": "{asctime} {levelname} {name}: {message}", "style": "{"}},
    "filters": {"repeats": {"()": "slarconsole.server.repeated_logs.OncePerMinute"}},
    "handlers": {"stderr": {"class": "logging.StreamHandler", "formatter": "plain", "filters": ["repeats"]}},
    "root": {"handlers": ["stderr"], "level": env.str("SLAR_LOG_LEVEL", "WARNING").upper()},
    "loggers": {"django": {"handlers": [], "level": "ERROR"}, "axes": {"level": "ERROR"}},
}
