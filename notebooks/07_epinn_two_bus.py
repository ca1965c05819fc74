# %% [markdown]
# # Two machines, and then a real grid: which inertias can a record reveal?
#
# Section IV of *PINNs-Based Uncertainty Quantification for Transient Stability Analysis* (arXiv 2311.12947), on
# its 2-bus system, and then a machine's own meters in a simulated four-machine grid. Runs in about a minute.
#
# **Answer.** The paper's angle errors reproduce. The inertia of the machine that moves is known far better than
# the paper found, that of the other only weakly, and PMU-style records give $H$ with no network model at all.

# %%
import warnings

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import torch
from scipy.stats import norm

import uqlib as uq
from uqlib.report import COLOURS, Paper, Report, size
from uqlib.report.claims import at_most, holds, within
from uqlib.swing import Network, SwingWarning, noisy_record, two_bus
from uqlib.swing.ensemble import ensemble_estimate, paper_member

# %% tags=["parameters"]
seed = 0
collocation_points = size(9000, quick=400)
steps = size(8, quick=0)  # on all points, after a warm-up on a few hundred
records = size(30, quick=4)  # for each setting of noise and labels
metered_records = size(10, quick=2)

# %%
report, paper = Report("07_epinn_two_bus"), Paper("e-pinn")
torch.set_num_threads(1)  # the matrices are too small to share out

# %% [markdown]
# ## Two coupled machines
#
# Eq. 2 gives each machine's electrical power from the admittance matrix $Y$ and its local load:
#
# $$P_{e,i} = V_i \sum_n |Y_{in}|\, V_n \cos(\delta_i - \delta_n - \arg Y_{in}) + P_{l,i}.$$
#
# For one lossless line of susceptance $b$, the sum is $\pm b\sin(\delta_1 - \delta_2)$.

# %%
line = Network.from_admittance(0.2j * np.array([[-1, 1], [1, -1]]), voltages=[1, 1])
assert np.allclose(line.power([0.5, 0.1]), 0.2 * np.sin([0.4, -0.4]))

# %% [markdown]
# The paper gives the line, the loads at bus 2 and the inertia $m_2$. The rest is our choice: $m_1 = 0.4$ and
# $d = 0.15$ as on one bus, mechanical powers of 0.10 and 0.91, and both machines at rest, 30 degrees apart.
# That is an equilibrium for the middle load, so each trajectory is a step in load. Networks and training are as
# in [notebook 06](06_epinn_one_bus.ipynb), with one pair of networks for each machine.

# %%
system = two_bus()
time, power, angle = grid = system.grid()
loads = 0.91 - system.power[:, 1]
system.inertia.round(6)

# %% [markdown]
# ## The ensemble
#
# Three members differ in noise, range of loads, share of labels and initial weights.

# %%
settings = pd.DataFrame(
    {
        "noise": [0.01, 0.03, 0.05],
        "share": [0.25, 0.375, 0.5],
        "lowest": [0, 0.05, 0],
        "highest": [1, 1, 0.95],
    }
)
members = [
    paper_member(system, grid, **row, points=collocation_points, steps=steps, seed=(seed, index))
    for index, row in settings.iterrows()
]
predicted = np.mean([member.angle(time, power) for member in members], axis=0)
estimates = np.array([member.inertia(time, power).mean(axis=0) for member in members])
ensemble = ensemble_estimate(estimates)

# %%
figure, axes = plt.subplots(2, 4, figsize=(9, 4.4), sharex=True, sharey="row")
for column, row in enumerate((0, 33, 66, 99)):
    for machine, axis in enumerate(axes[:, column]):
        exact, ours = (values.reshape(100, 201, 2)[row, :, machine] for values in (angle, predicted))
        axis.plot(system.time, exact, color=COLOURS["Truth"], linewidth=3, alpha=0.3, label="Truth")
        axis.plot(system.time, ours, "--", color=COLOURS["E-PINN"], label="E-PINN")
        axes[machine, 0].set_ylabel(f"angle {machine + 1} (rad)")
    axes[0, column].set_title(f"load {loads[row]:.2f} p.u.")
    axes[1, column].set_xlabel("time (s)")
axes[0, 0].legend()
plt.show()

# %% [markdown]
# This is the paper's Figure 1. Mind the scales: machine 2 takes the step and runs through radians, while
# machine 1 has hardly begun to follow. The paper's "average absolute relative error" names no norm, and angle 2
# passes through zero, so we divide norms and show two.


# %% tags=["nbval-ignore-output"]
def relative_error(values, order=2):
    return np.linalg.norm(values - angle, order, axis=0) / np.linalg.norm(angle, order, axis=0)


errors = {"L1": relative_error(predicted, 1), "L2": relative_error(predicted, 2)}
pd.DataFrame(errors, index=["machine 1", "machine 2"]).map("{:.1e}".format)

# %%
published = paper["Figure 2", "2-bus", "mean"], paper["Figure 2", "2-bus", "std"]
values, second = np.linspace(0.11, 0.18, 600), ensemble[1]
plt.plot(values, norm.pdf(values, *map(float, published)), color=COLOURS["Paper"], label="Paper")
plt.plot(values, norm.pdf(values, second.value, second.std), color=COLOURS["E-PINN"], label="E-PINN")
plt.plot(estimates[:, 1], np.zeros(3), "o", color=COLOURS["E-PINN"], label="its members")
plt.axvline(system.inertia[1], color=COLOURS["Truth"], linewidth=1, label="Truth")
plt.gca().set(xlabel="inertia of machine 2 (p.u. s²/rad)", ylabel="density", title="Figure 2b")
plt.legend()
plt.show()

# %% [markdown]
# Both Gaussians lie above the truth, the paper's further. (Its text assigns Figure 2 to "generators 1 and 2"; its
# caption, which we follow, assigns the first panel to the 1-bus system.)
#
# ## One record, both inertias
#
# `uq.identify_swing` takes one column for each machine. Rows without a measurement get a predicted angle, so we
# append the whole grid as such rows. The record has 25% of the labels and 1% noise.

# %% tags=["nbval-ignore-output"]
known = {"coupling": line, "damping": 0.15, "initial": system.initial}
unlabelled = time, np.full_like(angle, np.nan), power
record = [np.concatenate(pair) for pair in zip(unlabelled, noisy_record(grid, 5025, 0.01, seed), strict=True)]
fits = {name: uq.identify_swing(*record, **known, method=name.lower()) for name in ("PINN", "Shooting")}

results = {name: (fit.inertia, fit.angle.value[: len(time)]) for name, fit in fits.items()}
comparison = pd.DataFrame(
    {
        name: [
            *(100 * (inertia.value / system.inertia - 1)),
            *(100 * inertia.std / system.inertia),
            *relative_error(angles),
        ]
        for name, (inertia, angles) in ({"E-PINN": (ensemble, predicted)} | results).items()
    },
    pd.MultiIndex.from_product([["inertia's error, %", "its standard error, %", "angle's L2 error"], [1, 2]]),
).T
comparison.map("{:.3g}".format)

# %% [markdown]
# The ensemble has no hold on machine 1's inertia at all; the paper does not report that one.
#
# One record may be lucky, so here are many, against the Cramér-Rao bound. An undetermined inertia has no value,
# and an unbounded interval.


# %%
def scores(method, labels, noise):
    draws = [noisy_record(grid, labels, noise, (seed, labels, index)) for index in range(records)]
    with warnings.catch_warnings(action="ignore", category=SwingWarning):
        found = [uq.identify_swing(*draw, **known, method=method.lower()).inertia for draw in draws]
    low, high = np.stack([inertia.interval(0.95) for inertia in found], axis=1)
    misses = pd.DataFrame([inertia.value / system.inertia - 1 for inertia in found], columns=[1, 2])
    bound = system.cramer_rao(labels, noise)
    summary = {
        "bound, %": 100 * bound,
        "error / bound": np.sqrt((misses**2).mean()) / bound,
        "coverage": ((low < system.inertia) & (system.inertia < high)).mean(axis=0),
        "undetermined": misses.isna().mean(),
    }
    return pd.DataFrame(summary).rename_axis("machine")


# %% tags=["nbval-ignore-output"]
cases = [(method, *case) for case in ((200, 0.05), (5025, 0.01)) for method in ("PINN", "Shooting")]
table = pd.concat({case: scores(*case) for case in cases}, names=["method", "labels", "noise"]).sort_index()
table.reorder_levels([3, 1, 2, 0]).sort_index().round(2)

# %% [markdown]
# Machine 1 barely moves within the second, so its bound is tens of times wider. With few, noisy labels it sits
# at the edge of what `identify_swing` will put a number on.
#
# ## From a machine's own meters
#
# In a real grid nobody knows $P_e(\delta)$ exactly, but a PMU measures $P_e$. Then each machine's swing equation
# stands alone. We simulate Kundur's two-area system in ANDES, with sixth-order generators, exciters and
# governors, through a fault at bus 7.

# %%
machines = [1, 2, 3, 4]
kundur = uq.GridModel(
    "kundur/kundur_full.xlsx",
    inputs={"dispatch": ("PV", "p0", 2)},
    outputs={f"{name} {k}": ("GENROU", name, k) for name in ("delta", "Pe", "tm") for k in machines},
    events=[uq.BusFault(7, 1.0, 1.1, 0.02)],
    step=1 / 60,
)
run = kundur.simulate(kundur.base_sample[None], engine="andes", progress=False).isel(sample=0)
rotor, electrical, mechanical = (
    np.column_stack([run[f"{name} {k}"] for k in machines]) for name in ("delta", "Pe", "tm")
)
generators = uq.describe_case("kundur/kundur_full.xlsx")["GENROU"]
rating = generators.Sn.to_numpy() / kundur.mva
true_h = generators.M.to_numpy() / 2 / rating
true_h

# %% [markdown]
# The meters add noise: 0.05 degrees to the rotor angle, and 0.1% of the rating to the power. The method is told
# nothing else: no network, mechanical power, damping, or time of the fault.


# %%
def metered(index):
    noise = np.random.default_rng((seed, index)).standard_normal((2, *rotor.shape))
    return rotor + np.radians(0.05) * noise[0], electrical + 0.001 * rating * noise[1]


def inertia_constants(method, index):
    angles, powers = metered(index)
    fit = uq.identify_swing(run.time, angles, electrical_power=powers, method=method.lower())
    return fit.inertia_constant(frequency=60, rating=rating)


with warnings.catch_warnings(action="ignore", category=SwingWarning):
    constants = {
        method: [inertia_constants(method, index) for index in range(metered_records)]
        for method in ("PINN", "Shooting")
    }

# %% tags=["summary"]
figure, (left, right) = plt.subplots(1, 2, figsize=(9, 3.4), width_ratios=[3, 2])
left.plot(run.time, 100 * metered(0)[1][:, 0], color=COLOURS["Data"], label="electrical, measured")
left.plot(run.time, 100 * mechanical[:, 0], color=COLOURS["Truth"], label="mechanical, not measured")
left.set(xlabel="time (s)", ylabel="power of machine 1 (MW)")
left.legend()
for offset, (method, (first, *_)) in zip((-0.1, 0.1), constants.items(), strict=True):
    spans = np.abs(np.array(first.interval(0.95)) - first.value)
    right.errorbar(np.add(machines, offset), first.value, spans, fmt="o", color=COLOURS[method], label=method)
right.hlines(true_h, np.add(machines, -0.3), np.add(machines, 0.3), color=COLOURS["Truth"], label="Truth")
right.set(xlabel="machine", ylabel="H, with 95% interval (s)", xticks=machines)
right.legend()
plt.show()

# %% [markdown]
# The governor moves the mechanical power in step with the swing, which would pass for a change of inertia. Both
# methods therefore fit lagged responses to speed, and a slow drift, as far as the record calls for them.


# %% tags=["nbval-ignore-output"]
def summary(estimates):
    misses = np.array([h.value / true_h - 1 for h in estimates])
    low, high = np.stack([h.interval(0.95) for h in estimates], axis=1)
    return {
        "rms error, %": 100 * np.sqrt(np.nanmean(misses**2)),
        "median half-width, %": 50 * np.median((high - low) / true_h),
        "coverage": np.mean((low < true_h) & (true_h < high)),
        "undetermined": np.isnan(misses).mean(),
    }


meters = pd.DataFrame({method: summary(estimates) for method, estimates in constants.items()}).T
meters.round(2)

# %% [markdown]
# ## Which to choose
#
# With a model of the network, the PINN and shooting give the same estimate and interval. Keep the default, the
# PINN, and use shooting as an independent check or for records too long for the PINN's memory. With measured power,
# choose the PINN: it weighs that meter's noise, which shooting integrates twice. The paper's ensemble is for
# studying the method; it is slower and less accurate than either.
#
# ## Claims

# %%
here = "The ensemble"
for machine, error in enumerate(errors["L1"], start=1):
    theirs = paper["Section IV", "angle error", f"generator {machine}"]
    report.claim(f"Angle error of generator {machine}", theirs, error, at_most(2), section=here)

worst = (np.abs(predicted - angle).max(axis=0) / np.abs(angle).max(axis=0)).max()
rule = holds("no error exceeds 5% of the largest angle", worst < 0.05)
statement = "Predicted angles follow the exact ones"
report.claim(statement, paper["Figure 1"], f"worst: {worst:.1%}", rule, section=here)

report.claim("Mean inertia of generator 2", published[0], second.value, within(percent=5), section=here)
statement = "Standard deviation of generator 2's inertia"
note = "The spread is set by the members' noise and training, which the paper does not give."
report.claim(statement, published[1], second.std, within(factor=2), section=here, note=note)

miss = abs(second.value / system.inertia[1] - 1)
rule = holds("the mean is within 15% of the truth, as the paper's is", miss < 0.15)
statement = "The ensemble matches generator 2's true inertia"
report.claim(statement, paper["Section IV", "2-bus", "inertia"], second.value, rule, section=here)

# %%
sharp = table.loc["PINN", 5025, 0.01]
error = sharp["error / bound"] * sharp["bound, %"]
for statement, ours in {
    "2-bus inertia of generator 2 from one PINN at 1% noise: rms error, %": error[2],
    "The same for generator 1, which barely moves, %": error[1],
    "2-bus angles from one PINN: relative L2 error": relative_error(results["PINN"][1]),
}.items():
    report.finding(statement, ours, section="One record, both inertias")
for method, error in meters["rms error, %"].items():
    statement = f"H of Kundur's machines from noisy meters ({method}): rms error, %"
    report.finding(statement, error, section="From a machine's own meters")

# %% tags=["nbval-ignore-output"]
report.check("simulated angles", angle[-1], rtol=1e-6)
report.check("ensemble mean for machine 2", second.value, rtol=0.15)
report.check("PINN's inertia of machine 2", fits["PINN"].inertia.value[1], rtol=0.0015)
report.check("PINN's standard errors", fits["PINN"].inertia.std, rtol=0.2)
report.check("swing of Kundur's machine 1", np.ptp(electrical[:, 0]), rtol=0.01)
report.check("H from meters", np.mean([h.value for h in constants["PINN"]], axis=0), rtol=0.03)
assert relative_error(results["PINN"][1]).max() < 1e-3
report.finish()
