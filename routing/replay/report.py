"""A replay as one HTML page that needs no network."""

from html import escape
from importlib.resources import files
from string import Template

from routing.replay.charts import charts
from routing.replay.summary import COLUMNS, ReplaySummary, Row

PLOT_CONFIG = {"displayModeBar": False, "responsive": True}


def report_html(summary: ReplaySummary) -> str:
    figures = [
        f"<section><h2>{escape(question)}</h2>"
        + figure.to_html(full_html=False, include_plotlyjs=number == 0, config=PLOT_CONFIG, div_id=f"chart-{number}")
        + "</section>"
        for number, (question, figure) in enumerate(charts(summary).items())
    ]
    page = Template(files("routing.replay").joinpath("report.html").read_text(encoding="utf-8"))
    return page.substitute(
        title=escape(summary.title),
        conditions=escape(summary.conditions),
        columns="".join(f'<th scope="col">{escape(name or "Routing")}</th>' for name in COLUMNS),
        rows="".join(f"<tbody>{''.join(map(_row, section))}</tbody>" for section in summary.sections()),
        findings="".join(f"<p>{escape(finding)}</p>" for finding in summary.findings()),
        charts="".join(figures),
    )


def _row(row: Row) -> str:
    name, *figures = map(escape, row)
    return f'<tr><th scope="row">{name}</th>{"".join(f"<td>{figure}</td>" for figure in figures)}</tr>'
