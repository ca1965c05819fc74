# %% [markdown]
# # How few simulations are enough, and how far can the answer be trusted?
#
# This notebook goes beyond *Flow-based Polynomial Chaos Expansion for Uncertainty Quantification in Power
# System Dynamic Simulation* (arXiv 2603.20472), on the case of its section V-C. Runs in about two minutes.
#
# **Answer.** A surrogate in the physical inputs, averaged over the data itself, is orders of magnitude more
# accurate than the paper's Algorithm 1 from the same number of runs. It also gives what an engineer asks
# next: error bars, the risk of crossing a limit, the share of operating points that fail, and which input
# is to blame.

# %%
import warnings

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import seaborn as sns
from scipy.signal import lfilter

import uqlib as uq
from uqlib.chaos import latent_design, nirmse
from uqlib.inputs.synthetic import bimodal_law
from uqlib.report import COLOURS, Report, size
from uqlib.report.grids import ieee14
from uqlib.report.references import simulate_all
from uqlib.study import FailedRunsWarning

# %% tags=["parameters"]
seed = 0
rows = size(30_000, quick=2_000)
budgets = size([35, 70, 140, 280], quick=[35, 70])
designs = size(10, quick=2)
flow_steps = size(3000, quick=100)
stressed_budget = size(150, quick=70)
risks = size([0.1, 0.01, 0.001], quick=[0.01])

# %%
report = Report("08_fewer_simulations")
law, grid, output = bimodal_law(), ieee14(), "relative_angle"
data = law.sample(rows, seed)

# %% [markdown]
# ## Error against runs
#
# The output is the angle of machine 2 relative to machine 1. The reference is a real simulation of *every
# row of the data*. Each method is then judged on what it can control; that the data is itself a finite
# sample is a separate error, which we come back to.


# %%
def relative_angle(samples):
    return simulate_all(grid, samples)[output].values


every_row = relative_angle(data)
true_mean, true_std = every_row.mean(axis=0), every_row.std(axis=0)


def error(mean, std):
    return nirmse(mean, std, true_mean, true_std).total


# %% [markdown]
# Five methods get the same budgets. Monte Carlo averages runs at random rows, and Sobol averages runs at
# evenly spread latent points sent through the flow. Copula-PCE and Flow-PCE are Algorithm 1 as in
# [notebook 03](03_multimodal.ipynb). Ours is `uq.propagate` with no `method`.

# %%
flow = uq.fit_flow(data, bounds=law.bounds, layers=5, gaussianise=False, seed=seed, steps=flow_steps)
copula = uq.fit_copula(data, bounds=law.bounds)


def averaged(samples):
    runs = relative_angle(samples)
    return error(runs.mean(axis=0), runs.std(axis=0, ddof=1))


def propagated(budget, design, **keywords):
    result = uq.propagate(relative_angle, data, budget=budget, seed=design, **keywords)
    return error(result.mean, result.std)


methods = {
    "Monte Carlo": lambda n, design: averaged(np.random.default_rng(design).permutation(data)[:n]),
    "Sobol": lambda n, design: averaged(flow.to_physical(latent_design(n, 3, "sobol", design))),
    "Copula-PCE": lambda n, design: propagated(n, design, method="copula-pce", input_model=copula),
    "Flow-PCE": lambda n, design: propagated(n, design, method="flow-pce", input_model=flow),
    "Ours": propagated,
}

# %% tags=["nbval-ignore-output"]
errors = pd.DataFrame(
    {"method": name, "runs": n, "NIRMSE": method(n, 1000 * (seed + 1) + design)}
    for name, method in methods.items()
    for n in budgets
    for design in range(designs)
)
medians = errors.pivot_table("NIRMSE", "method", "runs", "median", sort=False)
medians.map("{:.1e}".format)

# %% tags=["summary"]
axes = sns.lineplot(
    errors,
    x="runs",
    y="NIRMSE",
    hue="method",
    palette=COLOURS,
    estimator="median",
    errorbar=("pi", 80),
    marker="o",
)
axes.set(xscale="log", yscale="log", xlabel="simulations", ylabel="NIRMSE against all rows")
axes.set_xticks(budgets, budgets)
axes.set_xticks([], minor=True)
sns.move_legend(axes, "center left", bbox_to_anchor=(1, 0.5), title=None)
plt.show()

# %% [markdown]
# Lines are medians over the designs, and bands hold 80% of them. Neither form of Algorithm 1 beats plain
# Sobol points. Ours starts far below where the others end.
#
# ## Why
#
# The grid responds smoothly to its physical inputs. A map from one Gaussian onto two modes has to jump
# across the gap between them, so the same response, seen from the latent space, has a cliff in it. Below,
# each dot is one row of the data, against the direction that best explains it in each space.

# %%
moment = int(true_std.argmax())
shown, angle = data[:1500], every_row[:1500, moment]
figure, panels = plt.subplots(1, 2, sharey=True, figsize=(9, 3.4))
spaces = {"physical inputs": (shown, "Ours"), "flow's latent inputs": (flow.to_latent(shown), "Flow-PCE")}
for axes, (space, (points, method)) in zip(panels, spaces.items(), strict=True):
    centred = points - points.mean(axis=0)
    along = centred @ np.linalg.lstsq(centred, angle)[0]
    axes.scatter(along / along.std(), angle, s=4, color=COLOURS[method], label=method)
    axes.set_xlabel(f"best direction in the {space}")
    axes.legend(markerscale=3)
panels[0].set_ylabel(f"angle at {grid.time[moment]:.1f} s (rad)")
plt.show()

# %% [markdown]
# Algorithm 1 pays for that cliff because it wants the moments in closed form, which needs independent
# inputs. But a surrogate is cheap enough to evaluate at every row of the data, and then no model of the
# inputs is needed at all. The idea is due to Torre, Marelli, Embrechts and Sudret (arXiv 1808.03216). We
# add three things:
#
# 1. **A design** of data rows, each picked to remove the most uncertainty over all rows.
# 2. **Several candidates**: a sparse polynomial that grows its own degree, and kernels of different
#    smoothness. They are blended by their errors on held-out runs.
# 3. **A correction**: the variance that the held-out residuals show to be missing is added back.

# %% tags=["nbval-ignore-output"]
result = uq.propagate(grid, data, budget=70, seed=seed, progress=False)
pd.DataFrame(result.candidates[output], index=["held-out error", "weight"]).T.map("{:.2g}".format)

# %% [markdown]
# The held-out residuals also bound the error, so a tolerance can stand in for the budget. Runs are then
# added until the bound is met.

# %% tags=["nbval-ignore-output"]
enough = uq.propagate(relative_angle, data, tolerance=1e-3, seed=seed)
assert error(enough.mean, enough.std) < 1e-3
print(f"{len(enough.runs)} runs: bound {enough.error:.1e}, true error {error(enough.mean, enough.std):.1e}")

# %% [markdown]
# ## Where ours fails
#
# All of the gain comes from smoothness. Here are four responses to the same data, each with 70 runs: the
# first is smooth, the second jumps, the third oscillates faster than the runs can follow, and the last hides
# a narrow spike at the heart of one mode.

# %% tags=["nbval-ignore-output"]
responses = {
    "smooth": lambda x: np.exp(x.sum(axis=1)),
    "jump": lambda x: x[:, 0] + (x[:, 1] ** 2 + x[:, 2] ** 2 > 0.9),
    "fast oscillation": lambda x: 2 + np.sin(300 * x[:, 0] * x[:, 1]) * np.cos(200 * x[:, 2]),
    "narrow spike": lambda x: np.sin(x.sum(axis=1)) + 5 * (np.linalg.norm(x - 0.3, axis=1) < 0.02),
}


def trial(response, design):
    values, found = response(data), uq.propagate(response, data, budget=70, seed=design)
    drawn, truth = np.random.default_rng(design).choice(values, 70), (values.mean(), values.std())
    ours = nirmse(found.mean, found.std, *truth).total
    monte_carlo = nirmse(drawn.mean(), drawn.std(ddof=1), *truth).total
    return {"our error": ours, "our own bound": found.error, "Monte Carlo's error": monte_carlo}


hard = pd.DataFrame(
    {name: pd.DataFrame(trial(f, seed + k) for k in range(designs)).median() for name, f in responses.items()}
).T
hard.map("{:.1e}".format)

# %% [markdown]
# On the jump and the oscillation ours falls back towards Monte Carlo, and its bound says so. The spike is
# the real danger: if no run lands on it, ours is wrong *and confident*. No method can report what none of
# its runs has seen; only a larger budget, or knowing the physics, guards against that.
#
# ## A stressed grid: the share that fails comes first
#
# Now a fault at bus 2 is held long enough for some operating points to lose synchronism. The data becomes
# a time series too, as real records are: we send an autocorrelated latent series through the flow.

# %%
stressed = ieee14(
    capacity=0.8,
    events=[uq.BusFault(2, 1.0, 1.12, 0.03)],
    outputs={"angle": uq.RotorAngle("GENROU_1", reference="GENROU_2")},
    t_end=4.0,
)
persistence = 0.9
shocks = np.random.default_rng(seed).standard_normal((rows + 100, 3))
record = flow.to_physical(lfilter([np.sqrt(1 - persistence**2)], [1, -persistence], shocks, axis=0)[100:])

# %% [markdown]
# `propagate` warns when runs fail, and turns part of its budget to finding the edge of the region that
# fails. To check it, we again simulate every row.

# %% tags=["nbval-ignore-output"]
with warnings.catch_warnings(action="ignore", category=FailedRunsWarning):
    study = uq.propagate(stressed, record, budget=stressed_budget, seed=seed, progress=False)
reference = stressed.simulate(record, engine="ensemble", progress=False)
fails = reference["status"].values != "ok"
survivors = reference["angle"].values[~fails]
causes = pd.Series(reference["status"].values[fails]).value_counts() / rows
print(study, f"\nSimulating every row: {fails.mean():.3g} fail:", causes.round(5).to_dict())

# %%
axes = plt.gca()
axes.scatter(*record[~fails][:4000, :2].T, s=3, color="0.85", label="rows that survive")
axes.scatter(*record[fails][:400, :2].T, s=3, color=COLOURS["Copula"], label="rows that fail")
axes.scatter(
    *study.runs.samples[~study.runs.failed, :2].T, s=14, color=COLOURS["Ours"], label="runs that survive"
)
axes.scatter(
    *study.runs.samples[study.runs.failed, :2].T, s=18, color="k", marker="x", label="runs that fail"
)
axes.set(xlabel=r"$\xi_1$ (share of capacity)", ylabel=r"$\xi_2$ (share of capacity)")
axes.legend(loc="center left", bbox_to_anchor=(1, 0.5), markerscale=1.5)
plt.show()

# %% [markdown]
# When the three plants produce little, machine 1 carries the load and falls out of step. Runs crowd along
# that edge, so the share of *runs* that fail says nothing; `study.failure` is the share of *rows*. A few rows
# fail in the opposite corner too, where the plants produce more than the load can take. Like the spike above,
# so small a pocket is found only if a run happens to land in it.
#
# Every other statistic now describes the survivors only, and is labelled so.

# %%
study.mean.attrs

# %% [markdown]
# ## Bands and their two errors
#
# Quantiles over time show the spread better than a standard deviation can, as the response has two modes.
# Each statistic has two errors. More runs shrink the surrogate's; only a longer record shrinks the data's,
# and autocorrelated rows are worth far fewer independent ones.

# %%
levels, time = [0.01, 0.25, 0.75, 0.99], stressed.time
bands = study.quantile(levels)["angle"].values
figure, (left, right) = plt.subplots(1, 2, figsize=(10, 3.6))
left.fill_between(time, bands[0], bands[3], color=COLOURS["Ours"], alpha=0.25, lw=0, label="1% to 99%")
left.fill_between(time, bands[1], bands[2], color=COLOURS["Ours"], alpha=0.5, lw=0, label="25% to 75%")
lines = left.plot(time, np.quantile(survivors, levels, axis=0).T, "--", color=COLOURS["Reference"], lw=0.8)
lines[0].set_label("every row simulated")
left.set(xlabel="time (s)", ylabel="machine 1's lead over 2 (rad)", title="Among survivors")
for source, colour in (("data", COLOURS["Data"]), ("surrogate", COLOURS["Ours"])):
    low, high = study.mean_interval(source=source)
    right.semilogy(time, (high - low)["angle"] / 2, color=colour, label=f"{source}: half of the 95% interval")
missed = np.abs(study.mean["angle"] - survivors.mean(axis=0))
right.semilogy(time, missed, "--", color=COLOURS["Reference"], lw=0.8, label="true error against every row")
right.set(
    xlabel="time (s)",
    ylabel="error of the mean (rad)",
    title=f"{rows:,} rows are worth {study.effective_rows:,.0f}",
)
for axes in (left, right):
    axes.legend(loc="upper center", bbox_to_anchor=(0.5, -0.2))
plt.show()

# %% [markdown]
# The data's error is the larger, so more simulations would be wasted on the mean. How often the intervals
# cover the truth in repeated studies is measured in the [benchmarks](../docs/benchmarks.md).
#
# ## The risk of crossing a limit
#
# A surrogate is least sure in the tails. `exceedance` therefore simulates the rows whose predicted peak is
# too close to the limit to call, refits, and repeats. We set limits that ever fewer survivors cross.

# %% tags=["nbval-ignore-output"]
peaks = survivors.max(axis=1)


def risk_row(risk):
    limit = np.quantile(peaks, 1 - risk)
    found = study.exceedance(limit)
    return {
        "limit (rad)": limit,
        "every row": (peaks > limit).mean(),
        "ours": float(found),
        "surrogate's interval": "{:.2g} to {:.2g}".format(*found.interval(source="surrogate")),
        "with the data's": "{:.2g} to {:.2g}".format(*found.interval()),
        "runs in all": len(study.runs) + found.runs,
    }


tails = pd.DataFrame(map(risk_row, risks))
tails.round(5)

# %% [markdown]
# For the rarest event the record, not the surrogate, is what limits the answer: the few rows that cross
# come in spells. To rank contingencies, pass `count_failed=True`, which counts a lost machine as a crossing.
#
# ## Which input drives it?
#
# Sobol indices need independent inputs, and those of a flow's latent variables belong to no plant. A
# Shapley effect is the variance that knowing an input explains, averaged over the orders in which one could
# learn the inputs. The effects sum to one under any dependence.

# %%
shares = study.shapley(over_time=True)["angle"]
names = [r"$\xi_1$: machine at bus 2", r"$\xi_2$: machine at bus 3", r"$\xi_3$: solar plant at bus 8"]
axes = plt.gca()
axes.stackplot(time, shares, labels=names, alpha=0.85)
axes.set(xlabel="time (s)", ylabel="share of the angle's variance", xlim=(0, time[-1]), ylim=(0, 1))
axes.legend(loc="center left", bbox_to_anchor=(1, 0.5))
plt.show()

# %% tags=["nbval-ignore-output"]
low, high = study.shapley_interval()
pd.DataFrame(
    {"share": study.shapley()["angle"], "low": low["angle"], "high": high["angle"]}, study.input_names
).round(3)

# %% [markdown]
# The plant at bus 2 leads, as it is one end of the angle. The others are not far behind: all three move
# between the two modes together, so each one tells most of what the others do. A Shapley effect measures
# what an input *tells* about the output, not what changing it alone would do.
#
# ## Findings

# %%
at_70 = errors[errors["runs"] == 70].groupby("method")["NIRMSE"].apply(np.array)
gain = np.median(at_70["Flow-PCE"]) / np.median(at_70["Ours"])
here, case = "Error against runs", "on the 14-bus relative angle with bimodal data and 70 runs"
report.finding(f"NIRMSE of the default method {case}", at_70["Ours"], section=here)
report.finding(f"Flow-PCE's median error over the default's {case}", gain, section=here)

spike = hard.loc["narrow spike"]
statement = "A narrow spike that no run lands on: the default's true error over its own bound"
report.finding(statement, spike["our error"] / spike["our own bound"], section="Where ours fails")

statement = "Share of a stressed 14-bus grid's operating points that fail"
ours = f"{study.failure:.3g} from {len(study.runs)} runs; {fails.mean():.3g} from all {rows:,}"
report.finding(statement, ours, section="A stressed grid: the share that fails comes first")

rarest = tails.iloc[-1]
statement = "Probability of a rare peak angle on the stressed grid"
ours = f"{rarest['ours']:.3g} from {rarest['runs in all']} runs; {rarest['every row']:.3g} from all {rows:,}"
report.finding(statement, ours, section="The risk of crossing a limit")

# %% tags=["nbval-ignore-output"]
assert np.median(at_70["Ours"]) <= 1e-3 and gain >= 10
assert abs(rarest["ours"] / rarest["every row"] - 1) <= 0.2
assert abs(study.failure - fails.mean()) < 0.015
report.check("our median NIRMSE at 70 runs", np.median(at_70["Ours"]), factor=10)
report.check("largest standard deviation of the angle", true_std.max(), rtol=0.1)
report.check("Shapley effects", study.shapley()["angle"].values, atol=0.05)
report.finish()
