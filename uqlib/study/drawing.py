"""Panels as SVG images. Their text stays text, so the browser's fonts draw names in any script."""

import io
import re
import textwrap
import warnings
from base64 import b64encode
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from html import escape

import matplotlib.style
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties
from matplotlib.rcsetup import cycler
from matplotlib.textpath import text_to_path

from uqlib.study.display import BLUE

VERMILION, GREY = "#D55E00", "0.55"
NARROW, WIDE, HEIGHT = 3.2, 9.6, 1.6  # inches: a narrow panel fits a phone, and three of them fit the page
LINE, DIGIT, MARGIN = 0.16, 0.085, 0.1  # inches: a line's height, a digit's width, and room around labels
LABEL_WIDTH = 170  # points across a narrow panel's axes
MOST_CHARACTERS = 90  # of a label; the alternative text and the tables have the whole name
PIXELS_PER_INCH = 96  # as CSS defines them
STYLE = {
    "axes.grid": True,
    "axes.axisbelow": True,
    "axes.edgecolor": "0.7",
    "axes.formatter.limits": (-9, 9),  # a power of ten would be written over the axis's name
    "axes.formatter.useoffset": False,
    "axes.prop_cycle": cycler(color=[BLUE, VERMILION]),
    "axes.spines.right": False,
    "axes.spines.top": False,
    "axes.titlelocation": "left",
    "axes.titlesize": "medium",
    "axes.titley": 1.0,  # or matplotlib measures every tick again, to move the title clear of it
    "font.sans-serif": ["DejaVu Sans", "Arial"],  # matplotlib measures with the first, which is the wider
    "font.size": 9,
    "grid.color": "0.92",
    "savefig.dpi": 200,  # of clouds of points, which are drawn as pixels
    "svg.fonttype": "none",
    "svg.hashsalt": "uqlib",  # the same figure gives the same file
    "text.parse_math": False,
    "xtick.major.size": 0,
    "ytick.major.size": 0,
}


@contextmanager
def styled() -> Iterator[None]:
    """The report's look, whatever the caller's settings are, which are then restored."""
    with matplotlib.style.context(["default", STYLE]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing|.* does not support .* natively")
        yield


def panel(x: str, y: str) -> Axes:
    """The vertical axis is named above it, where a long name has room and reads level."""
    x, y = _wrapped(x), _wrapped(y)
    under, over = MARGIN + LINE * (2 + x.count("\n")), MARGIN + LINE * (1 + y.count("\n"))
    height = under + HEIGHT + over
    figure = Figure(figsize=(NARROW, height))
    figure.subplots_adjust(bottom=under / height, top=1 - over / height)
    axes = figure.add_subplot(xlabel=x, title=y)
    axes.xaxis.label.set_multialignment("left")  # centring would need the widths of the reader's fonts
    axes.locator_params(nbins=5)
    return axes


def _wrapped(label: str) -> str:
    label = re.sub(r"[\x00-\x1f\ufffe\uffff]", " ", label)  # which XML cannot hold
    if len(label) > MOST_CHARACTERS:  # its end is kept, for the unit
        label = f"{label[: MOST_CHARACTERS // 2]}…{label[-MOST_CHARACTERS // 2 :]}"
    for characters in range(40, 8, -3):
        lines = textwrap.wrap(label, characters)
        sizes = (text_to_path.get_text_width_height_descent(line, FontProperties(), False) for line in lines)
        if all(width <= LABEL_WIDTH for width, _, _ in sizes):
            break
    return "\n".join(lines)


def image(axes: Axes, description: str) -> str:
    figure = axes.get_figure(root=True)
    assert figure is not None
    # A layout engine would take as long again as drawing does, to find this one margin.
    ticks = axes.yaxis.get_major_formatter().format_ticks(list(axes.get_yticks()))
    left = MARGIN + DIGIT * max(4, *map(len, ticks))
    figure.subplots_adjust(left=left / NARROW, right=1 - 2 * MARGIN / NARROW)
    return _tag(figure, description)


def wide_image(axes: Axes, description: str) -> str:
    """As wide as the page, and laid out again for a phone, where it would shrink until it is illegible."""
    figure = axes.get_figure(root=True)
    assert figure is not None
    figure.set_layout_engine("tight", pad=0.6)
    narrow = f'<source media="screen and (max-width: 700px)" srcset="{_source(figure)}">'
    figure.set_figwidth(WIDE)
    return f'<picture>{narrow}<img src="{_source(figure)}" alt="{escape(description)}"></picture>'


def legend(panels: Sequence[Axes]) -> str:
    """One for all these panels."""
    entries: dict[str, Artist] = {}
    for axes in panels:
        handles, labels = axes.get_legend_handles_labels()
        entries.update(zip(labels, handles, strict=True))
    figure = Figure(figsize=(NARROW, 0.1 + 0.2 * ((len(entries) + 1) // 2)))
    figure.legend(entries.values(), entries, loc="upper left", ncols=2, frameon=False, borderaxespad=0)
    return f"<p class='legend'>{_tag(figure, 'Legend: ' + ', '.join(entries))}</p>"


def _tag(figure: Figure, description: str) -> str:
    width = round(figure.get_figwidth() * PIXELS_PER_INCH)
    return f'<img src="{_source(figure)}" width="{width}" alt="{escape(description)}">'


def _source(figure: Figure) -> str:
    picture = io.BytesIO()
    figure.savefig(picture, format="svg", metadata={"Date": None})
    return f"data:image/svg+xml;base64,{b64encode(picture.getvalue()).decode()}"
