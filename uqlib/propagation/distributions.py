"""Inputs given as distributions: SciPy's or chaospy's, joined and sampled by chaospy."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.special import ndtr
lazy import chaospy  # takes a second
lazy from scipy import stats  # slow to import

from uqlib.choices import match_columns
from uqlib.sobol import sobol_points

DRAWS = 2**17  # Sobol points: a one-in-a-thousand event still has over a hundred of them

# The trapezoidal rule over normal scores, which converges exponentially for a smooth quantile function.
# Beyond 8, a probability rounds to 1.
NODE_SCORES = np.linspace(-8, 8, 4001)
NODE_WEIGHTS = np.exp(-0.5 * NODE_SCORES**2) / np.exp(-0.5 * NODE_SCORES**2).sum()


class Draws(NamedTuple):
    """Rows for a `Population`, with its `stated` and `nodes`."""

    table: pd.DataFrame | np.ndarray
    stated: bool
    nodes: np.ndarray | None


def is_distribution(value: Any) -> bool:
    is_chaospy = hasattr(value, "inv") and hasattr(value, "stochastic_dependent")
    return is_chaospy or hasattr(value, "rvs") or hasattr(value, "icdf")


def is_stated(data: Any) -> bool:
    """Whether `data` is a distribution, or a list or mapping that holds one."""
    if isinstance(data, Mapping):
        return any(map(is_distribution, data.values()))
    if isinstance(data, list | tuple):
        return bool(data) and (is_distribution(data[0]) or is_distribution(data[-1]))
    return not isinstance(data, pd.DataFrame | pd.Series) and is_distribution(data)


def draw_rows(data: Any, names: list[str] | None, seed: int, most_inputs: int) -> Draws:
    """Sobol points of the distributions, by the inverse Rosenblatt transform, in the order of `names`.

    In a mapping, columns of observations may stand beside distributions. Each row then gets one draw.
    """
    if not isinstance(data, Mapping):
        parts = data if isinstance(data, list | tuple) else [data]
        return _sample({f"input {k}": part for k, part in enumerate(parts, 1)}, DRAWS, seed, most_inputs)
    if names:
        keys = list(data)
        if unused := sorted(set(range(len(keys))) - set(order := match_columns(keys, names))):
            raise ValueError(f"the model has no input {keys[unused[0]]!r}; its inputs are {names}")
        data = {keys[position]: data[keys[position]] for position in order}
    stated = {name: part for name, part in data.items() if is_distribution(part)}
    observed = {name: np.asarray(part) for name, part in data.items() if name not in stated}
    lengths = {len(column) for column in observed.values() if column.ndim}
    if len(lengths) > 1:
        raise ValueError(f"the columns {list(observed)} must be equally long, not {sorted(lengths)} rows")
    rows, _, nodes = _sample(stated, max(lengths, default=DRAWS), seed, most_inputs)
    if rows.shape[1] != len(stated):
        raise ValueError("each name takes a distribution of one input; give a joint one alone, or in a list")
    if lengths:  # shuffled, since Sobol points have periods that a record's days and weeks could share
        rows = np.random.default_rng(seed).permutation(rows)
    table = pd.DataFrame(dict(zip(stated, rows.T, strict=True)) | observed)[list(data)]
    if lengths or nodes is None:
        return Draws(table, not lengths, None)
    nodes = pd.DataFrame(nodes, columns=list(stated)).assign(**observed)  # what is left are fixed values
    return Draws(table, True, nodes[list(data)].to_numpy(float))


def _sample(parts: Mapping[str, Any], count: int, seed: int, most_inputs: int) -> Draws:
    distributions = [_as_chaospy(name, part) for name, part in parts.items()]
    if len(set(map(id, distributions))) < len(distributions):
        raise ValueError(
            "one chaospy distribution is given twice, which chaospy takes for one variable; "
            "make one for each input, or use chaospy.Iid"
        )
    joint = distributions[0] if len(distributions) == 1 else chaospy.J(*distributions)
    if len(joint) > most_inputs:
        raise ValueError(f"{len(joint)} inputs are past the limit of {most_inputs}")
    try:
        rows = joint.inv(sobol_points(count, len(joint), seed).T).T
    except chaospy.StochasticallyDependentError as error:
        raise ValueError(f"the distributions do not make a whole joint distribution: {error}") from None
    # chaospy spreads each whole number over the unit interval around it, and rounds only in its own sampler.
    whole = [joint.interpret_as_integer or marginal.interpret_as_integer for marginal in joint]
    rows = np.where(whole, np.round(rows), rows)
    if joint.stochastic_dependent:
        return Draws(rows, True, None)
    if any(len(np.unique(column)) < count / 2 for column in rows.T):  # discrete: its quantiles jump
        return Draws(rows, True, np.empty((0, len(joint))))
    return Draws(rows, True, joint.inv(np.tile(ndtr(NODE_SCORES), (len(joint), 1))).T)


def _is_scipys_own(part: Any) -> bool:
    """Such as `norm` with no brackets. A histogram or a table of values is callable too, but is whole."""
    return getattr(stats, str(getattr(part, "name", "")), None) is part


def _as_chaospy(name: str, part: Any) -> Any:
    if isinstance(part, chaospy.Distribution):
        return part
    if type(part).__name__ == "multivariate_normal_frozen":  # SciPy keeps the class private
        try:
            np.linalg.cholesky(part.cov)
        except np.linalg.LinAlgError:
            raise ValueError(
                f"{name} has a singular covariance, so some of its inputs are fixed or follow from the "
                "others. Leave those out, and work them out inside the model"
            ) from None
        independent = np.array_equal(part.cov, np.diag(np.diag(part.cov)))
        if independent:
            return chaospy.J(*map(chaospy.Normal, part.mean, np.sqrt(np.diag(part.cov)), strict=True))
        return chaospy.MvNormal(part.mean, part.cov)
    quantile = getattr(part, "ppf", None) or getattr(part, "icdf", None)
    is_family = isinstance(part, type) or getattr(part, "numargs", 0) > 0 or _is_scipys_own(part)
    if quantile is None or is_family:
        raise ValueError(
            f"{name} must be a distribution with its parameters, such as scipy.stats.norm(2, 0.5), or one of "
            f"chaospy's, not {part!r}"
        )
    if np.shape(median := quantile(0.5)) or not np.isfinite(median):
        raise ValueError(f"{name} has the median {median}; its parameters must be single, valid numbers")
    return chaospy.UserDistribution(cdf=lambda x: part.cdf(x), ppf=lambda level: quantile(level))
