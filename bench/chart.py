"""Draws figures that share a measure as one bar chart."""

import statistics
from collections.abc import Sequence
from xml.sax.saxutils import escape

from figures import Figure

WIDTH, LEFT, LONGEST, ROW = 620, 80, 450, 28


def bars(title: str, figures: Sequence[Figure]) -> str:
    """SVG. kitbox's bar is that of the first figure."""
    medians = {"kitbox": statistics.median(figures[0].ours)} | {
        figure.peer: statistics.median(figure.theirs) for figure in figures}
    height = ROW * (len(medians) + 1) + 20
    parts = [f'<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{height}" font-family="sans-serif" '
             'font-size="14">', '<rect width="100%" height="100%" fill="white"/>',
             f'<text x="{LEFT}" y="22" font-weight="bold">{escape(title)}</text>']
    for row, (name, value) in enumerate(sorted(medians.items(), key=lambda item: item[1]), 1):
        top, length = ROW * row + 10, round(LONGEST * value / max(medians.values()))
        colour = "#1f6feb" if name == "kitbox" else "#9aa4af"
        parts += [f'<text x="{LEFT - 8}" y="{top + 15}" text-anchor="end">{escape(name)}</text>',
                  f'<rect x="{LEFT}" y="{top}" width="{length}" height="20" fill="{colour}"/>',
                  f'<text x="{LEFT + length + 6}" y="{top + 15}">{value:.0f} {figures[0].unit}</text>']
    return "\n".join([*parts, "</svg>\n"])
