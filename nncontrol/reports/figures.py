"""What every plot shares. matplotlib is slow to import, so that waits until something is drawn."""

import io
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure


def stacked_axes(
    rows: int, *, height: float = 2.1, width: float = 10, sharex: bool = True
) -> "tuple[Figure, list[Axes]]":
    """A figure that needs no display, with one column of axes."""
    from matplotlib.figure import Figure

    figure = Figure(figsize=(width, rows * height + 0.5), layout="constrained")
    axes = list(figure.subplots(rows, sharex=sharex, squeeze=False)[:, 0])
    for ax in axes:
        style(ax)
    return figure, axes


def style(ax: "Axes") -> None:
    ax.grid(alpha=0.25)
    ax.spines[["top", "right"]].set_visible(False)


def plain(text: str) -> str:
    """The user's words, which matplotlib must not read as mathematics."""
    return text.replace("$", r"\$")


def png(figure: "Figure") -> bytes:
    buffer = io.BytesIO()
    figure.savefig(buffer, format="png", dpi=110)
    return buffer.getvalue()
