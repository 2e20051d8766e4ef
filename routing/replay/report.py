"""A replay as one HTML page that needs no network."""

from jinja2 import Environment, PackageLoader

from routing.replay.charts import charts
from routing.replay.summary import COLUMNS, ReplaySummary

PLOT_CONFIG = {"displayModeBar": False, "responsive": True}


def report_html(summary: ReplaySummary) -> str:
    figures = {
        question: figure.to_html(full_html=False, include_plotlyjs=at == 0, config=PLOT_CONFIG, div_id=f"chart-{at}")
        for at, (question, figure) in enumerate(charts(summary).items())
    }
    templates = Environment(loader=PackageLoader("routing.replay", ""), autoescape=True)
    return templates.get_template("report.html").render(summary=summary, columns=COLUMNS, figures=figures)
