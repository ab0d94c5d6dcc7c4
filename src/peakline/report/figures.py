"""Figures of one size and style, and the files that they are saved to."""

import io
import warnings
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import cache
from typing import TYPE_CHECKING, Any

from peakline.model.arguments import as_path, refusal
from peakline.model.files import FilePath, guard_outputs, plot_format, write_atomically
from peakline.model.options import option

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure
    from matplotlib.text import Text

FIGURE_INCHES = (7.0, 4.8)  # the text width of a two-column paper
# Okabe and Ito's colours, which colour-blind readers can tell apart.
COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000")
HEADING: dict[str, Any] = {"parse_math": False, "usetex": False, "fontsize": 10}

# Without a date, the same figure gives the same bytes.
_METADATA: dict[str, dict[str, None]] = {
    "png": {},
    "svg": dict.fromkeys(("Date", "Creator", "Format", "Type")),
    "pdf": {"CreationDate": None},
}


def drawn(
    draw: Callable[["Axes"], None],
    path: FilePath | None,
    ax: "Axes | None",
    inputs: Iterable[FilePath] = (),
) -> "Axes":
    """Draw on `ax` or on a new figure, and save it if there is a path."""
    if path is not None:
        guard_outputs({option("plot"): as_path(path, "path")}, inputs)
    from matplotlib.axes import Axes

    if not (ax is None or isinstance(ax, Axes)):
        raise refusal("ax", ax, "matplotlib's Axes")
    if ax is None and path is None:
        from matplotlib import pyplot  # so that a notebook or pyplot.show() displays it

        ax = pyplot.figure(figsize=FIGURE_INCHES).add_subplot()
    ax = ax or new_figure().add_subplot()
    draw(ax)
    if path is not None:
        save_figure(figure_of(ax), path)
    return ax


def new_figure(height: float = FIGURE_INCHES[1]) -> "Figure":
    """It needs no display, and pyplot does not track it."""
    from matplotlib.backends.backend_agg import FigureCanvasAgg
    from matplotlib.figure import Figure

    figure = Figure(figsize=(FIGURE_INCHES[0], height), layout="constrained")
    FigureCanvasAgg(figure)
    return figure


def frame(axes: "Axes", title: str, x_label: str, y_label: str, **title_style: Any) -> None:
    axes.grid(color="0.92", linewidth=0.6)
    axes.tick_params(labelsize=9)
    axes.set_title(title, loc="left", **HEADING, **title_style)
    axes.set_xlabel(x_label, **HEADING)
    axes.set_ylabel(y_label, **HEADING)


def figure_of(axes: "Axes") -> "Figure":
    """The whole figure, also for axes in a subfigure."""
    return axes.figure.figure


def save_figure(figure: "Figure", path: FilePath) -> None:
    write_atomically(path, render_figure(figure, plot_format(path)))


def inline_svg(figure: "Figure") -> str:
    """For a page. matplotlib has escaped all text in it."""
    svg = render_figure(figure, "svg").decode()
    return svg[svg.index("<svg") :]


def render_figure(figure: "Figure", file_format: str) -> bytes:
    import matplotlib
    from matplotlib.text import Text

    for text in figure.findobj(Text):
        add_fonts(text)
    content = io.BytesIO()
    # Text stays text, and in a PDF is TrueType: publishers refuse matplotlib's Type 3 fonts.
    style = {"svg.fonttype": "none", "svg.hashsalt": "peakline", "pdf.fonttype": 42}
    with matplotlib.rc_context(style), any_glyph():  # type: ignore[arg-type]
        figure.savefig(content, format=file_format, dpi=200, metadata=_METADATA[file_format])
    return content.getvalue()


def add_fonts(text: "Text") -> None:
    """Installed ones, for the letters that its own lacks: matplotlib does not look for any."""
    if text.get_text().isascii():
        return
    from matplotlib import font_manager

    own = str(font_manager.findfont(text.get_fontproperties()))
    missing = set(map(ord, text.get_text())) - _letters(own) - {ord("\n")}
    families = list(text.get_fontfamily())
    upright = (each for each in font_manager.fontManager.ttflist if each.style == "normal")
    for font in sorted(upright, key=lambda each: ("Sans" not in each.name, each.name)):
        # The "Last Resort" font has a box for every letter.
        if missing and "Last" not in font.name and (found := missing & _letters(font.fname)):
            families, missing = [*families, font.name], missing - found
    text.set_fontfamily(list(dict.fromkeys(families)))


@cache
def _letters(font_file: str) -> frozenset[int]:
    from matplotlib.ft2font import FT2Font

    try:
        font = FT2Font(font_file)
    except (OSError, RuntimeError):  # matplotlib's list outlives a font that was removed
        return frozenset()
    return frozenset(font.get_charmap() if font.scalable else ())


@contextmanager
def any_glyph() -> Iterator[None]:
    """A character that every font lacks is drawn as a box, which needs no warning besides."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from|Matplotlib currently does not")
        yield
