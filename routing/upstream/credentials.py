"""Which environment variables may be sent to a model's endpoint as its key.

Two rules. A variable must be named like a provider's key, whoever asks. And in the admin, whose users need not have a
shell, a variable goes only to a base URL that someone with a shell has paired it with.
"""

import os
import re

from routing.models import LanguageModel

PAIRS_VARIABLE = "SLAR_UPSTREAM_KEYS"
# Setting one of these on the server is consent to call its own provider with it.
PROVIDERS = {
    "ANTHROPIC_API_KEY": "https://api.anthropic.com/v1",
    "DEEPSEEK_API_KEY": "https://api.deepseek.com/v1",
    "FIREWORKS_API_KEY": "https://api.fireworks.ai/inference/v1",
    "GEMINI_API_KEY": "https://generativelanguage.googleapis.com/v1beta/openai",
    "GROQ_API_KEY": "https://api.groq.com/openai/v1",
    "MISTRAL_API_KEY": "https://api.mistral.ai/v1",
    "OPENAI_API_KEY": "https://api.openai.com/v1",
    "OPENROUTER_API_KEY": "https://openrouter.ai/api/v1",
    "TOGETHER_API_KEY": "https://api.together.xyz/v1",
    "XAI_API_KEY": "https://api.x.ai/v1",
}
_NAME = re.compile(r"[A-Z_][A-Z0-9_]*")
_PROVIDER_KEY = re.compile(r"(^|_)(API)?(KEY|TOKEN|SECRET)\d*(_|$)")
_SERVICE_SECRET = re.compile(r"SECRET_(ACCESS_)?KEY|PRIVATE_KEY|^(DATABASE|POSTGRES|REDIS|CELERY|DJANGO)_")


def upstream_key(variable: str) -> str | None:
    """The key held by `variable`; None if it is unset, or may not leave this machine."""
    if name_problem(variable):
        return None
    return os.environ.get(variable, "").strip() or None


def name_problem(variable: str) -> str | None:
    # The value is never quoted back: it may be the key itself, pasted by mistake.
    if not _NAME.fullmatch(variable):
        return "give the name of an environment variable in capitals, such as OPENAI_API_KEY, and never the key itself"
    if _SERVICE_SECRET.search(variable):
        return "this name is kept for the secrets of the service and its machine, which never go to an endpoint"
    if not _PROVIDER_KEY.search(variable):
        return "only a provider's key may go to an endpoint: the variable's name needs KEY, TOKEN or SECRET as a word"
    return None


def pairing_problem(variable: str, base_url: str) -> str | None:
    """Why an admin user may not send `variable` to `base_url`."""
    # Whole URLs are compared, since a shared host can give each of its customers a path.
    paired = paired_urls(variable)
    if not base_url or base_url.rstrip("/") in paired:
        return None
    so_far = f"may only be sent to {', '.join(sorted(paired))}" if paired else "is not paired with any endpoint"
    return (
        f"this variable {so_far}. To pair it with this base URL, someone with a shell on the server applies a file "
        f"that names both, or lists VARIABLE=URL in {PAIRS_VARIABLE}"
    )


def paired_urls(variable: str) -> set[str]:
    listed = (pair.partition("=") for pair in os.environ.get(PAIRS_VARIABLE, "").replace(",", " ").split())
    urls = [
        PROVIDERS.get(variable, ""),
        *(url for name, _, url in listed if name == variable),
        # A stored pair came from a file or passed this very check.
        *(
            each.base_url
            for model in LanguageModel.objects.all()
            for each in model.addresses
            if variable in each.variables
        ),
    ]
    return {url.rstrip("/") for url in urls if url}
