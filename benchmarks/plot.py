"""Draws the ratios in the networks' table of docs/performance.md, as docs/performance.svg.

Usage: python benchmarks/plot.py
"""

import re
from html import escape
from pathlib import Path

DOCS = Path(__file__).resolve().parent.parent / "docs"
SERIES = {"one thread": "#1f6fb5", "two threads": "#e08a1e"}
LEFT, TOP, UNIT, ROW, BAR = 140, 56, 220, 36, 14
"""In pixels. A `UNIT` is the speed of the fastest peer."""


def ratios() -> dict[str, list[float]]:
    """Each model's ratio in each table under "Networks"."""
    section = (DOCS / "performance.md").read_text("utf-8").split("\n## Networks\n")[1].split("\n#")[0]
    found: dict[str, list[float]] = {}
    for model, ratio in re.findall(r"^\| ([^|]+) \|(?: [-\d.]+ \|){5} ([\d.]+)x", section, re.MULTILINE):
        found.setdefault(model, []).append(float(ratio))
    return found


def text(x: float, y: float, words: str, anchor: str = "start") -> str:
    return f'<text x="{x:.0f}" y="{y}" text-anchor="{anchor}">{escape(words)}</text>'


def bar(x: float, y: float, width: float, colour: str) -> str:
    return f'<rect x="{x}" y="{y}" width="{width:.0f}" height="{BAR}" fill="{colour}"/>'


def main() -> None:
    models = ratios()
    width, bottom = round(LEFT + UNIT * max(map(max, models.values())) + 60), TOP + ROW * len(models)
    shapes = [text(LEFT, 20, "lanewise's speed over the fastest peer's, in fp32")]
    for place, (name, colour) in enumerate(SERIES.items()):
        shapes += [bar(LEFT + 120 * place, 30, BAR, colour), text(LEFT + 120 * place + 20, 42, name)]
    for row, (model, values) in enumerate(models.items()):
        shapes.append(text(LEFT - 8, TOP + ROW * row + BAR + 4, model, "end"))
        for place, (value, colour) in enumerate(zip(values, SERIES.values(), strict=True)):
            y = TOP + ROW * row + BAR * place
            shapes += [bar(LEFT, y, UNIT * value, colour), text(LEFT + UNIT * value + 4, y + 12, f"{value:.2f}x")]
    shapes.append(f'<path d="M{LEFT + UNIT} {TOP - 4}V{bottom}" stroke="black" stroke-dasharray="4"/>')
    shapes.append(text(LEFT + UNIT, bottom + 16, "the fastest peer", "middle"))
    size = f'width="{width}" height="{bottom + 26}"'
    start = f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif" font-size="13">'
    lines = [start, f'<rect {size} fill="white"/>', *shapes, "</svg>", ""]
    (DOCS / "performance.svg").write_text("\n".join(lines), "utf-8")


if __name__ == "__main__":
    main()
