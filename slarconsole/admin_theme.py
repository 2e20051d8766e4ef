"""django-unfold's settings: the admin's name, colour and sidebar."""

from typing import Any

from django.conf import settings
from django.templatetags.static import static
from django.urls import reverse_lazy

# Lightness and chroma of each shade of the one accent hue.
SHADES = {
    "50": "97% .014",
    "100": "93% .032",
    "200": "88% .06",
    "300": "81% .1",
    "400": "72% .15",
    "500": "64% .19",
    "600": "52% .21",
    "700": "46% .2",
    "800": "40% .17",
    "900": "35% .13",
    "950": "27% .09",
}
HUE = 262


def _page(title: str, icon: str, app: str, model: str) -> dict[str, Any]:
    return {
        "title": title,
        "icon": icon,
        "link": reverse_lazy(f"admin:{app}_{model}_changelist"),
        "permission": lambda request: any(request.user.has_perm(f"{app}.{may}_{model}") for may in ("view", "change")),
    }


UNFOLD: dict[str, Any] = {
    "SITE_TITLE": "SLAR Console",
    "SITE_HEADER": "SLAR Console",
    "SITE_SUBHEADER": "Settings",
    "ENVIRONMENT": lambda request: ["Simulated data", "info"] if settings.SIMULATED else None,
    "SITE_SYMBOL": "alt_route",
    "COLORS": {"primary": {shade: f"oklch({tone} {HUE})" for shade, tone in SHADES.items()}},
    "STYLES": [lambda request: static("admin/routing/admin.css")],
    "SIDEBAR": {
        "navigation": [
            {"items": [{"title": "Back to the console", "icon": "arrow_back", "link": "/", "active": False}]},
            {
                "title": "Routing",
                "items": [
                    _page("Tasks", "flag", "routing", "task"),
                    _page("Models", "neurology", "routing", "languagemodel"),
                    _page("Exclusions", "block", "feedback", "exclusion"),
                ],
            },
            {
                "title": "Alerting",
                "items": [
                    _page("Channels", "campaign", "feedback", "channel"),
                    _page("Deliveries", "outgoing_mail", "feedback", "delivery"),
                    _page("Alerts", "notifications", "feedback", "alert"),
                ],
            },
            {
                "title": "Access",
                "items": [
                    _page("API keys", "key", "routing", "apikey"),
                    _page("Users", "person", "auth", "user"),
                    _page("Groups", "group", "auth", "group"),
                ],
            },
        ]
    },
}
