"""An evaluation as tables and plots, for a terminal or as one self-contained HTML page."""

from boundfor.models.report.page import html_report
from boundfor.models.report.plotting import add_legend, new_axes
from boundfor.models.report.sections import Cell, Findings, Folded, Opening, Plots, Section, Table, Verdict
from boundfor.models.report.terminal import print_report, report_counts, tell
from boundfor.models.report.wording import RANGES, comparison, sources_of

__all__ = [
    "RANGES",
    "Cell",
    "Findings",
    "Folded",
    "Opening",
    "Plots",
    "Section",
    "Table",
    "Verdict",
    "add_legend",
    "comparison",
    "html_report",
    "new_axes",
    "print_report",
    "report_counts",
    "sources_of",
    "tell",
]
