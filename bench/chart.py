"""The bar chart of Tenon's speed over PyTorch's."""

from html import escape

COLOURS = {"tf32": "#8ab4d8", "bf16": "#1f5f99"}
WIDTH, LEFT, TOP, BAR, GAP = 640, 120, 56, 15, 10


def text(x: float, y: float, words: str, anchor: str = "start") -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}" text-anchor="{anchor}">{escape(words)}</text>'


def draw(speedups: dict[str, dict[str, float]], device: str) -> str:
    """`speedups` gives each net's ratio for each precision."""
    scale = (WIDTH - LEFT - 90) / max(1, *(ratio for ratios in speedups.values() for ratio in ratios.values()))
    parts = [text(10, 22, f"Training speed, Tenon over torch.compile with CUDA graphs, on {device}")]
    y = TOP
    for net, ratios in speedups.items():
        parts.append(text(LEFT - 8, y + BAR * len(ratios) / 2 + 4, net, "end"))
        for precision, ratio in ratios.items():
            size = f'width="{ratio * scale:.0f}" height="{BAR - 1}"'
            parts.append(f'<rect x="{LEFT}" y="{y}" {size} fill="{COLOURS[precision]}"/>')
            parts.append(text(LEFT + ratio * scale + 5, y + BAR - 3, f"{ratio:.2f} {precision}"))
            y += BAR
        y += GAP
    parts.append(f'<path d="M{LEFT + scale:.0f} {TOP - 6}V{y}" stroke="#d9541e" stroke-width="2"/>')
    parts.append(text(LEFT + scale, TOP - 11, "PyTorch", "middle"))
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{y + GAP}" font-family="sans-serif" '
        'font-size="13">\n<rect width="100%" height="100%" fill="white"/>\n' + "\n".join(parts) + "\n</svg>\n"
    )
