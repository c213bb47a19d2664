"""Draws docs/performance.svg from the tables of docs/performance.md.

A table counts if it has a column `Aim`, with cells such as `2` for at least or `≤ 0.5`. The ratio
is in the column before it, and the name in the first. A cell of several counts as its worst.
"""

import re
from html import escape
from math import log2
from pathlib import Path

PAGE = Path(__file__).parents[1] / "docs/performance.md"
WIDTH, ROW, AIM, DOUBLING = 900, 18, 650, 62
MET, MISSED = "#2166ac", "#c2410c"


def figures(page):
    """Each with its section, its name, its text, and the times that it is better than its aim."""
    section, column = "", None
    for line in page.splitlines():
        section = line[3:] if line.startswith("## ") else section
        cells = [re.sub(r"[`*]", "", cell).strip() for cell in line.split("|")[1:-1]]
        if not cells or "Aim" in cells:
            column = cells.index("Aim") if cells else None
        elif column and (aim := re.fullmatch(r"(≤ )?([\d.]+)", cells[column])):
            ratios = [float(each) for each in re.findall(r"\d[\d.]*", cells[column - 1])]
            wanted, ratio = float(aim[2]), (max if aim[1] else min)(ratios)
            margin = wanted / ratio if aim[1] else ratio / wanted
            yield section, cells[0], f"{ratio:g} (aim {aim[0]})", margin


def draw(rows):
    parts, y, current = [], 44, None
    for section, name, text, margin in rows:
        if section != current:
            current, y = section, y + ROW + 6
            parts.append(f'<text x="8" y="{y}" font-weight="bold">{escape(section)}</text>')
        y += ROW
        length = max(-2, min(3.6, log2(margin))) * DOUBLING
        left, colour = AIM + min(length, 0), MET if margin >= 1 else MISSED
        parts += [
            f'<text x="20" y="{y}">{escape(name)}</text>',
            f'<text x="{AIM - 2 * DOUBLING - 8}" y="{y}" text-anchor="end">{text}</text>',
            f'<rect x="{left:.0f}" y="{y - 10}" width="{max(abs(length), 2):.0f}" height="12"'
            f' fill="{colour}"/>',
        ]
    axis = []
    for power, label in enumerate(("1/4", "1/2", "aim", "2x", "4x", "8x"), -2):
        x, shade = AIM + power * DOUBLING, "#ddd" if power else "#222"
        axis += [
            f'<text x="{x}" y="46" text-anchor="middle">{label}</text>',
            f'<line x1="{x}" x2="{x}" y1="52" y2="{y + 6}" stroke="{shade}"/>',
        ]
    return "\n".join(
        [
            f'<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{y + 14}"'
            ' font-family="sans-serif" font-size="12" fill="#222">',
            f'<rect width="{WIDTH}" height="{y + 14}" fill="#fff"/>',
            '<text x="8" y="20" font-size="14">Each ratio to its peer, against its aim.'
            " A bar to the right of the line beats the aim.</text>",
            *axis,
            *parts,
            "</svg>\n",
        ]
    )


if __name__ == "__main__":
    PAGE.with_suffix(".svg").write_text(draw(figures(PAGE.read_text("utf-8"))), "utf-8")
