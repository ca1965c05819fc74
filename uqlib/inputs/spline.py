"""One bin of a monotone rational-quadratic spline (Durkan et al., "Neural Spline Flows", arXiv 1906.04032).

Only arithmetic is used, so the marginals call it on NumPy arrays and the flows on torch tensors.
"""

from typing import Any


def rational_quadratic(value: Any, left: Any, right: Any, inverse: bool = False) -> tuple[Any, Any]:
    """Map x to y, or y to x, between two knots (x, y, slope). Also returns dy/dx, in either direction."""
    (x0, y0, slope0), (x1, y1, slope1) = left, right
    width, height = x1 - x0, y1 - y0
    secant = height / width
    excess0, excess1 = slope0 - secant, slope1 - secant
    bend = excess0 + excess1
    if inverse:
        rise = (value - y0) / height
        linear = slope0 - rise * bend
        discriminant = linear * linear + 4 * (rise * bend - excess0) * secant * rise
        position = 2 * secant * rise / (linear + abs(discriminant) ** 0.5)
    else:
        position = (value - x0) / width
    square = position * position
    hump = position - square
    denominator = secant + bend * hump
    ratio = secant / denominator
    slope = ratio * ratio * (slope0 - 2 * excess0 * position + bend * square)
    if inverse:
        return x0 + position * width, slope
    return y0 + height * (secant * square + slope0 * hump) / denominator, slope
