# %% [markdown]
# # Does the ensemble still work with two machines and three members?
#
# Section IV of *PINNs-Based Uncertainty Quantification for Transient Stability Analysis* (arXiv 2311.12947), on its
# 2-bus system. Runs in about three minutes. [Notebook 06](06_epinn_one_bus.ipynb) builds the method and defines its
# terms.
#
# **Answer.** Yes. The angles are as accurate as the paper says, and the inertia is at least as close to the truth.
# Whether the interval covers the truth depends on how eq. 5 is read: three members are few, and ours share a small
# bias. The paper gives only part of this system, so the rest is our choice.

# %% tags=["hide-input"]
from dataclasses import replace

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import torch
from scipy import stats

from uqlib.report import COLOURS, Paper, Report, epinn, size
from uqlib.swing import Estimate, Network, two_bus
from uqlib.swing.ensemble import paper_member

# %% tags=["parameters"]
seed = 0
repeats = size(12, quick=2)  # of the whole experiment, each with its own noise, points and initial weights
# The disturbances: both machines' angles (rad), then their speeds (rad/s), at time 0.
starts = {"at rest": [[0.5236, 0.0], [0.0, 0.0]], "moving": [[0.1, 0.1], [0.1, 0.1]]}
noises = size([0.01, 0.05, 0.1], quick=[0.05])  # of the noisiest member, as a share of each angle's size
steps = size([10, 40], quick=[3, 6])  # of training on all points, after which the ensemble is read
collocation_points = 9000

# %% tags=["hide-input"]
# Training in single precision amplifies rounding, so another processor can move a vote by a few set-ups.
report, paper = Report("07_epinn_two_bus", leeway=0.1), Paper("e-pinn")
seeds = range(seed * repeats, (seed + 1) * repeats)
torch.set_num_threads(1)  # the matrices are too small to share out

# %% [markdown]
# ## Two coupled machines
#
# *Section II.* Each machine $i$ has its own swing equation,
# $m_i \ddot\delta_i + d_i \dot\delta_i + P_{e,i} = P_{m,i}$. They are coupled by the electrical power, which follows
# from the voltages $V$, the local load $P_l$ and the network's *admittance matrix* $Y$, which turns voltages into
# currents:
#
# $$P_{e,i} = V_i \sum_n |Y_{in}|\, V_n \cos(\delta_i - \delta_n - \arg Y_{in}) + P_{l,i}. \tag{2}$$
#
# The paper writes $b_{in}$ for $|Y_{in}|$. For one lossless line of susceptance $b = 0.2$, the sum is
# $\pm b\sin(\delta_1 - \delta_2)$.

# %%
Y, delta = 0.2j * np.array([[-1, 1], [1, -1]]), np.array([0.5, 0.1])
sent = (np.abs(Y) * np.cos(delta[:, None] - delta - np.angle(Y))).sum(axis=1)

assert np.allclose(sent, 0.2 * np.sin([0.4, -0.4]))
assert np.allclose(sent, Network.from_admittance(Y, voltages=[1, 1]).power(delta))

# %% [markdown]
# The paper gives the line, 100 loads at bus 2 from 0.51 to 1.51 p.u., one second of each trajectory, and the inertia
# $m_2 = 0.132629$. That is $2H/\omega_0$ for an inertia constant of $H = 25$ s at 60 Hz.

# %%
assert np.isclose(two_bus().inertia[1], 2 * 25 / (2 * np.pi * 60))
assert np.isclose(two_bus().inertia[1], float(paper["Section IV", "2-bus", "inertia"]))

# %% [markdown]
# The rest is our choice: $m_1 = 0.4$ and $d = 0.15$ as on one bus, and mechanical powers of 0.10 and 0.91 p.u., which
# together meet the middle load. The initial state decides how far machine 1 moves, so we try two:
#
# - *At rest*, 30 degrees apart. That is the equilibrium for the middle load, so each trajectory is a step in load.
# - *Moving*, with both machines in the 1-bus system's initial state.

# %%
systems = {start: replace(two_bus(), initial=np.array(state)) for start, state in starts.items()}
grids = {start: system.grid() for start, system in systems.items()}

# %% [markdown]
# ## The angles
#
# *Section IV, Figure 1.* A member now has a pair of networks for each machine, and its loss is the sum of their two.
# The three members differ as the six did on one bus.

# %%
views = pd.DataFrame(
    {"noise": [0.2, 0.6, 1.0], "share": [0.25, 0.375, 0.5], "lowest": [0, 0.05, 0], "highest": [1, 1, 0.95]}
)
level = noises[len(noises) // 2]  # the middle one of our noise levels


def ensemble(start):
    training = {"points": collocation_points, "steps": steps[0]}
    return [
        paper_member(systems[start], grids[start], **view, **training, seed=(seeds[0], index))
        for index, view in views.assign(noise=level * views["noise"]).iterrows()
    ]


ensembles = {start: ensemble(start) for start in starts}

# %% tags=["hide-input"]
figure, axes = plt.subplots(2, len(starts), figsize=(9, 5), sharex=True, squeeze=False)
for column, (start, (time, power, angle)) in zip(axes.T, grids.items(), strict=True):
    shown = [0, 33, 66, 99]
    exact, learnt = (a.reshape(100, 201, 2)[shown] for a in (angle, ensembles[start][1].angle(time, power)))
    for machine, ax in enumerate(column):
        truth = ax.plot(time[:201], exact[..., machine].T, color=COLOURS["Truth"], linewidth=4, alpha=0.25)
        ours = ax.plot(time[:201], learnt[..., machine].T, "--", color=COLOURS["E-PINN"])
        ax.set(ylabel=f"angle of machine {machine + 1} (rad)")
    for load, end in zip(np.linspace(0.51, 1.51, 100)[shown], exact[:, -1, 1], strict=True):
        column[1].text(1.02, end, f"load {load:.2f}", va="center", fontsize="small")
    column[0].set(title=start.capitalize())
    column[1].set(xlabel="time (s)", xlim=(0, 1.2))
figure.legend([truth[0], ours[0]], ["Truth", "One member"], loc="outside lower center", ncols=2)
plt.show()

# %% [markdown]
# The member follows all four loads. Mind the scales: machine 2 takes the change of load and moves by more than a
# radian at the extreme loads, while machine 1, from rest, has hardly begun to follow.
#
# The paper reports an "average absolute relative error". Angle 2 passes through zero, so we divide the mean absolute
# error by the mean absolute angle. To see how hard that test is, we also score the best constant.


# %% tags=["nbval-ignore-output"]
def angle_errors(start):
    time, power, angle = grids[start]
    guesses = {"one member": ensembles[start][1].angle(time, power), "a constant": np.median(angle, axis=0)}
    errors = {name: epinn.relative_error(guess, angle) for name, guess in guesses.items()}
    errors["the paper"] = [float(paper["Section IV", "angle error", f"generator {k}"]) for k in (1, 2)]
    return pd.DataFrame(errors, index=[1, 2])


errors = pd.concat({start: angle_errors(start) for start in starts}, names=["start", "machine"])
errors.map("{:.2%}".format)

# %% [markdown]
# From rest, a constant comes within a factor of three of the paper's error for machine 1, so passing there would
# prove little. We judge that machine's error on the moving start alone.
#
# ## The inertia
#
# *Section IV, Figure 2b.* As before, we average each member's inertia over the data grid and apply eq. 5.

# %% tags=["hide-input"]
start = next(iter(starts))
time, power, _ = grids[start]
inertias = np.array([member.inertia(time, power)[:, 1].mean() for member in ensembles[start]])
published = Estimate(float(paper["Figure 2", "2-bus", "mean"]), float(paper["Figure 2", "2-bus", "std"]))
epinn.plot_gaussian(plt.gca(), inertias, systems[start].inertia[1], published)
plt.title(f"Machine 2, {start}: the paper's Figure 2b, and ours")
plt.show()

# %% [markdown]
# Both Gaussians lie above the truth, the paper's further. The paper's 95% interval still covers it. Ours is narrow
# enough to miss it, but this is one seed. (The paper's text assigns Figure 2 to "generators 1 and 2". Its caption,
# which we follow, assigns the first panel to the 1-bus system.)
#
# ## Many seeds and the open choices
#
# We run every combination of the [three open choices](06_epinn_one_bus.ipynb#Many-seeds-and-the-open-choices) from
# each start. The readings are as there: *averaged* over the data grid, *pooled* over members and points, or at the
# *midpoint*.

# %%
runs = {
    start: epinn.repeat_protocol(system, views, noises, steps, seeds, collocation_points)
    for start, system in systems.items()
}
both = pd.concat(runs, names=["start"]).reset_index("start")
outcomes = both.query("machine == 2")  # the one that the paper reports
middle = both.query(f"noise == '{100 * level:g}%' and steps == {steps[0]}")

# %% tags=["hide-input", "two-bus-intervals"]
figure, axes = plt.subplots(1, 3, figsize=(9, 3.4), sharey=True)
shown = middle.query("machine == 2 and start == @start").groupby("reading", sort=False)
titles = ["each member averaged", "all their values pooled", "their values at the midpoint"]
for ax, title, (_, rows) in zip(axes, titles, shown, strict=True):
    epinn.plot_intervals(ax, rows, COLOURS["E-PINN"], published)
    ax.set_title(title)
epinn.finish_intervals(
    figure, f"Two buses, {start}, noise up to {level:.0%}: the same ensembles, read in three ways"
)
plt.show()

# %% [markdown]
# Averaged, the ensembles sit a little high; at the midpoint, a little low. The inertia network is thus not flat, and
# the members bend it alike. Pooling counts that bend as uncertainty, and gives a width like the paper's. Here is
# every set-up:

# %% tags=["hide-input"]
epinn.plot_choices(outcomes, ["start", "noise", "steps"], published)
plt.show()

# %% tags=["nbval-ignore-output"]
coverage = outcomes.groupby("reading", sort=False)["covers"].mean()
coverage.map("{:.0%}".format).to_frame("intervals that cover, over all set-ups")

# %% [markdown]
# In every set-up the bias is smaller than the error of the paper's one ensemble. Pooled intervals cover the truth
# throughout, and the other two readings fall short of 95%. Part of that shortfall is the price of a small ensemble.
# For $n$ independent, unbiased, Gaussian members, $\sqrt{n-1}\,(\mu - m)/\sigma$ follows Student's $t$ distribution
# with $n - 1$ degrees of freedom. So even ideal members would give $\mu \pm 1.96\,\sigma$ this coverage:

# %%
for n in (3, 6):
    print(f"{n} members: {2 * stats.t.cdf(1.96 * np.sqrt(n - 1), n - 1) - 1:.0%}")

# %% [markdown]
# The likely cause of the rest is the bias that the members share, which their scatter cannot show.
#
# ## The other machine
#
# *Beyond the paper.* Every member estimates $m_1$ too. The last column is the Cramér-Rao bound, the least standard
# error possible, for a record like the noisiest member's.

# %% tags=["nbval-ignore-output"]
table = epinn.scorecard(middle.query("reading == 'averaged'"), ["start", "machine"])
labels = round(views["share"].iloc[-1] * len(time))
bounds = np.ravel([system.cramer_rao(labels, level) for system in systems.values()])
table.assign(**{"bound, %": (100 * bounds).round(2)})

# %% [markdown]
# From rest, machine 1 barely accelerates, so the data say least about its inertia. The ensemble's width rightly grows
# there. Its errors are far above the bound on both machines; [notebook 11](11_inertia_from_records.ipynb) has
# estimators that reach the bound from a single record.
#
# ## Claims
#
# A verdict needs 80% of the set-ups. Several lie within a few set-ups of that line, so rounding on another processor
# can tip them.
#
# One row needs care. Our mean inertia is not the paper's, but it lies nearer the truth, on a system that is partly
# ours. That cross does not count against the method: the paper's claim of a close match has its own row, and holds.

# %% tags=["nbval-ignore-output", "hide-input"]
report.finish(globals())
