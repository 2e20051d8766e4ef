"""`python -m tests.support.visit_demo LOG` logs in to the demo that writes LOG, and loads its pages and their files."""

import re
import sys
from pathlib import Path

import httpx

from tests.support.waiting import eventually

LABELS = ("Console", "Username", "Password")
PAGES = (
    "/",
    "/tasks/support/",
    "/tasks/support/charts/",
    "/tasks/invoices/",
    "/alerts/",
    "/admin/routing/task/",
    "/api/v1/docs",
)


def visit(log):
    def printed(label):
        assert "Traceback" not in log.read_text(), log.read_text()
        return (found := re.search(rf"{label} +(\S+)\n", log.read_text())) and found[1]

    url, name, password = (eventually(lambda label=label: printed(label), timeout_s=300) for label in LABELS)
    with httpx.Client(base_url=url, timeout=120, follow_redirects=True) as browser:
        browser.get("/login/")
        form = {"username": name, "password": password, "csrfmiddlewaretoken": browser.cookies["csrftoken"]}
        assert "simulated" in browser.post("/login/", data=form).text.lower()
        pages = "".join(browser.get(page).raise_for_status().text for page in PAGES)
        assert float(re.search(r"Drafts replaced</dt><dd[^>]*>([\d.]+)%", pages)[1]) > 0
        files = set(re.findall(r'<(?:script|link)[^>]* (?:src|href)="(/[^"]+)"', pages))
        assert all(any(kind in file for file in files) for kind in ("plotly", "htmx", ".css"))
        for file in files:
            browser.get(file).raise_for_status()
    print(f"The installed demo served {len(PAGES)} pages and {len(files)} files.")


if __name__ == "__main__":
    visit(Path(sys.argv[1]))
