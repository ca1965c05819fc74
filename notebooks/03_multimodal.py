# %% [markdown]
# # What goes wrong on bimodal data, and for whom?
#
# Section V-C of *Flow-based Polynomial Chaos Expansion for Uncertainty Quantification in Power System Dynamic
# Simulation* (arXiv 2603.20472). Runs in about a minute.
#
# **Answer.** The copula gets the distribution wrong, as the paper says, and the flow gets it right. But the flow hands
# the polynomials a step, which they fit badly. So the winner depends on the angle that is watched. A one-line correction
# gives the flow back most of what it loses.
#
# Wind tends to blow everywhere or nowhere, so injections cluster in regimes, or *modes*. We keep the grid of the
# [previous notebook](02_copula_baseline.ipynb), and change only the data. Here we look closely at two angles, picked
# because they disagree. The verdict on the paper's Table II needs all of them, and is in
# [notebook 12](12_flow_map.ipynb).

# %%
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from scipy import stats

from uqlib.chaos import Basis, fit_expansion, latent_design
from uqlib.inputs import fit_copula, fit_paper_flow, kl_divergence, wasserstein
from uqlib.inputs.synthetic import bimodal_law
from uqlib.report import COLOURS, Paper, Report, size
from uqlib.report.comparison import over_seeds, score_maps
from uqlib.report.flow_figures import plot_pairs, plot_statistics
from uqlib.report.grids import ieee14_angles
from uqlib.report.references import simulate_all, simulate_references

# %% tags=["parameters"]
seed = 0
repeats = size(5, quick=1)  # seeds, each with its own data, flow and design
rows = size(30_000, quick=5_000)  # observations of the inputs
flow_steps = size(3_000, quick=150)  # at most; training stops once held-out rows gain no more
disturbance = "reclosing"  # or "two trips", "plant trip"
angle = "raw 2"  # machine 2's; also "2 - COI", "2 - 1" and so on
other_angle = "3 - 2"  # machine 3's lead over machine 2
degree = 4
runs = size(1024, quick=256)
reference_points = size(1024, quick=128)  # in each of the reference's eight sets of Sobol points

# %%
report, paper = Report("03_multimodal"), Paper("flow-pce")
seeds = range(seed * repeats, (seed + 1) * repeats)
grid, law, basis = ieee14_angles(disturbance), bimodal_law(), Basis.hermite(3, degree)

# %% [markdown]
# ## Two modes
#
# The true distribution is an equal mixture of two round normal clouds, cut to the unit cube (eqs. 29-31):
#
# $$p(\xi) \propto \mathcal N(\xi;\ \mu_1,\ 0.02\,I) + \mathcal N(\xi;\ \mu_2,\ 0.02\,I),$$
#
# with $\mu_1 = (0.25, 0.30, 0.35)$ and $\mu_2 = (0.75, 0.70, 0.65)$.

# %%
datasets = {s: law.sample(rows, s) for s in seeds}
maps = {}
for s, data in datasets.items():
    maps["copula", s] = fit_copula(data, bounds=law.bounds, seed=s)
    maps["flow", s] = fit_paper_flow(data, bounds=law.bounds, steps=flow_steps, seed=s)

# %% [markdown]
# A copula also needs a model of each input alone, its *marginal*, and the paper does not say which it used. Ours follow
# the data. The paper describes its copula as a single ellipse, which suggests marginals with one peak, so we add a copula
# whose marginals are beta distributions.


# %%
class BetaCopula:
    dim = 3

    def __init__(self, data):
        self.marginals = [stats.beta(*stats.beta.fit(column, floc=0, fscale=1)) for column in data.T]
        scores = [stats.norm.ppf(m.cdf(column)) for m, column in zip(self.marginals, data.T, strict=True)]
        self.factor = np.linalg.cholesky(np.corrcoef(scores))

    def to_physical(self, z):
        levels = stats.norm.cdf(self.factor @ z.T)
        return np.column_stack([m.ppf(level) for m, level in zip(self.marginals, levels, strict=True)])


maps |= {("beta copula", s): BetaCopula(data) for s, data in datasets.items()}

# %% tags=["modes"]
first, cloud = seeds[0], latent_design(100_000, 3, seed=seed)
names = {"beta copula": "Copula, beta marginals", "copula": "Copula", "flow": "Flow"}
plot_pairs(datasets[first], {name: maps[key, first].to_physical(cloud) for key, name in names.items()})
plt.show()

# %% [markdown]
# This is the paper's Figure 4. Contours enclose 40%, 75% and 95% of the points. With beta marginals the copula is one
# long ridge, much as the paper describes. With fitted marginals it keeps two peaks, and its fault is subtler: one correlation
# must serve both within the modes and between them, so it tilts each cloud. The flow finds both clouds as they are.
#
# The two measures of [notebook 02](02_copula_baseline.ipynb#Learning-the-inputs) agree. Entries are medians over the
# seeds. The *exact* $W_2$ matches 1,000 points one to one, so its floor is far higher.


# %% tags=["nbval-ignore-output"]
def misfit(model, seed):
    sliced = wasserstein(model, datasets[seed], sliced=True, seed=seed)
    exact = wasserstein(model, datasets[seed], n=1000, seed=seed)
    return [kl_divergence(law, model).value, *sliced, *exact]


columns = ["KL", "sliced W2", "its floor", "exact W2", "that one's floor"]
fits = pd.DataFrame(
    {(name, s): misfit(maps[name, s], s) for name in ("copula", "flow") for s in seeds}, columns
).T
fits.groupby(level=0).median().round(4)

# %% [markdown]
# As a density the flow wins by a wide margin. Does that reach the rotor angle?
#
# ## Two angles, two winners
#
# This is Algorithm 1 with each map. One latent design serves both, so the map is all that differs.

# %%
latents = latent_design(runs, 3, seed=first)
responses = {
    method: simulate_all(grid, maps[name, first].to_physical(latents))
    for name, method in [("copula", "Copula-PCE"), ("flow", "Flow-PCE")]
}
surrogates = {
    output: {method: fit_expansion(basis, latents, ran[output]) for method, ran in responses.items()}
    for output in (angle, other_angle)
}

# %%
references = simulate_references(grid, law, reference_points)
for output, fitted in surrogates.items():
    plot_statistics(references[output], fitted, f"Angle “{output}”")
    plt.show()

# %% [markdown]
# These are two versions of the paper's Figure 5, from the very same simulations. On machine 2's raw angle, both methods
# put the standard deviation a few percent too low. On machine 3's lead over machine 2, the copula is far off and the flow
# is close, as the paper describes.
#
# ## Why they differ
#
# Walk through the flow's latent space in a straight line from one mode to the other, and simulate on the way.

# %%
flow, data = maps["flow", first], datasets[first]
towards_high = flow.to_latent(data[data.mean(axis=1) > 0.5]).mean(axis=0)
distances = np.linspace(-3, 3, 121)
walk = np.outer(distances, towards_high / np.linalg.norm(towards_high))
injections = flow.to_physical(walk)
walked = simulate_all(grid, injections)

# %%
fig, axes = plt.subplots(2, 2, figsize=(9, 5.4), sharey="row", sharex="col")
for (left, right), (output, fitted) in zip(axes, surrogates.items(), strict=True):
    final, mean, std = walked[output][:, -1], references[output].mean[-1], references[output].std[-1]
    left.plot(injections.mean(axis=1), final, color=COLOURS["Truth"])
    right.plot(distances, final, color=COLOURS["Truth"], label="Simulator")
    right.plot(distances, fitted["Flow-PCE"](walk)[:, -1], "--", color=COLOURS["Flow-PCE"], label="Flow-PCE")
    left.set(ylabel=f"“{output}” at 10 s (rad)", ylim=(mean - 3.5 * std, mean + 3.5 * std))
left.set_xlabel(r"mean injection $\bar\xi$")
right.set_xlabel("distance along the latent line")
axes[0, 0].set_title("Against the inputs")
axes[0, 1].set_title("Against the latent variable")
axes[0, 1].legend()
plt.show()

# %% [markdown]
# Each row spans the same number of its angle's standard deviations. In the top row the angle follows the *total*
# injection. Against the inputs it is a gentle curve. Against the latent variable it has a step, where the flow hurries
# across the gap between the modes, and a polynomial of low degree cannot follow. The difficulty was not in the power
# system; the map put it there.
#
# In the bottom row the angle follows the *difference* between two injections, which is nearly the same in both modes. It
# has only a small step. Its variance comes from the scatter within each mode, and that is just what the copula's tilted
# clouds get wrong.
#
# ## Correcting the variance
#
# Why does the flow's standard deviation come out too *low*, the unsafe side for a risk study? Split the response into
# the polynomial $f$ and the residual $r = Y - f$. Then, whatever $f$ is,
#
# $$\operatorname{Var} Y = \underbrace{\operatorname{Var} f}_{\sum_{\alpha \ne 0} h_\alpha^2}
# + \operatorname{Var} r + 2 \operatorname{Cov}(r, f).$$
#
# The paper's eq. 12b is the first term alone. The second is what the polynomial cannot follow. The third is what LASSO's
# shrinkage took: it is zero for least squares. Neither is negative, and the runs that we already have estimate both.


# %%
def corrected_std(fit, values):
    fitted = fit(latents)
    residuals = values - fitted
    covariance = ((residuals - residuals.mean(axis=0)) * fitted).sum(axis=0) / (len(values) - 1)
    return np.sqrt(fit.variance + residuals.var(axis=0, ddof=1) + 2 * covariance)


fit = surrogates[angle]["Flow-PCE"]
assert np.allclose(corrected_std(fit, responses["Flow-PCE"][angle].values), fit.corrected_std)

# %% [markdown]
# **This correction is not in the paper.** It is the Monte Carlo variance with the polynomial as a *control variate*: the
# bulk is known in closed form, and only the remainder is sampled. Every `Expansion` has it as `corrected_std`. We give it
# to all three maps, and repeat the study for each seed.

# %%
errors = score_maps(grid, references, maps, basis, [runs], ["cross-validated"]).droplevel(["runs", "penalty"])

# %%
fig, axes = plt.subplots(1, 2, figsize=(9, 3.4), sharex=True, sharey=True)
for ax, output in zip(axes, surrogates, strict=True):
    for row, (key, name) in enumerate(names.items()):
        found, colour = errors.xs((key, output), level=("map", "angle")), COLOURS[name.partition(",")[0]]
        ax.plot(found["NIRMSE"], [row - 0.15] * repeats, "o", color=colour, markerfacecolor="none")
        ax.plot(found["corrected"], [row + 0.15] * repeats, "o", color=colour)
    ax.set(xscale="log", title=f"Angle “{output}”", xlabel=f"NIRMSE at {runs} runs", ylim=(2.5, -0.5))
ax.set_yticks(range(3), names.values())
ax.plot([], [], "o", color="0.3", markerfacecolor="none", label="the paper's eq. 12b")
ax.plot([], [], "o", color="0.3", label="corrected variance")
fig.legend(loc="outside lower center", ncols=2)
plt.show()

# %% [markdown]
# Each dot is one seed. Where there was a large step, the correction removes most of the flow's error, because the flow's
# distribution was right all along. Where the step was small, it helps some seeds and harms others.
# It does little for either copula: no formula for the variance can mend a wrong distribution.
#
# The copula's marginals might move the comparison too. Here is each copula's error over the flow's, by the paper's formula,
# for every angle.

# %% tags=["nbval-ignore-output"]
by_map = errors["NIRMSE"].unstack("map")
gains = pd.DataFrame({names[key]: by_map[key] / by_map["flow"] for key in ("copula", "beta copula")})
over_seeds(gains).T[list(references)].round(1)

# %% [markdown]
# Beta marginals are worse on some angles and better on others, and seldom change the winner. So they would not by
# themselves explain the paper's large gain. Elsewhere we keep the fitted marginals, which describe the data better.
#
# Two angles have given two answers, so no single set-up can judge the paper. [Notebook 12](12_flow_map.ipynb) runs them
# all, and [notebook 04](04_flow_selection.ipynb) asks whether a smoother flow would avoid the step.
#
# ## Claims

# %% tags=["nbval-ignore-output"]
report.finish(globals())
