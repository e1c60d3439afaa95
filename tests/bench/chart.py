"""Draws the benchmark's kernel figures as an SVG chart on standard output.

usage: chart.py FIGURES.tsv...

Each bar is matmuld's speed over the vendor library's, in a panel for each device and mode. Modes with only a few rows
share a panel.
"""

import csv
import math
import sys
from collections import defaultdict
from html import escape

VENDORS = {"OpenBLAS", "cuBLAS"}
PANEL_WIDTH, LABEL_WIDTH, PLOT_WIDTH, ROW_HEIGHT, HEADING_HEIGHT, AXIS_HEIGHT = 490, 150, 210, 19, 52, 34
COLUMNS, LEAST_OWN_PANEL_ROWS, MARGIN = 2, 5, 12
INK, FAINT, GRID, AHEAD, BEHIND = "#1f2328", "#59636e", "#dfe3e8", "#1f6feb", "#9bb8e0"


def read_panels(paths):
    """Returns (title, subtitle, bars) for each panel, where a bar is (label, ratio, matmuld's rate)."""
    groups = defaultdict(list)
    for path in paths:
        with open(path, encoding="utf-8", newline="") as file:
            for figure in csv.DictReader(file, delimiter="\t", quoting=csv.QUOTE_NONE):
                if figure["section"] == "kernels" and figure["contender"] in VENDORS:
                    ratio = float(figure["ratio"])
                    key = figure["device"], figure["contender"], figure["mode"]
                    if math.isfinite(ratio):
                        rate = ratio * float(figure["value"])
                        digits = f"{rate:.0f}" if rate >= 100 else f"{rate:#.3g}"
                        groups[key].append((figure["row"], ratio, f"{digits} {figure['unit']}"))
    panels = defaultdict(list)
    for (device, vendor, mode), bars in groups.items():
        if len(bars) >= LEAST_OWN_PANEL_ROWS:
            panels[f"{mode}: speed over {vendor}", device] = bars
        else:
            shared = panels[f"Other types: speed over {vendor}", device]
            shared += [(f"{mode} {row}", ratio, rate) for row, ratio, rate in bars]
    return [(title, device, bars) for (title, device), bars in panels.items()]


def text(x, y, content, color=INK, extra=""):
    return f'<text x="{x:.1f}" y="{y:.1f}" fill="{color}" {extra}>{escape(content)}</text>'


def draw_panel(title, subtitle, bars, limit):
    """A ratio beyond the limit gets a bar cut short with a point."""
    scale = PLOT_WIDTH / limit
    bottom = HEADING_HEIGHT + ROW_HEIGHT * len(bars)
    yield text(0, 18, title, extra='font-size="14" font-weight="bold"')
    yield text(0, 36, subtitle, FAINT)
    for tick in range(round(2 * limit) + 1):
        x = LABEL_WIDTH + tick / 2 * scale
        yield f'<path d="M{x:.1f} {HEADING_HEIGHT - 3}V{bottom}" stroke="{GRID}"/>'
        yield text(x, bottom + 14, f"{tick / 2:g}", FAINT, 'text-anchor="middle"')
    for row, (label, ratio, rate) in enumerate(bars):
        y = HEADING_HEIGHT + ROW_HEIGHT * row
        point = "l7 6.5l-7 6.5" if ratio > limit else "v13"
        color = AHEAD if ratio >= 1 else BEHIND
        yield text(LABEL_WIDTH - 8, y + 12, label, extra='text-anchor="end"')
        yield f'<path d="M{LABEL_WIDTH} {y + 1}h{min(ratio, limit) * scale:.1f}{point}H{LABEL_WIDTH}z" fill="{color}"/>'
        yield text(LABEL_WIDTH + PLOT_WIDTH + 46, y + 12, f"{ratio:.2f}", extra='text-anchor="end" font-weight="bold"')
        yield text(LABEL_WIDTH + PLOT_WIDTH + 52, y + 12, rate, FAINT, 'font-size="10"')
    yield f'<path d="M{LABEL_WIDTH + scale:.1f} {HEADING_HEIGHT - 3}V{bottom}" stroke="{INK}"/>'


def draw(panels):
    greatest = max((ratio for _, _, bars in panels for _, ratio, _ in bars), default=1)
    limit = min(3, max(1.5, math.ceil(2 * greatest) / 2))
    shapes, top = [], MARGIN
    for first in range(0, len(panels), COLUMNS):
        neighbours = panels[first : first + COLUMNS]
        for column, panel in enumerate(neighbours):
            left = MARGIN + column * (PANEL_WIDTH + MARGIN)
            shapes += [f'<g transform="translate({left} {top})">', *draw_panel(*panel, limit), "</g>"]
        top += HEADING_HEIGHT + AXIS_HEIGHT + ROW_HEIGHT * max(len(bars) for _, _, bars in neighbours)
    width = MARGIN + (PANEL_WIDTH + MARGIN) * min(COLUMNS, len(panels))
    return "\n".join(
        [
            f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{top}" viewBox="0 0 {width} {top}"'
            ' font-family="Helvetica, Arial, sans-serif" font-size="12">',
            "<title>Kernel speed of matmuld over the vendor's library</title>",
            f'<rect width="{width}" height="{top}" fill="#fff"/>',
            *shapes,
            "</svg>",
        ]
    )


if __name__ == "__main__":
    if len(sys.argv) < 2:
        sys.exit(__doc__)
    print(draw(read_panels(sys.argv[1:])))
