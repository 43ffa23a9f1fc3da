"""Plots of answers, for the routes, the command and the page. Each reads an answer's document."""

from typing import IO, Any

import matplotlib.style
from matplotlib.figure import Figure

from app.plots.coverage import draw_coverage
from app.plots.fields import draw_information, draw_prior, draw_residual
from app.plots.limits import draw_limits
from app.plots.style import STYLE


def write_plot(answer: dict[str, Any], form: str, file: IO[bytes]) -> None:
    # A user's own matplotlibrc could hand their labels to LaTeX.
    with matplotlib.style.context(["default", STYLE]):
        figure = Figure(layout="constrained")
        if "coverage" in answer:
            draw_coverage(figure, answer)
        elif "quantiles" in answer:
            draw_limits(figure, answer)
        elif "log_prior" in answer:
            draw_prior(figure, answer)
        elif "residual" in answer:
            draw_residual(figure, answer)
        else:
            draw_information(figure, answer)
        figure.savefig(file, format=form, metadata={"Date": None} if form == "svg" else None)
