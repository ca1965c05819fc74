"""One look for every figure, and one colour for each method."""

lazy import seaborn as sns  # a second's import, which the command-line tools can do without

# Okabe and Ito's palette, which stays distinct under the common kinds of colour blindness.
_BLUE, _VERMILION, _GREEN, _PURPLE = "#0072B2", "#D55E00", "#009E73", "#CC79A7"
_ORANGE, _BLACK, _GREY = "#E69F00", "#000000", "#8C8C8C"
_WINE = "#882255"  # from Paul Tol's muted palette, in place of their sky blue, which passes for their blue

# Methods share a colour only if they are the same thing, or never meet in one figure.
COLOURS = {
    "Reference": _BLACK,
    "Truth": _BLACK,
    "Data": _GREY,
    "Monte Carlo": _GREY,
    "Paper": _WINE,
    "Sobol": _ORANGE,
    "Copula": _VERMILION,
    "Copula-PCE": _VERMILION,
    "Flow": _BLUE,
    "Flow-PCE": _BLUE,
    "NSF": _BLUE,
    "MAF": _PURPLE,
    "NICE": _ORANGE,
    "Ours": _GREEN,
    "Polynomial": _PURPLE,
    "E-PINN": _BLUE,
    "PINN": _GREEN,
    "Collocation": _GREEN,
    "Shooting": _ORANGE,
}


def use_theme() -> None:
    """Apply the project's seaborn theme to all later figures."""
    sns.set_theme(
        context="notebook",
        style="whitegrid",
        palette=[_BLUE, _VERMILION, _GREEN, _PURPLE, _ORANGE, _WINE, _GREY, _BLACK],
        font="DejaVu Sans",  # ships with matplotlib, so figures look alike on every machine
        font_scale=0.9,
        rc={
            "figure.figsize": (7.5, 3.6),
            "figure.dpi": 100,
            "figure.constrained_layout.use": True,
            "axes.spines.top": False,
            "axes.spines.right": False,
            "grid.color": "0.92",
            "image.cmap": "viridis",
            "legend.framealpha": 0.9,
            "legend.edgecolor": "none",
        },
    )
