# %% [markdown]
# # Can an ensemble of PINNs say how well it knows a machine's inertia?
#
# Sections II to IV of *PINNs-Based Uncertainty Quantification for Transient Stability Analysis* (arXiv
# 2311.12947), on its 1-bus system. Runs in about a minute.
#
# **Answer.** The ensemble finds the inertia, but its spread reflects how its members were set up, not what the
# data allows. One PINN, trained with the right weights, reaches the statistical limit and knows its own error.

# %%
import time as clock
import warnings

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import seaborn as sns
import torch
from scipy.stats import norm

import uqlib as uq
from uqlib.report import COLOURS, Paper, Report, size
from uqlib.report.claims import holds, not_checkable, within
from uqlib.swing import SwingWarning, noisy_record, one_bus
from uqlib.swing.ensemble import Member, ensemble_estimate, paper_member

# %% tags=["parameters"]
seed = 0
collocation_points = size(9000, quick=400)
steps = size(10, quick=0)  # on all points, after a warm-up on a few hundred
records = size(50, quick=8)  # for each setting of noise and labels
ensembles = size(10, quick=1)  # of those records, how many also get an ensemble

# %%
report, paper = Report("06_epinn_one_bus"), Paper("e-pinn")
torch.set_num_threads(1)  # the matrices are too small to share out

# %% [markdown]
# ## The swing equation
#
# A rotor with inertia $m$ and damping $d$ speeds up when its mechanical power $P$ exceeds its electrical power
# (eq. 1). Against an infinite bus, over a lossless line, the network power of eq. 2 is a single sine:
#
# $$m\,\ddot\delta + d\,\dot\delta + b\sin\delta = P.$$
#
# The data set has 100 trajectories of 201 steps, one for each $P$. The task is to recover $m$ from some of it.

# %%
system = one_bus()
time, power, angle = grid = system.grid()
inertia = system.inertia[0]
trajectories = angle.reshape(100, 201)
trajectories.shape

# %%
colours = plt.cm.ScalarMappable(plt.Normalize(0.08, 0.18))
for row in range(0, 100, 9):
    plt.plot(system.time, trajectories[row], color=colours.to_rgba(system.power[row, 0]))
plt.colorbar(colours, ax=plt.gca(), label="mechanical power (p.u.)")
plt.gca().set(xlabel="time (s)", ylabel="rotor angle (rad)")
plt.show()

# %% [markdown]
# Each rotor overshoots, then settles where $b \sin\delta = P$. The inertia shows only in the swing: once the
# rotor is at rest, any $m$ fits.

# %%
assert np.allclose(0.2 * np.sin(trajectories[:, -1]), system.power[:, 0], atol=0.005)

# %% [markdown]
# ## One member
#
# A member is two networks of $(t, P)$: one for the angle and one for the inertia. Eq. 4 adds two mean squares
# with equal weights: the angle's miss at the labels, and the swing equation's residual $f$ at collocation
# points, where no label is needed.

# %% tags=["nbval-ignore-output"]
labels = noisy_record(grid, 400, noise=0.01, seed=seed)
collocation = time[::53], power[::53]
member = Member(system, seed).fit(labels, collocation, steps=60)

misses, residuals = member.label_residual(*labels), member.swing_residual(*collocation)
loss = (misses**2).mean() + (residuals**2).mean()
assert np.isclose(loss.item(), member.loss(labels, collocation))
print(f"loss {loss.item():.1e}")

# %% [markdown]
# The paper leaves these open:
#
# | Open | Our choice |
# |---|---|
# | Damping, line and initial state | $d = 0.15$, $b = 0.2$, $\delta = \dot\delta = 0.1$ at $t = 0$, which match the data published with *Physics-Informed Neural Networks for Power Systems* |
# | Networks | Two tanh layers of 10 units for the angle; one of 4 for the inertia's logarithm, which starts near $m = 1$ |
# | Optimiser | Levenberg-Marquardt, first on 400 points, then on all |
# | Noise | Gaussian, 0 to 5% of the angle's root mean square; angles at $t = 0$ are always labelled |
# | Power ranges | Each member loses up to a tenth of the range at either end |
# | One inertia from a function of $(t, P)$ | Its mean over the grid |
# | Confidence interval | $\mu \pm 1.96\sigma$ from the Gaussian of eq. 5 |
#
# ## The ensemble
#
# Six members differ in noise, power range, share of labels and initial weights.

# %%
settings = pd.DataFrame(
    {
        "noise": [0.0, 0.01, 0.02, 0.03, 0.04, 0.05],
        "share": [0.25, 0.40, 0.50, 0.30, 0.45, 0.35],
        "lowest": [0.0, 0.05, 0.0, 0.1, 0.02, 0.08],
        "highest": [1.0, 1.0, 0.92, 0.95, 0.9, 0.98],
    }
)
members = [
    paper_member(system, grid, **row, points=collocation_points, steps=steps, seed=(seed, index))
    for index, row in settings.iterrows()
]

# %% tags=["nbval-ignore-output"]
fields = np.array([member.inertia(time, power)[:, 0] for member in members])
errors = np.array([np.linalg.norm(m.angle(time, power) - angle) / np.linalg.norm(angle) for m in members])
settings.assign(inertia=fields.mean(axis=1), angle_error=errors).round(4)

# %% [markdown]
# Eq. 5 turns the members into a Gaussian, with their mean and their $1/n$ variance.

# %% tags=["nbval-ignore-output"]
estimates = fields.mean(axis=1)
mu = estimates.mean()
sigma = np.sqrt((estimates**2 - mu**2).mean())
ensemble = ensemble_estimate(estimates)
assert np.allclose([mu, sigma], [ensemble.value, ensemble.std])
print(ensemble)

# %%
published = paper["Figure 2", "1-bus", "mean"], paper["Figure 2", "1-bus", "std"]
figure, (left, right) = plt.subplots(1, 2, figsize=(9, 3.4))
values = np.linspace(0.27, 0.53, 400)
left.plot(values, norm.pdf(values, *map(float, published)), color=COLOURS["Paper"], label="Paper")
left.plot(values, norm.pdf(values, mu, sigma), color=COLOURS["E-PINN"], label="E-PINN")
left.plot(estimates, 0 * estimates, "o", color=COLOURS["E-PINN"], label="its members")
left.axvline(inertia, color=COLOURS["Truth"], linewidth=1, label="Truth")
left.set(xlabel="inertia (p.u. s²/rad)", ylabel="density", title="Figure 2a")
left.legend()
over_time = fields.reshape(6, 100, 201).mean(axis=1)
right.plot(system.time, over_time.T, color=COLOURS["E-PINN"], linewidth=1, label=["members"] + 5 * [None])
right.axhline(inertia, color=COLOURS["Truth"], linewidth=1, label="Truth")
right.set(xlabel="time (s)", ylabel="inertia (p.u. s²/rad)", title="What the inertia networks learn")
right.legend()
plt.show()

# %% [markdown]
# The Gaussian covers the truth. The right panel shows where its width comes from: the true inertia is one
# number, but each network is free to wander where the record says little: at the very start, and once the
# rotor has nearly stopped accelerating.
#
# ## One record is enough
#
# The ensemble needs clean data to add noise to. An engineer has one noisy record. `uq.identify_swing` trains
# one PINN on it, with three changes:
#
# 1. The inertia is a number, not a network.
# 2. The residual's weight rises until noise can no longer bend the solution. With equal weights the network
#    follows the noise a little, and the cheapest way to excuse that is a smaller $m$.
# 3. The angle is a chain of small tanh networks, one for each half swing. They share a fixed hidden layer, so
#    only output weights are trained, and a long record is no harder than a short one.
#
# The interval comes from how sharply the loss rises with $m$. Nothing but the line's strength is given here.

# %% tags=["nbval-ignore-output"]
record = noisy_record(grid, 200, noise=0.05, seed=seed)
fit = uq.identify_swing(record[0], record[1][:, 0], record[2][:, 0], coupling=0.2)
fit

# %% [markdown]
# ## Accuracy and coverage
#
# No unbiased method can beat the Cramér-Rao bound, which depends only on how much the angle moves with $m$.
# The classical way to reach it is *shooting*: integrate the equation, and adjust $m$ by least squares. We give
# each method the same records, with damping and initial state known.


# %%
def identified(record, method):
    fit = uq.identify_swing(*record, coupling=0.2, damping=0.15, initial=(0.1, 0.1), method=method)
    return fit.inertia[0]


def ensemble_on(record):
    """The paper's ensemble on one record: members differ in their labels and their initial weights."""
    subsets = [np.random.default_rng(k).permutation(len(record[0]))[: 100 + 20 * k] for k in range(6)]
    trained = [
        Member(system, k).fit([part[rows] for part in record], collocation, 45)
        for k, rows in enumerate(subsets)
    ]
    return ensemble_estimate([member.inertia(time[::7], power[::7]).mean() for member in trained])


def trial(method, labels, noise, index):
    record = noisy_record(grid, labels, noise, (seed, labels, round(100 * noise), index))
    start = clock.perf_counter()
    estimate = ensemble_on(record) if method == "E-PINN" else identified(record, method.lower())
    low, high = estimate.interval(0.95)
    row = {"labels": labels, "noise": noise, "method": method, "seconds": clock.perf_counter() - start}
    return row | {"value": estimate.value, "low": low, "high": high}


# %%
cases = [(200, 0.01), (200, 0.05), (5025, 0.01), (5025, 0.05)]
trials = pd.DataFrame(
    [
        trial(method, *case, index)
        for case in cases
        for method in ("PINN", "Shooting")
        for index in range(records)
    ]
    + [trial("E-PINN", 200, 0.05, index) for index in range(ensembles)]
)

# %% tags=["nbval-ignore-output"]
bounds = {case: system.cramer_rao(*case)[0] for case in cases}
bound = np.array([bounds[case] for case in zip(trials.labels, trials.noise, strict=True)]) * inertia
scores = trials.assign(
    error=((trials.value - inertia) / bound) ** 2,
    width=(trials.high - trials.low) / (2 * 1.96 * bound),
    covered=(trials.low < inertia) & (inertia < trials.high),
).groupby(["labels", "noise", "method"])
table = pd.DataFrame(
    {
        "records": scores.size(),
        "error / bound": np.sqrt(scores.error.mean()),
        "width / bound": scores.width.median(),
        "coverage": scores.covered.mean(),
        "seconds": scores.seconds.median(),
    }
)
table.round(2)

# %% tags=["summary"]
shown = trials.query("labels == 200 and noise == 0.05").groupby("method").head(10)
for offset, (method, rows) in zip((0, 0.22, -0.22), shown.groupby("method", sort=False), strict=True):
    spans, places = [rows.value - rows.low, rows.high - rows.value], np.arange(1, len(rows) + 1) + offset
    plt.errorbar(places, rows.value, spans, fmt="o", markersize=4, color=COLOURS[method], label=method)
plt.axhline(inertia, color=COLOURS["Truth"], linewidth=1, label="Truth")
plt.gca().set(xlabel="record (200 labels, 5% noise)", ylabel="inertia, with 95% interval (p.u. s²/rad)")
sns.move_legend(plt.legend().axes, "upper left", bbox_to_anchor=(1, 1))
plt.show()

# %% [markdown]
# The PINN and shooting give the same answer, as they should: with a stiff residual, both minimise the labels'
# squared error over solutions of the equation. The ensemble sits too low, because of its equal weights. Its members
# all share that bias and that one record, so their spread can measure neither. These few records only
# illustrate; the [benchmarks](../docs/benchmarks.md) use 300 for each setting.
#
# ## Where it stops
#
# A rotor at rest says nothing about its inertia, and a wrong line fits no inertia. Both get a warning and no
# confident number.

# %% tags=["nbval-ignore-output"]
late = time > 17
noisy = angle[:, 0] + np.random.default_rng(seed).normal(0, 0.02, len(time))
one = power[:, 0] == power[0, 0]
with warnings.catch_warnings(action="ignore", category=SwingWarning):
    at_rest = uq.identify_swing(time[one & late], noisy[one & late], 0.08, coupling=0.2)
    wrong_line = uq.identify_swing(time[one], noisy[one], 0.08, coupling=0.22)
print(at_rest, wrong_line, sep="\n\n")

# %%
at_rest.status, wrong_line.status

# %% [markdown]
# ## Claims

# %%
here = "The ensemble"
report.claim("Mean inertia of the 1-bus ensemble", published[0], mu, within(percent=5), section=here)

statement = "Standard deviation of the 1-bus ensemble"
note = "The spread is set by the members' noise and training, which the paper does not give."
report.claim(statement, published[1], sigma, within(factor=2), section=here, note=note)

low, high = ensemble.interval(0.95)
rule = holds("the true inertia lies within 1.96 standard deviations", low < inertia < high)
statement = "The 1-bus Gaussian covers the truth"
report.claim(statement, paper["Figure 2"], f"{low:.3f} to {high:.3f}", rule, section=here)

# %%
here = "Accuracy and coverage"
_, error, width, coverage, seconds = table.loc[200, 0.05, "E-PINN"]
text = "covers at least 80% of records, at no more than twice the width that the data allows"
rule = holds(text, coverage >= 0.8 and width <= 2, trend=coverage >= 0.8)
statement = "The ensemble's interval tells how accurate the estimate is"
ours = f"error {error:.1f} and width {width:.1f} times the bound; covers {coverage:.0%} of {ensembles}"
note = "On records of 200 noisy labels, a harder setting than the paper's. All members share one bias."
report.claim(statement, paper["Section III-B"], ours, rule, section=here, note=note)

rule = not_checkable("the paper gives neither a time nor a baseline")
ours = f"{seconds / table.seconds[200, 0.05, 'Shooting']:.0f} times the time of shooting"
report.claim("E-PINNs reduce the computational load", paper["Abstract"], ours, rule, section=here)

pinn, sharpest = table.xs("PINN", level="method"), bounds[5025, 0.05] * inertia
for statement, ours in {
    "1-bus inertia from one PINN: error over the Cramér-Rao bound": pinn["error / bound"],
    "1-bus inertia from one PINN: coverage of 95% intervals": pinn.coverage,
    "The paper's 1-bus spread over that bound, at 5% noise and 25% labels": float(published[1]) / sharpest,
}.items():
    report.finding(statement, ours, section=here)

# %% tags=["nbval-ignore-output"]
values = trials.groupby("method").value
report.check("a simulated trajectory", trajectories[50, [10, 50, 200]], rtol=1e-6)
report.check("Cramér-Rao bounds", list(bounds.values()), rtol=1e-3)
report.check("ensemble mean", mu, rtol=0.2)
report.check("median angle error of the members", np.median(errors), factor=3)
report.check("mean of the PINN's inertias", values.get_group("PINN").mean(), rtol=0.015)
report.check("the PINN's widths over the bound", pinn["width / bound"], rtol=0.15)
assert np.allclose(values.get_group("PINN"), values.get_group("Shooting"), rtol=1e-3)
report.finish()
