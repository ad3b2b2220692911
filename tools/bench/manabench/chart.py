# SPDX-License-Identifier: GPL-2.0
"""A bar chart as SVG, drawn by pygal."""

import importlib
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from types import ModuleType

from manalab import archive, host
from manalab.errors import Unavailable


def library() -> ModuleType:
    """Debian's pygal. Only this chart needs it, so it is in the cache and not in the lab root."""
    def fill(top: Path) -> None:
        for suite in archive.suites(["trixie"]):
            suite.unpack(["python3-pygal", "python3-importlib-metadata", "python3-zipp"], top)
        if not (top / "usr").exists():
            raise Unavailable("Debian's archive has no python3-pygal")

    sys.path.append(str(host.cached("pygal", fill) / "usr/lib/python3/dist-packages"))
    return importlib.import_module("pygal")


def draw(title: str, labels: Sequence[str], series: Mapping[str, Sequence[float]]) -> str:
    pygal = library()
    style = pygal.style.Style(
        background="white", plot_background="white", colors=("#5b9bd5", "#f2b366", "#c4c4c4"),
        value_colors=("black",) * 3, opacity=1, font_family="sans-serif", title_font_size=15,
        label_font_size=12, major_label_font_size=12, value_font_size=11, legend_font_size=13)
    chart = pygal.Bar(title=title, x_labels=labels, style=style, width=820, height=380, js=[],
                      explicit_size=True, legend_at_bottom=True, legend_at_bottom_columns=3,
                      truncate_label=-1, truncate_legend=-1, print_values=True,
                      print_values_position="top", formatter="{:.2f}".format, min_scale=2,
                      max_scale=4, no_prefix=True, pretty_print=True)
    # Otherwise the file would differ each time.
    chart.uuid = "bench"
    for name, values in series.items():
        chart.add(name, [round(value, 2) for value in values])
    return str(chart.render(is_unicode=True))
