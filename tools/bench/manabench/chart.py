# SPDX-License-Identifier: GPL-2.0
"""A bar chart as SVG, drawn by pygal."""

import importlib
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from types import ModuleType
from xml.etree import ElementTree

from manalab import archive, host
from manalab.errors import Unavailable

_SVG = "http://www.w3.org/2000/svg"
_STYLE = """
.title { text-anchor: middle; }
.axis.x text, text.value { text-anchor: middle; }
.axis.y text { text-anchor: end; }
.background { fill: white; }
.line { stroke: #ddd; }
.axis.x .line, .tooltip { display: none; }
rect.color-0, .color-0 rect { fill: #1f66b0; }
rect.color-1, .color-1 rect { fill: #e8a33d; }
rect.color-2, .color-2 rect { fill: #b0b0b0; }
"""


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
    style = pygal.style.Style(font_family="sans-serif", label_font_size=12, value_font_size=11,
                              major_label_font_size=12, legend_font_size=13)
    chart = pygal.Bar(
        title=title, x_labels=labels, style=style, css=[f"inline:{_STYLE}"], js=[], no_prefix=True,
        width=820, height=360, explicit_size=True, legend_at_bottom=True,
        legend_at_bottom_columns=3, truncate_label=-1, truncate_legend=-1, print_values=True,
        print_values_position="top", formatter="{:.2f}".format,
        y_labels=range(int(max(map(max, series.values()))) + 2))
    for name, values in series.items():
        chart.add(name, [round(value, 2) for value in values])

    # Parsing drops a comment with the date. A still image needs no script either.
    ElementTree.register_namespace("", _SVG)
    image = ElementTree.fromstring(chart.render())
    for parent in list(image.iter()):
        parent[:] = [child for child in parent
                     if child.tag not in (f"{{{_SVG}}}script", f"{{{_SVG}}}desc")]
    ElementTree.indent(image)
    return ElementTree.tostring(image, "unicode") + "\n"
