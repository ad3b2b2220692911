# SPDX-License-Identifier: GPL-2.0
"""A bar chart of each row against its baseline, as SVG."""

from xml.sax.saxutils import escape

_LEFT, _BAR, _WIDTH, _TOP, _PITCH = 150, 460, 730, 76, 26


def _text(x: float, y: float, text: str, anchor: str = "start") -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}" text-anchor="{anchor}">{escape(text)}</text>'


def _bar(y: int, share: float, colour: str) -> str:
    return f'<rect x="{_LEFT}" y="{y}" width="{share * _BAR:.0f}" height="18" fill="{colour}"/>'


def draw(rows: dict[str, dict[str, float]]) -> str:
    height = _TOP + _PITCH * len(rows) + 8
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{_WIDTH}" height="{height}" '
        'font-family="sans-serif" font-size="13">',
        '<rect width="100%" height="100%" fill="white"/>',
        _text(12, 22, "Instructions per operation (blue), as a share of the baseline (grey)"),
        _text(12, 42, "Baselines: the in-tree driver for ud_* and poll_*, and our locked path for "
                      "rc_send_td."),
        _text(12, 60, "The others are the vendor's unreleased kernel RC code."),
    ]
    for index, (name, row) in enumerate(rows.items()):
        y = _TOP + index * _PITCH
        parts += [_text(_LEFT - 8, y + 14, name, "end"), _bar(y, 1, "#d9d9d9"),
                  _bar(y, min(row["ours"] / row["baseline"], 1), "#1f66b0"),
                  _text(_LEFT + _BAR + 8, y + 14, f"{row['ours']:,.0f} of {row['baseline']:,.0f}")]
    return "\n".join([*parts, "</svg>", ""])
