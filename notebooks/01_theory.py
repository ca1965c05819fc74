# %% [markdown]
# # Why does polynomial chaos need a flow?
#
# Sections II to IV of *Flow-based Polynomial Chaos Expansion for Uncertainty Quantification in Power System
# Dynamic Simulation* (arXiv 2603.20472). Runs in under half a minute.
#
# **Answer.** Polynomial chaos reads a mean and a variance off a few coefficients, but only for independent
# inputs, and a flow makes any inputs independent. The price is that the polynomials must then fit the flow
# as well as the simulator. The paper's error bound has that structure right, but two of its steps need mending.
#
# A simulator $\mathcal M$ turns uncertain injections $\xi \in \mathbb R^M$ into a response
# $Y = \mathcal M(\xi)$. We have many observations of $\xi$, can afford few runs of $\mathcal M$, and want the
# mean and spread of $Y$. Here every $\mathcal M$ is a toy with a known answer. The power system arrives in the
# [next notebook](02_copula_baseline.ipynb).

# %%
from math import comb, factorial
from types import SimpleNamespace

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import seaborn as sns
from scipy import stats

from uqlib.chaos import Basis, fit_expansion, latent_design, nirmse
from uqlib.inputs import fit_copula, fit_flow, msi
from uqlib.inputs.synthetic import bimodal_law, copula_law
from uqlib.report import COLOURS, Paper, Report, size
from uqlib.report.claims import holds

# %% tags=["parameters"]
seed = 0
rows = size(10_000, quick=4_000)  # observations of the inputs
flow_steps = size(3_000, quick=400)
designs = size(20, quick=5)  # repeats of each experiment that draws random runs

# %%
report, paper = Report("01_theory"), Paper("flow-pce")
rng = np.random.default_rng(seed)
seeds = range(seed * designs, (seed + 1) * designs)

# %% [markdown]
# ## Orthonormal polynomials
#
# Start with one standard normal input $z$. An expectation is then a weighted sum over a fine grid, accurate
# enough to serve as the truth throughout.

# %%
z = np.linspace(-20, 20, 40_001)
weights = stats.norm.pdf(z) * (z[1] - z[0])


def norm(values):
    """The root mean square of a function of z."""
    return np.sqrt(weights @ values**2)


# %% [markdown]
# The Hermite polynomials $\psi_0, \psi_1, \dots$ are *orthonormal* for this input:
# $\mathbb E[\psi_j \psi_k]$ is 1 if $j = k$, and 0 otherwise. The table of those expectations, the Gram
# matrix, is the identity.

# %%
psi = Basis.hermite(1, 64)(z[:, None])
gram = psi.T * weights @ psi
assert np.allclose(gram, np.eye(65))
np.abs(gram[:5, :5]).round(6)

# %% [markdown]
# So they work like perpendicular unit axes. Any response of finite variance is a sum
# $Y = \sum_k h_k \psi_k(z)$, whose coefficients are projections, $h_k = \mathbb E[Y \psi_k]$ (eqs. 6 and 7).
# For $Y = e^z$ they are known to be $\sqrt{e / k!}$.


# %%
def project(values):
    return (weights * values) @ psi


h = project(np.exp(z))
assert np.allclose(h[:10], [np.sqrt(np.e / factorial(k)) for k in range(10)])

# %%
fig, (left, right) = plt.subplots(1, 2, figsize=(9, 3.3), sharex=True)
shades = sns.color_palette("viridis", 6)[4::-1]
right.plot(z, np.exp(z), color=COLOURS["Truth"], linewidth=3, label="$e^z$")
for k, shade in enumerate(shades):
    left.plot(z, psi[:, k], color=shade, label=rf"$\psi_{k}$")
    right.plot(z, psi[:, : k + 1] @ h[: k + 1], color=shade, label=f"to degree {k}")
left.set(xlim=(-3, 3), ylim=(-4, 5), xlabel="$z$", title="The first five polynomials")
right.set(ylim=(-4, 16), xlabel="$z$", title="Their sums close in on $e^z$")
left.legend(ncols=5, loc="upper center", columnspacing=0.8, handlelength=1.2)
right.legend()
plt.show()

# %% [markdown]
# Each added degree improves the fit first near $z = 0$, where the probability is.
#
# Now the reward. Since $\psi_0 = 1$ and the others are orthogonal to it, the mean is the first coefficient,
# and Pythagoras gives the variance (eq. 12):
#
# $$\mathbb E[Y] = h_0, \qquad \operatorname{Var}[Y] = \sum_{k \ge 1} h_k^2 .$$

# %%
moments, exact_moments = np.array([h[0], np.sum(h[1:] ** 2)]), np.array([np.exp(0.5), np.e * (np.e - 1)])
moment_error = np.abs(moments / exact_moments - 1).max()
assert moment_error < 1e-9
moments.round(6)

# %% [markdown]
# With $M$ independent inputs, the terms are products of one polynomial in each (eq. 5). Keeping those of total
# degree at most $p$ leaves $P = \binom{M + p}{p}$ of them. These are the sizes that the paper goes on to use.

# %%
sizes = {(dim, p): len(Basis.hermite(dim, p)) for dim, p in [(3, 4), (6, 4), (12, 3), (18, 3)]}
pd.Series(sizes).rename_axis(["inputs", "degree"]).to_frame("terms").T

# %% [markdown]
# ## Coefficients from a few runs
#
# A simulator cannot be integrated over a fine grid. So we run it at $N$ random points and regress the results
# on the terms (eq. 11), with a penalty $R$ that may be the coefficients' summed squares (ridge) or summed
# sizes (LASSO):
#
# $$\hat h = \arg\min_h \frac1N \sum_n \big(y_n - h^\top \Psi(z_n)\big)^2 + \lambda R(h).$$
#
# Is that better than simply averaging the same runs? Try $Y = e^{a \cdot z}$, a lognormal with known moments.

# %%
basis, slopes = Basis.hermite(3, 4), np.array([0.3, 0.2, 0.1])
true_mean = np.exp(slopes @ slopes / 2)
true_std = true_mean * np.sqrt(np.expm1(slopes @ slopes))


def lognormal_errors(runs, seed):
    points = latent_design(runs, 3, seed=seed)
    y = np.exp(points @ slopes)
    fits = {"least squares": "ols", "ridge": "ridge", "LASSO": "lasso"}
    fits = {name: fit_expansion(basis, points, y, method) for name, method in fits.items()}
    estimates = {"Monte Carlo": (y.mean(), y.std())} | {
        name: (fit.mean, fit.std) for name, fit in fits.items()
    }
    return {name: nirmse(*estimate, true_mean, true_std).total for name, estimate in estimates.items()}


# %% tags=["nbval-ignore-output"]
errors = {n: pd.DataFrame(lognormal_errors(n, s) for s in seeds) for n in (36, 70, 140, 560)}
pd.concat(errors, names=["runs"]).groupby("runs").median().map("{:.1e}".format)

# %% [markdown]
# The entries are median errors in the paper's measure, the NIRMSE (eq. 19): the relative errors of the mean
# and of the standard deviation, added in quadrature. On a response this smooth, regression is far ahead.
#
# The paper's rule of thumb is $N \ge 2P$ runs. The reason is the design matrix's condition number, which says how
# much it can magnify whatever the polynomials fail to fit.

# %% tags=["nbval-ignore-output"]
conditions = pd.DataFrame(
    {n: [np.linalg.cond(basis(latent_design(n, 3, seed=s))) for s in seeds] for n in errors}
)
conditions.median().round().rename_axis("runs").to_frame("median condition number").T

# %% [markdown]
# Doubling the 35 terms tames the worst of it, though the ideal of 1 is still far off.
#
# The coefficients also say *which* input matters. An input's first-order Sobol index is the share of the
# variance held by the terms in that input alone.

# %%
points = latent_design(560, 3, seed=seed)
indices = fit_expansion(basis, points, np.exp(points @ slopes), "ols").sobol().first
exact_indices = np.expm1(slopes**2) / np.expm1(slopes @ slopes)
assert np.allclose(indices, exact_indices, atol=2e-3)
exact_indices.round(3)

# %% [markdown]
# ## Dependence breaks it
#
# Neighbouring wind farms share their weather. Let two normal inputs have correlation 0.8, and look at the Gram
# matrix again.

# %%
quadratic = Basis.hermite(2, 2)
independent = latent_design(2**14, 2, "sobol", seed)
correlated = independent @ np.linalg.cholesky([[1, 0.8], [0.8, 1]]).T

fig, axes = plt.subplots(1, 2, figsize=(8.5, 3.7))
names = [rf"$\psi_{i}\psi_{j}$" for i, j in quadratic.indices]
for ax, inputs, title in zip(axes, (independent, correlated), ("Independent", "Correlated"), strict=True):
    terms = quadratic(inputs)
    products = pd.DataFrame(np.abs(terms.T @ terms) / len(terms), names, names)
    sns.heatmap(products, ax=ax, annot=True, fmt=".1f", cmap="Blues", vmin=0, vmax=2, cbar=False, square=True)
    ax.set_title(f"{title} inputs")
plt.show()

# %% [markdown]
# On the right the axes are no longer perpendicular, so Pythagoras no longer applies. Take the total output
# $Y = \xi_1 + \xi_2$, whose variance is $2 + 2 \times 0.8$. The surrogate fits it perfectly, and still gets
# the variance wrong.

# %%
naive = fit_expansion(quadratic, correlated, correlated.sum(axis=1), "ols")
assert naive.held_out_error < 1e-12
print(f"variance from the coefficients: {naive.variance:.1f}; true variance: {2 + 2 * 0.8:.1f}")

# %% [markdown]
# Nothing warns us, which makes it dangerous. The cure is a change of variables: find an invertible map $T$ with
# $\xi = T(z)$ for independent normal $z$, and expand $\mathcal M(T(z))$ in $z$ instead.
#
# ## The Nataf map
#
# The classical choice assumes a *Gaussian copula*: that the inputs are correlated normals, each bent by its own
# monotone curve. Undoing that takes two steps (eq. 15). Send each input through its own distribution function
# and then the normal quantile; then remove the correlation with a Cholesky factor.


# %%
def nataf_steps(xi):
    scores = stats.norm.ppf(stats.rankdata(xi, axis=0) / (len(xi) + 1))
    factor = np.linalg.cholesky(np.corrcoef(scores.T))
    return xi, scores, np.linalg.solve(factor, scores.T).T


# %% [markdown]
# We try it on two inputs from each of the paper's data sets: one that has a Gaussian copula, and one with two
# modes, such as calm days and windy days.

# %%
one_mode, two_modes = copula_law().sample(rows, seed)[:, :2], bimodal_law().sample(rows, seed)[:, :2]

fig, axes = plt.subplots(2, 3, figsize=(8.5, 5.6))
titles = [r"Data $\xi$", "Normal marginals", "Correlation removed"]
for row, data, name in zip(axes, (one_mode, two_modes), ("Gaussian copula", "Two modes"), strict=True):
    for ax, stage, title in zip(row, nataf_steps(data), titles, strict=True):
        ax.scatter(*stage.T, s=2, alpha=0.25, linewidths=0, color=COLOURS["Copula"])
        limits = (0, 1) if stage is data else (-3.5, 3.5)
        ax.set(title=title, xlim=limits, ylim=limits, aspect="equal")
    row[0].set_ylabel(name)
plt.show()

# %% [markdown]
# The top row ends as a round normal cloud. The bottom row ends uncorrelated, but shaped like a butterfly: not
# independent. To put a number on it, recall that every term but the constant should average to zero. We call the
# largest such average the *defect*. Truly normal points show how much of it is sampling noise.


# %% tags=["nbval-ignore-output"]
def defect_of(latent):
    return np.abs(Basis.hermite(2, 4)(latent).mean(axis=0)[1:]).max()


defects = {
    "normal points": defect_of(latent_design(rows, 2, seed=seed)),
    "Nataf, Gaussian copula": defect_of(nataf_steps(one_mode)[-1]),
    "Nataf, two modes": defect_of(nataf_steps(two_modes)[-1]),
}
pd.Series(defects).round(3).to_frame("largest defect")

# %% [markdown]
# ## A flow, layer by layer
#
# A *normalising flow* assumes no shape. It chains simple invertible layers, $T = T_K \circ \dots \circ T_1$,
# each a monotone spline whose knots a small network sets from the other inputs. Squeezing space raises density,
# so the chain has an exact density (eq. 16), and training maximises its logarithm over the data:
#
# $$p_\Xi(\xi) = p_Z\big(T^{-1}(\xi)\big)\,\big|\det J_{T^{-1}}(\xi)\big| .$$

# %%
flow = fit_flow(two_modes, bounds=(0, 1), layers=4, gaussianise=False, steps=flow_steps, seed=seed)
copula = fit_copula(two_modes, bounds=(0, 1))

# %% [markdown]
# Here is our version of the paper's Figure 1. It follows a cloud of normal points, and a square grid drawn on
# it, through the trained layers. The last panel also rescales to the inputs' range.

# %% tags=["summary"]
cloud = latent_design(3_000, 2, "sobol", seed)
lines = np.stack(np.meshgrid(np.linspace(-2.5, 2.5, 200), np.linspace(-2.5, 2.5, 11)), axis=-1)
lines = np.concatenate([lines, lines[..., ::-1]])
clouds, grids = flow.layer_by_layer(cloud), flow.layer_by_layer(lines.reshape(-1, 2))
shown = {"latent": "Latent $z$"} | {f"layer {k}": f"After layer {k}" for k in (1, 2, 3, 4)}
shown |= {"marginals": r"Inputs $\xi$"}
colours = np.where(clouds["marginals"].sum(axis=1) > 1, COLOURS["Flow"], COLOURS["Sobol"])

fig, axes = plt.subplots(2, 3, figsize=(9, 6.2))
for ax, (stage, title) in zip(axes.flat, shown.items(), strict=True):
    ax.plot(*grids[stage].reshape(lines.shape).T, color="0.45", linewidth=0.5)
    ax.scatter(*clouds[stage].T, s=4, c=colours, alpha=0.6, linewidths=0, zorder=3)
    limits = (0, 1) if stage == "marginals" else (-3.2, 3.2)
    ax.set(title=title, xlim=limits, ylim=limits, aspect="equal")
    ax.grid(False)
for name, colour in [("ends in the low mode", COLOURS["Sobol"]), ("ends in the high mode", COLOURS["Flow"])]:
    ax.scatter([], [], color=colour, label=name)
fig.legend(loc="outside lower center", ncols=2)
plt.show()

# %% [markdown]
# The layers pull the cloud apart along a seam without tearing it. Remember the stretched cells between the
# modes: a small step in $z$ there is a large step in $\xi$, and the polynomials will pay for it.
#
# Three things are claimed of such a map, and each can be checked: it can be undone, eq. 16 gives its density,
# and it leaves the data independent.


# %%
def jacobians(model, latent, step=1e-6):
    columns = [model.to_physical(latent + step * e) - model.to_physical(latent - step * e) for e in np.eye(2)]
    return np.stack(columns, axis=-1) / (2 * step)


def density_gap(model):
    by_hand = stats.norm.logpdf(cloud).sum(axis=1) - np.linalg.slogdet(jacobians(model, cloud)).logabsdet
    return np.abs(model.log_prob(model.to_physical(cloud)) - by_hand).max()


# %% tags=["nbval-ignore-output"]
round_trip = np.abs(flow.to_latent(flow.to_physical(cloud)) - cloud).max()
defects["flow, two modes"] = defect_of(flow.to_latent(two_modes))
assert round_trip < 1e-6 and density_gap(flow) < 1e-3 and density_gap(copula) < 1e-3
print(
    f"round trip {round_trip:.0e}, density {density_gap(flow):.0e}, defect {defects['flow, two modes']:.3f}"
)

# %% [markdown]
# The Nataf map passed the same density test: it is a flow of two fixed layers, as the paper's Remark 3 says.
#
# ## Algorithm 1
#
# The paper's method is now four lines. Given a copula in place of the flow, the same lines are its baseline,
# Copula-PCE.


# %%
def algorithm_1(model, input_model, runs, degree, seed):
    latent = latent_design(runs, input_model.dim, "random", seed)  # draw independent normal points,
    y = model(input_model.to_physical(latent))  # map them to inputs, simulate,
    basis = Basis.hermite(input_model.dim, degree)
    return fit_expansion(basis, latent, y, "lasso")  # and regress on the latent points


# %% [markdown]
# Our toy simulator is the angle across a line that carries both injections. A million points of the true law
# give its true statistics.


# %%
def line_angle(xi):
    return np.arcsin(0.45 * xi.sum(axis=1))


truth = line_angle(bimodal_law().sobol(2**20, seed)[:, :2])

# %% tags=["nbval-ignore-output"]
surrogates = {
    "Copula-PCE": algorithm_1(line_angle, copula, runs=500, degree=6, seed=seed),
    "Flow-PCE": algorithm_1(line_angle, flow, runs=500, degree=6, seed=seed),
}
table = {name: (fit.mean, fit.std, fit.held_out_error) for name, fit in surrogates.items()}
table = {"Truth": (truth.mean(), truth.std(), 0.0)} | table
pd.DataFrame(table, index=["mean (rad)", "standard deviation (rad)", "held-out error"]).T.round(4)

# %% [markdown]
# `uq.propagate(model, data, method="flow-pce")` does the same in one call, with these same pieces.
#
# Both estimates are near the truth, and neither is exact. Section IV-E names three reasons (eq. 21): the map
# gives slightly the wrong law, the polynomials stop at degree $p$, and their coefficients come from $N$ runs.
#
# $$\mathcal E_\text{total} \le \mathcal E_\text{flow} + \mathcal E_\text{trunc} + \mathcal E_\text{est}.$$
#
# To see each alone we need a problem in which everything is exact. Let one input of unit variance have two
# normal modes, a chosen number of their own standard deviations apart. In one dimension the true map just
# matches quantiles. The simulator is $\mathcal M = \sin$, whose slope is at most $L = 1$.


# %%
def true_map(gap):
    """T(z) on the grid, for two equal modes that lie `gap` standard deviations apart."""
    x = np.linspace(-30, 0, 60_001)
    scores = stats.norm.ppf((stats.norm.cdf(x - gap / 2) + stats.norm.cdf(x + gap / 2)) / 2)
    return -np.sign(z) * np.interp(-np.abs(z), scores, x) / np.hypot(1, gap / 2)


maps = {gap: true_map(gap) for gap in (0, 2, 3, 4, 6)}
assert all(np.isclose(norm(T), 1, atol=1e-4) for T in maps.values())

# %% [markdown]
# ## The flow error
#
# Suppose that we ignore the modes, and use $T_\theta(z) = z$. Eq. 22 bounds the damage by the Wasserstein
# distance, the root-mean-square distance that probability must move to turn one law into the other:
# $\mathcal E_\text{flow} \le L\,W_2$. In one dimension, $W_2 = \lVert T - T_\theta \rVert$.

# %%
flow_terms = pd.DataFrame(
    {gap: (norm(np.sin(T) - np.sin(z)), norm(T - z)) for gap, T in maps.items() if gap},
    index=["error", "bound"],
)
flow_terms.rename_axis(columns="gap").round(3)

# %% [markdown]
# The bound holds, and is not far off. Two remarks make it precise. The error compares $\mathcal M(\xi)$ with
# $\mathcal M(T_\theta(z))$, so it has a meaning only once each $\xi$ is paired with a $z$; the bound is for the
# best pairing, and thereby covers the mean and standard deviation, which need none. And $L$ must hold wherever
# *either* law has mass, which is one reason to keep a flow inside physical bounds.
#
# ## The truncation error
#
# Now let the map be exact, and cut the expansion of $g(z) = \mathcal M(T(z))$ at degree $p$. What is lost is the
# tail of the coefficients.


# %%
def truncation_errors(values):
    """The error of stopping at each degree from 0 to 64."""
    return np.sqrt(np.maximum(norm(values) ** 2 - np.cumsum(project(values) ** 2), 0))


def slope_norm(values):
    return norm(np.gradient(values, z))


# %% [markdown]
# The paper ties this error to the *map smoothness index* (eq. 20), the root-mean-square slope of the map,
# $\text{MSI} = \sqrt{\mathbb E \lVert J_T \rVert_F^2 / M}$.

# %%
degrees = np.arange(65)
fig, (left, right) = plt.subplots(1, 2, figsize=(9, 3.6))
for (gap, T), shade in zip(maps.items(), shades, strict=True):
    left.plot(z, T, color=shade, label=f"gap {gap}, MSI {slope_norm(T):.2f}")
    right.semilogy(degrees, truncation_errors(np.sin(T)), color=shade)
left.set(
    xlim=(-3, 3), ylim=(-3, 3), xlabel="$z$", ylabel=r"$\xi = T(z)$", title="Two modes make the map a step"
)
right.set(xlim=(0, 30), ylim=(1e-4, 1), xlabel="degree $p$", ylabel="truncation error")
right.set_title("and polynomials fit a step slowly")
left.legend()
plt.show()

# %% [markdown]
# The simulator is the same in every curve. Only the input's law changes, and it alone decides whether a few
# terms suffice or dozens do not. So the paper's idea is sound: a rougher map means a larger error and a less
# sparse expansion. But a *good* flow for well-separated modes has to be rough.
#
# ### First correction: the rate
#
# Eq. 23 says that $\mathcal E_\text{trunc} \le C_1\,p^{-1} \lVert \nabla g \rVert$. That is the rate of Legendre
# polynomials on an interval. Hermite polynomials obey $\psi_k' = \sqrt k\,\psi_{k-1}$, so
# $\lVert g' \rVert^2 = \sum_k k\,h_k^2$, and all that follows is
#
# $$\mathcal E_\text{trunc}^2 = \sum_{k > p} h_k^2 \le \frac{1}{p + 1} \sum_k k\,h_k^2,
# \qquad \mathcal E_\text{trunc} \le \frac{\lVert \nabla g \rVert}{\sqrt{p + 1}} .$$
#
# The function $g = \psi_{p+1}$ attains this, so no constant $C_1$ can rescue $1/p$. Even an everyday kink, such
# as a limiter makes, converges more slowly than that: take $g = |z|$.

# %%
even = np.arange(2, 64, 2)
worst = np.array([truncation_errors(psi[:, p + 1])[p] / slope_norm(psi[:, p + 1]) for p in even])
kink = truncation_errors(np.abs(z))[even] / slope_norm(np.abs(z))
assert np.allclose(worst, 1 / np.sqrt(even + 1), rtol=1e-3)


def rate(x, y):
    """The exponent of a power law."""
    return np.polyfit(np.log(x), np.log(y), 1)[0]


print(f"worst case: p^{rate(even[8:], worst[8:]):.2f}; kink: p^{rate(even[8:], kink[8:]):.2f}")

# %%
fig, ax = plt.subplots()
ax.loglog(even, 1 / np.sqrt(even + 1), color=COLOURS["Ours"], label=r"corrected bound, $1/\sqrt{p+1}$")
ax.loglog(even, worst, ".", color=COLOURS["Truth"], label=r"worst case, $g = \psi_{p+1}$")
ax.loglog(even, kink, "x", color=COLOURS["Truth"], markersize=4, label="a kink, $g = |z|$")
ax.loglog(even, 2 * kink[0] / even, "--", color=COLOURS["Paper"], label="the paper's rate, $1/p$")
ax.set(xlabel="degree $p$", ylabel=r"truncation error / $\Vert g' \Vert$")
ax.set_xticks([2, 4, 8, 16, 32, 64], [2, 4, 8, 16, 32, 64])
ax.set_xticks([], minor=True)
ax.legend()
plt.show()

# %% [markdown]
# Both sets of points fall more slowly than the dashed line, and so would cross it wherever it were drawn.
#
# ### Second correction: the dimension
#
# Eq. 24 bounds $\lVert \nabla g \rVert$ by $L \sqrt{\mathbb E \lVert J_T \rVert_F^2}$, correctly, and then calls
# the root the MSI. By eq. 20 it is $\sqrt M$ times the MSI. The factor matters just when inputs move together.
# Take $M$ sites with correlation 0.9, and let the simulator be their sum, scaled so that $L = 1$.


# %%
def gradient_and_msi(sites):
    factor = np.linalg.cholesky(0.9 + 0.1 * np.eye(sites))
    linear_map = SimpleNamespace(dim=sites, to_physical=lambda latent: latent @ factor.T)
    smoothness = msi(linear_map).value
    gradient = np.linalg.norm(factor.sum(axis=0)) / np.sqrt(sites)
    return {"gradient": gradient, "eq. 24": smoothness, "corrected": np.sqrt(sites) * smoothness}


gradients = pd.DataFrame({sites: gradient_and_msi(sites) for sites in (1, 3, 6, 18)})
gradients.rename_axis(columns="sites").round(2)

# %% [markdown]
# The gradient exceeds the paper's bound, and stays just under the corrected one. With both corrections, eq. 25
# has no unknown constant left:
#
# $$\mathcal E_\text{trunc} \le L \sqrt{\frac{M}{p + 1}}\;\text{MSI}.$$

# %%
share_of_bound = [truncation_errors(np.sin(T)) * np.sqrt(degrees + 1) / slope_norm(T) for T in maps.values()]
assert np.max(share_of_bound) <= 1

# %% [markdown]
# ## The estimation error
#
# Last, the coefficients come from finitely many runs. If only $s_0$ of the $P$ are not zero, eq. 26 expects LASSO
# to miss them by about $C_2 \sqrt{s_0 \log P / N}$. We plant a few coefficients among hundreds, and add noise to
# stand for the truncated tail.

# %%
wide = Basis.hermite(10, 3)


def estimation_error(runs, planted, noise):
    h = np.zeros(len(wide))
    h[rng.choice(len(wide), planted, replace=False)] = 1
    latent = rng.standard_normal((runs, wide.dim))
    y = wide(latent) @ h + noise * rng.standard_normal(runs)
    return np.linalg.norm(fit_expansion(wide, latent, y, "lasso").coefficients - h)


# %%
budgets = np.array([200, 400, 800, 1600])
settings = [(planted, runs) for planted in (3, 12) for runs in budgets for _ in range(designs // 2)]
misses = pd.DataFrame(settings, columns=["planted", "runs"])
misses["error"] = [estimation_error(runs, planted, noise=0.1) for planted, runs in settings]
misses["predicted"] = 0.1 * np.sqrt(misses["planted"] * np.log(len(wide)) / misses["runs"])
noiseless = estimation_error(200, planted=12, noise=0)

fig, ax = plt.subplots()
for (planted, group), shade in zip(misses.groupby("planted"), shades[1::3], strict=True):
    ax.loglog(group["predicted"], group["error"], "o", color=shade, alpha=0.7, label=f"$s_0 = {planted}$")
ax.axline((0.02, 0.02), (0.05, 0.05), color=COLOURS["Paper"], linestyle="--", label="$C_2$ = the noise level")
ax.set(xlabel=r"noise level $\times \sqrt{s_0 \log P / N}$", ylabel="error of the coefficients")
ax.legend()
plt.show()

# %% [markdown]
# The points rise with the line, so the rate is right. But $C_2$ is no universal constant: it is proportional to
# the noise, and without noise the recovery is exact. A simulator has no noise except the truncated tail, so a
# rough map is paid for twice, once in each of the last two terms.
#
# ## The three together
#
# Finally, all three at once: the true gap is 4, the map believes that it is 3, and there are 100 runs.


# %%
def three_terms(degree, seed):
    y, g = np.sin(maps[4]), np.sin(maps[3])
    latent = latent_design(100, 1, seed=seed)
    fitted = fit_expansion(Basis.hermite(1, degree), latent, np.interp(latent[:, 0], z, g))(z[:, None])
    best = psi[:, : degree + 1] @ project(g)[: degree + 1]
    terms = {"flow": norm(y - g), "truncation": norm(g - best), "estimation": norm(best - fitted)}
    return {"degree": degree, "total": norm(y - fitted)} | terms


parts = pd.DataFrame(three_terms(degree, s) for degree in (1, 3, 5, 7, 9) for s in seeds)

# %%
fig, ax = plt.subplots()
palette = {"total": COLOURS["Truth"], "flow": COLOURS["Flow"], "truncation": "C2", "estimation": "C3"}
long = parts.melt("degree", var_name="error", value_name="size")
sns.lineplot(
    long, x="degree", y="size", hue="error", palette=palette, estimator="median", errorbar=("pi", 50)
)
ax.set(yscale="log", xticks=parts["degree"].unique(), xlabel="degree $p$", ylabel="root-mean-square error")
sns.move_legend(ax, "center left", bbox_to_anchor=(1, 0.5))
plt.show()

# %% [markdown]
# Lines are medians over designs, and bands hold the middle half. Raising the degree lowers the truncation error,
# but with the runs fixed it raises the estimation error, which soon rules the total. The paper's advice to
# answer a high MSI with a higher degree therefore works only with more runs too.
#
# ## Claims

# %%
here = "Orthonormal polynomials"
counted = all(terms == comb(dim + p, p) for (dim, p), terms in sizes.items())
rule = holds("the count equals the binomial coefficient", counted)
report.claim("A total-degree basis has C(M + p, p) terms", paper["Eq. 8"], "in 4 sizes", rule, section=here)
rule = holds("relative error on a lognormal below 1e-9", moment_error < 1e-9)
report.claim("The coefficients give the mean and variance", paper["Eq. 12"], moment_error, rule, section=here)

here = "Coefficients from a few runs"
gain = errors[70]["Monte Carlo"] / errors[70]["LASSO"]
rule = holds("on a smooth toy, Monte Carlo's error over LASSO's at 70 runs is above 1", gain.median() > 1)
report.claim(
    "Polynomial chaos needs fewer runs than Monte Carlo", paper["Section III"], gain, rule, section=here
)
gain = conditions[36] / conditions[70]
rule = holds("the condition number at P + 1 runs is over twice that at 2P", gain.median() > 2)
report.claim("Twice as many runs as terms steady the fit", paper["Section III-B"], gain, rule, section=here)
gap = np.abs(indices - exact_indices).max()
rule = holds("largest gap to the closed form below 0.002", gap < 2e-3)
report.claim("The coefficients give Sobol indices", paper["Section III-C"], gap, rule, section=here)

# %%
here, ratio = "Dependence breaks it", naive.variance / 3.6
rule = holds("reported over true variance is more than 10% from 1", abs(ratio - 1) > 0.1)
report.claim("Dependent inputs make the statistics wrong", paper["Section IV-A"], ratio, rule, section=here)

here, suited, unsuited = "The Nataf map", defects["Nataf, Gaussian copula"], defects["Nataf, two modes"]
rule = holds("the defect is below 0.1", suited < 0.1)
report.claim("The Nataf map undoes a Gaussian copula", paper["Eq. 15"], suited, rule, section=here)
rule = holds("the defect on two modes is above 0.1", unsuited > 0.1)
report.claim("A wrong copula family biases the law", paper["Remark 2"], unsuited, rule, section=here)

here, defect = "A flow, layer by layer", defects["flow, two modes"]
rule = holds("the round trip's error is below 1e-6", round_trip < 1e-6)
report.claim("A flow is a chain of reversible maps", paper["Figure 1"], round_trip, rule, section=here)
for statement, place, model in [
    ("A flow's density follows from its Jacobian", "Eq. 16", flow),
    ("The Nataf map is a flow of fixed form", "Remark 3", copula),
]:
    rule = holds("log density within 1e-3 of eq. 16 by finite differences", density_gap(model) < 1e-3)
    report.claim(statement, paper[place], density_gap(model), rule, section=here)
rule = holds("the defect on two modes is below 0.1", defect < 0.1, trend=defect < unsuited)
report.claim("A flow makes dependent inputs independent", paper["Section IV-B"], defect, rule, section=here)

# %%
share = parts["total"] / parts[["flow", "truncation", "estimation"]].sum(axis=1)
rule = holds("the total over their sum never exceeds 1", share.max() <= 1)
report.claim("Three terms bound the error", paper["Eq. 21"], share, rule, section="The three together")
share = flow_terms.loc["error"] / flow_terms.loc["bound"]
rule = holds("error over bound never exceeds 1", share.max() <= 1)
report.claim("The flow error is at most L W2", paper["Eq. 22"], share, rule, section="The flow error")

here, exponent = "First correction: the rate", rate(even[8:], worst[8:])
rule = holds("the worst case's exponent is -0.9 or lower", exponent <= -0.9)
note = "For Hermite polynomials the sharp rate is 1 / sqrt(p + 1)."
report.claim("Truncation error falls as 1/p", paper["Eq. 23"], exponent, rule, section=here, note=note)

here = "Second correction: the dimension"
excess = (gradients.loc["gradient"] / gradients.loc["eq. 24"])[[3, 6, 18]]
rule = holds("gradient over bound never exceeds 1", excess.max() <= 1)
note = "The bound lacks the factor sqrt(M) of eq. 20."
statement = "The gradient is at most L times the MSI"
report.claim(statement, paper["Eq. 24"], excess, rule, section=here, note=note)
statement = "Truncation error over the corrected bound L sqrt(M / (p + 1)) MSI, at its largest"
report.finding(statement, np.max(share_of_bound), section=here)

# %%
here, tails = "The truncation error", np.array([truncation_errors(np.sin(T)) for T in maps.values()])
in_order = np.argsort([slope_norm(T) for T in maps.values()])
errors_at_4, needed = tails[in_order, 4], (tails[in_order] > 0.05).sum(axis=1)
rule = holds(
    "over five exact maps, the error at degree 4 rises with the MSI", np.all(np.diff(errors_at_4) > 0)
)
words = " < ".join(f"{error:.2g}" for error in errors_at_4)
report.claim("A lower MSI means a lower truncation error", paper["Eq. 25"], words, rule, section=here)
rule = holds(
    "the degree needed for an error of 0.05 never falls as the MSI rises", np.all(np.diff(needed) >= 0)
)
words = ", ".join(str(degree) if degree <= 64 else "over 64" for degree in needed)
report.claim("Smoother maps give sparser expansions", paper["Section IV-E"], words, rule, section=here)

here, exponent = "The estimation error", rate(misses["predicted"], misses["error"])
rule = holds("the error goes as that root to a power from 0.7 to 1.3", 0.7 < exponent < 1.3)
report.claim("LASSO's error goes as sqrt(s0 log P / N)", paper["Eq. 26"], exponent, rule, section=here)
report.finding(
    "Without noise, LASSO recovers 12 of 286 coefficients from 200 runs: error", noiseless, section=here
)

totals = parts.groupby("degree")["total"].median()
rule = holds("with 100 runs, the error at degree 9 over that at degree 3 is below 1", totals[9] < totals[3])
statement, note = "For a rough map, raise the degree", "It helps only if the runs grow too."
report.claim(statement, paper["Eq. 27"], totals[9] / totals[3], rule, section="The three together", note=note)

# %% tags=["nbval-ignore-output"]
assert noiseless < 1e-6
report.check("truncation errors at degree 4", errors_at_4, rtol=1e-4)
report.check("flow errors", flow_terms.loc["error"], rtol=1e-4)
report.check("LASSO's error at 140 runs", errors[140]["LASSO"].median(), factor=5)
report.check("Flow-PCE's mean and deviation", table["Flow-PCE"][:2], rtol=0.1)
report.check("estimation error over its rate", (misses["error"] / misses["predicted"]).median(), factor=1.4)
report.finish()
