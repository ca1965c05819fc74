# %% [markdown]
# # How well can one noisy record tell an inertia?
#
# Beyond the papers: uqlib's own estimators, first on the test systems of notebooks [06](06_epinn_one_bus.ipynb)
# and [07](07_epinn_two_bus.ipynb), then on what operators can measure. Runs in under a minute.
#
# **Answer.** With a model of the network, least squares reaches the statistical limit. From a meter at a
# machine's terminal, its inertia comes within a few percent, where the usual estimate is off by tens. A whole
# system's frequency tells its inertia less well, because the loads change too; their voltages then help.

# %%
import textwrap
import warnings

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from scipy.integrate import solve_ivp
from scipy.optimize import least_squares

import uqlib as uq
from uqlib.report import COLOURS, Report, size
from uqlib.swing import SwingWarning, noisy_record, one_bus, two_bus

# %% tags=["parameters"]
seed = 0
records = size(40, quick=6)  # for each setting of noise and measurements
pmu_records = size(5, quick=1)  # for each machine
trips = size([8, 3, 7], quick=[8])  # generators of the 39-bus system

# %%
report = Report("11_inertia_from_records")
warnings.simplefilter("ignore", SwingWarning)  # we read each fit's status instead

# %% [markdown]
# ## With a model of the network
#
# A rotor with inertia $m$ and damping $d$, driven by the mechanical power $P$ against a line of strength $b$,
# obeys the swing equation
#
# $$m\,\ddot\delta + d\,\dot\delta + b\sin\delta = P.$$
#
# The E-PINN adds noise to clean data, once for each member. An engineer has one noisy record: here 200 angles
# with 5% noise, from trajectories with different $P$.

# %%
system = one_bus()
time, angle, power = noisy_record(system.grid(), 200, noise=0.05, seed=seed)

# %% [markdown]
# The classical estimator is *shooting*: integrate the equation, and adjust $m$ until the squared error is least.
# With $d$ and the initial state known, SciPy does it in a few lines.


# %% tags=["nbval-ignore-output"]
def errors(inertia):
    def slope(_, state):
        angles, speeds = state.reshape(2, -1)
        return np.append(speeds, (power[:, 0] - 0.15 * speeds - 0.2 * np.sin(angles)) / inertia)

    solution = solve_ivp(slope, (0, 20), np.full(400, 0.1), dense_output=True, rtol=1e-8, atol=1e-10)
    return solution.sol(time).diagonal() - angle[:, 0]


by_shooting = least_squares(errors, [1.0], bounds=(0.01, 10), diff_step=1e-5).x[0]
print(f"{by_shooting:.4f}")

# %% [markdown]
# `uq.identify_swing` solves the same problem by *collocation*. The angle is a piecewise polynomial $u(t)$, and
# the equation is asked to hold at fixed points $\tau_j$:
#
# $$\min_{u,\,m} \sum_i \big(u(t_i) - \delta_i\big)^2
#   + \lambda \sum_j \big(m\,\ddot u + d\,\dot u + b \sin u - P\big)^2_{\tau_j}.$$
#
# This is a PINN's loss with polynomials in place of the network. At a small $\lambda$, $u$ follows the noise, which
# inflates $\ddot u$, and the loss is then lowered by too small an $m$. So $\lambda$ is raised until $u$ solves the
# equation. The answer is then shooting's, and the loss's curvature in $m$ gives an interval.

# %% tags=["nbval-ignore-output"]
fit = uq.identify_swing(time, angle, power, coupling=0.2, damping=0.15, initial=(0.1, 0.1))
assert np.isclose(fit.inertia.value[0], by_shooting, rtol=1e-3)
fit

# %% [markdown]
# ## Accuracy and coverage
#
# No unbiased estimator has a smaller standard error than the *Cramér-Rao bound*, $\sigma / \|\partial\delta /
# \partial m\|$ for noise $\sigma$. An interval's *coverage* is the share of records in which it holds the truth.
# We measure both on many records, of one machine and of two.


# %%
def scores(system, count, noise):
    grid, truth = system.grid(), system.inertia
    draws = [noisy_record(grid, count, noise, (seed, count, index)) for index in range(records)]
    found = [uq.identify_swing(*draw, 0.2, 0.15, system.initial).inertia for draw in draws]
    low, high = np.stack([inertia.interval(0.95) for inertia in found], axis=1)
    misses = np.array([inertia.value / truth - 1 for inertia in found])
    bound = system.cramer_rao(count, noise)
    columns = {
        "bound, %": 100 * bound,
        "error / bound": np.sqrt((pd.DataFrame(misses) ** 2).mean().to_numpy()) / bound,
        "coverage": ((low < truth) & (truth < high)).mean(axis=0),
        "undetermined": np.isnan(misses).mean(axis=0),
    }
    return pd.DataFrame(columns, index=pd.RangeIndex(1, len(truth) + 1, name="machine"))


# %% tags=["nbval-ignore-output"]
systems, settings = {"one bus": one_bus(), "two buses": two_bus()}, [(200, 0.05), (5025, 0.01)]
accuracy = pd.concat(
    {(name, *setting): scores(systems[name], *setting) for name in systems for setting in settings},
    names=["system", "angles", "noise"],
)
accuracy.round(2)

# %% [markdown]
# The error is at the bound, as far as so few records can tell; the [benchmarks](../docs/benchmarks.md) use 300.
# On two buses, machine 1 barely moves within the record, so its bound is tens of times wider. With few, noisy
# angles it is often *undetermined*: it gets no value, and an unbounded interval.
#
# ## Where it stops
#
# A rotor at rest says nothing about its inertia, and a wrong line fits no inertia.

# %%
swing = system.simulate()[0][0, :, 0] + np.random.default_rng(seed).normal(0, 0.02, len(system.time))
late = system.time > 17
at_rest = uq.identify_swing(system.time[late], swing[late], 0.08, coupling=0.2)
wrong_line = uq.identify_swing(system.time, swing, 0.08, coupling=0.22)
at_rest.status, wrong_line.status

# %%
plt.plot(system.time, swing, ".", color=COLOURS["Data"], label="measured")
plt.plot(
    system.time, wrong_line.angle.value, color=COLOURS["Collocation"], label="best fit, line 10% too strong"
)
plt.gca().set(xlabel="time (s)", ylabel="rotor angle (rad)")
plt.legend()
plt.show()

# %% [markdown]
# The wrong line settles at the wrong angle. Its residuals are not noise, and the status says so.
#
# ## What a PMU measures
#
# In a real grid nobody knows $P_e(\delta)$, but a phasor measurement unit (PMU) at a machine's terminal measures
# $P_e$ itself. Each machine's equation then stands alone. In terms of the inertia constant $H$, in seconds, with
# powers in per unit of the machine's rating and a grid of $f_0$ hertz:
#
# $$\frac{H}{\pi f_0}\,\ddot\delta = P_m - P_e.$$
#
# We simulate a line trip in Kundur's two-area system, with sixth-order generators, exciters and governors.


# %%
def simulate(case, event, loads="impedance"):
    """The machines' table, and one run at 60 frames a second."""
    machines = uq.describe_case(case)["GENROU"]
    outputs = {"frequency": uq.Frequency()}
    outputs |= {f"load {bus}": ("Bus", "v", bus) for bus in uq.describe_case(case)["PQ"].bus}
    for idx, bus in machines.bus.items():
        outputs |= {f"{name} {idx}": ("GENROU", name, idx) for name in ("delta", "Pe", "Qe")}
        outputs |= {f"{name} {idx}": ("Bus", name, bus) for name in ("a", "v")}
    grid = uq.GridModel(case, {}, outputs, t_end=6, step=1 / 60, events=[event], loads=loads)
    return machines, grid.simulate([[]], engine="andes", workers=1, progress=False).isel(sample=0)


kundur = simulate("kundur/kundur_full.xlsx", uq.LineTrip("Line_8", 1.0))

# %% [markdown]
# The PMU adds noise: 0.5 mrad to the voltage's angle, 0.03% to its size, and 0.1% of the rating to the powers.


# %%
def pmu(machines, run, idx, draw=0):
    generator, rating = np.random.default_rng((seed, draw)), machines.Sn[idx] / 100
    return {
        "time": run.time.values,
        "terminal_angle": generator.normal(run[f"a {idx}"], 5e-4),
        "voltage": generator.normal(run[f"v {idx}"], 3e-4),
        "electrical_power": generator.normal(run[f"Pe {idx}"], 1e-3 * rating),
        "reactive_power": generator.normal(run[f"Qe {idx}"], 1e-3 * rating),
    }


record = pmu(*kundur, idx=1)

# %% [markdown]
# But the PMU's angle $\theta$ is the voltage's, not the rotor's. The rotor leads it by the *load angle*, which moves
# with the power. Take one for the other, and the fit notices: $\theta$ follows the power at once.

# %%
mistaken = uq.identify_swing(
    record["time"], record["terminal_angle"], electrical_power=record["electrical_power"]
)
print(mistaken.status, textwrap.fill(mistaken.notes[0], 100), sep="\n")

# %% [markdown]
# The load angle follows from the machine's q axis, which has no field winding and so needs no knowledge of the
# exciter. Its flux $\psi_q''$ is driven by the measured current, and the stator's equation closes the loop:
#
# $$V\sin(\delta - \theta) + r_a i_d - x_q'' i_q = \psi_q''.$$

# %% tags=["nbval-ignore-output"]
q_axis = ["ra", "xl", "xq", "xq1", "xq2", "Tq10", "Tq20"]
pmu_fit = uq.identify_swing(**record, machine=dict(kundur[0].loc[1, q_axis]))
print(pmu_fit.inertia_constant(frequency=60, rating=9), "s, for a true 6.5 s")

# %%
true_load_angle = kundur[1]["delta 1"] - kundur[1]["a 1"]
load_angle = pmu_fit.angle.value - record["terminal_angle"]
for name, values, colour in [("estimated", load_angle, "Ours"), ("true", true_load_angle, "Truth")]:
    plt.plot(record["time"], values - values[:50].mean(), color=COLOURS[colour], label=name)
plt.gca().set(xlabel="time (s)", ylabel="change of load angle (rad)")
plt.legend()
plt.show()

# %% [markdown]
# The load angle swings after the trip. The estimate follows it, to within the noise of the PMU's angle.
#
# ## Against the usual estimate
#
# The usual estimate divides the step in power by the *rate of change of frequency* (RoCoF), the slope of a line
# through the first half second. We tell it when the event began.


# %%
def rocof(time, hertz):
    window = (time > 1.02) & (time <= 1.5)  # past the frame that holds the jump in phase
    return np.polyfit(time[window], hertz[window], 1)[0], window


def by_rocof(record):
    time, power = record["time"], record["electrical_power"]
    slope, window = rocof(time, np.diff(record["terminal_angle"], prepend=np.nan) * 60 / (2 * np.pi))
    return (power[time < 1].mean() - power[window].mean()) / (2 * np.pi * slope)


# %% [markdown]
# `identify_swing` is told neither the event's time nor anything of the governor, which moves $P_m$ in step with the
# swing. A governor with gain $g$ and a short lag $T$ adds $-g\,(\dot\delta - T\ddot\delta)$ to it, and so hides $gT$
# of the inertia. The fit therefore [averages over governors](../docs/swing.md#with-metered-power), by how well each
# explains the record. The 39-bus system tests this: its governors have $T = 50$ ms.


# %%
def estimates(machines, run, idx, draw):
    """Each method's inertia and interval, as multiples of the truth."""
    record, truth = pmu(machines, run, idx, draw), machines.M[idx] / (120 * np.pi)
    rows = {"RoCoF": [by_rocof(record), np.nan, np.nan]}
    for name, data in {"with q-axis data": dict(machines.loc[idx, q_axis]), "without data": None}.items():
        inertia = uq.identify_swing(**record, machine=data).inertia
        rows[name] = [inertia.value, *inertia.interval(0.95)]
    return pd.DataFrame(rows, ["value", "low", "high"]).T / truth


ieee39 = simulate("ieee39/ieee39_full.xlsx", uq.LineTrip("Line_3", 1.0))
units = {f"K{idx}": (*kundur, idx) for idx in kundur[0].index}
units |= {str(number): (*ieee39, idx) for number, idx in enumerate(ieee39[0].index, start=1)}
metered = pd.concat(
    {(unit, draw): estimates(*units[unit], draw) for unit in units for draw in range(pmu_records)},
    names=["machine", "record", "method"],
)


# %% tags=["terminals"]
def draw_estimates(table, colours, limits):
    """Values outside the limits are drawn on the edge, as triangles."""
    for offset, (method, colour) in zip((-0.2, 0, 0.2), colours.items(), strict=False):
        rows = table.xs(method, level="method")
        places, beyond = np.arange(len(rows)) + offset, ~rows.value.between(*limits) & rows.value.notna()
        plt.vlines(places, rows.low.clip(*limits), rows.high.clip(*limits), color=colour)
        plt.plot(places[~beyond], rows.value[~beyond], "o", color=colour, markersize=5, label=method)
        for place, value in zip(places[beyond], rows.value[beyond], strict=True):
            plt.plot(place, np.clip(value, *limits), "^" if value > 1 else "v", color=colour)
    plt.axhline(1, color=COLOURS["Truth"], linewidth=1, label="Truth")
    plt.xticks(range(len(rows)), rows.index)
    plt.legend(loc="lower center", bbox_to_anchor=(0.5, 1), ncols=4)


colours = {
    "RoCoF": COLOURS["Shooting"],
    "with q-axis data": COLOURS["Ours"],
    "without data": COLOURS["Polynomial"],
}
draw_estimates(metered.xs(0, level="record"), colours, limits=(0.5, 1.5))
plt.gca().set(
    xlabel="machine of Kundur's (K) and the 39-bus system", ylabel="H over its true value, with 95% interval"
)
plt.show()

# %% [markdown]
# Each machine has one PMU record, and triangles lie off the scale. RoCoF fails because half a second is half a
# swing, and because the terminal's frequency is not the rotor's. Without the machine's data our intervals are
# wider, and a machine that the trip hardly moves says little.

# %% tags=["nbval-ignore-output"]
by_method = metered.assign(
    error=100 * (metered.value - 1).abs().fillna(np.inf),
    half_width=50 * (metered.high - metered.low),
    covered=((metered.low < 1) & (metered.high > 1)).where(metered.low.notna()).astype(float),
).groupby("method")
pmu_scores = by_method.agg({"error": "median", "half_width": "median", "covered": "mean"})
pmu_scores.set_axis(["median error, %", "median half-width, %", "coverage"], axis=1).round(2)

# %% [markdown]
# These two grids helped to choose the method's priors. The
# [benchmarks](../docs/benchmarks.md#inertia-from-field-records) judge it on others.
#
# ## A whole system
#
# Operators more often have one frequency trace and a known loss of infeed $\Delta P$. With the kinetic energy
# $E = \sum_i H_i S_i$ of the machines that remain, in MW s, the frequency starts to fall at
#
# $$\dot f = -\frac{f_0}{2E}\,\Delta P\,(1 - r).$$
#
# The *relief* $r$ is the load that drops out as the voltage dips. We trip generators of the 39-bus system, with
# loads of constant power, which give no relief, and of constant impedance, which give the most.


# %%
def lose(number, loads):
    """Time, frequency with 1 mHz of noise, the loss in MW, the true energy in MW s, and the loads' voltages."""
    idx, generator = f"GENROU_{number}", np.random.default_rng((seed, number))
    machines, run = simulate("ieee39/ieee39_full.xlsx", uq.GeneratorTrip(idx, 1.0), loads)
    hertz = generator.normal(run.frequency, 1e-3)
    volts = generator.normal(np.transpose([run[name] for name in run if name.startswith("load")]), 3e-4)
    return run.time.values, hertz, 100 * run[f"Pe {idx}"].values[0], 50 * machines.M.drop(idx).sum(), volts


events = {(number, loads): lose(number, loads) for loads in ("power", "impedance") for number in trips}

# %%
for loads, style in {"power": "-", "impedance": "--"}.items():
    seconds, hertz, loss, energy, _ = events[trips[-1], loads]
    plt.plot(seconds, hertz, style, color=COLOURS["Data"], label=f"loads of constant {loads}")
plt.plot([1, 2], [60, 60 - 30 * loss / energy], color=COLOURS["Truth"], label="inertia alone")
plt.gca().set(xlabel="time (s)", ylabel="frequency (Hz)")
plt.legend()
plt.show()

# %% [markdown]
# Governors bend the trace away from its first slope at once, so a line through half a second is too flat.
# Relief flattens it from the start. `uq.system_inertia` finds the onset itself, and fits both. A steady relief
# would pass for inertia, but a large one also bends and ripples, and so betrays its size. Given the loads'
# voltages and the demand, the fit measures the relief.


# %%
def system_estimates(time, hertz, loss, energy, volts):
    demand = 100 * uq.describe_case("ieee39/ieee39_full.xlsx")["PQ"].p0.sum()
    rows = {"RoCoF": [-30 * loss / rocof(time, hertz)[0], np.nan, np.nan]}
    for name, more in {"with voltages": {"voltage": volts, "demand": demand}, "system_inertia": {}}.items():
        found = uq.system_inertia(time, hertz, loss, **more)
        rows[name] = [found.value, *found.interval(0.95)]
    return pd.DataFrame(rows, ["value", "low", "high"]).T / energy


whole = pd.concat(
    {f"{number}\n{loads}": system_estimates(*event) for (number, loads), event in events.items()},
    names=["event", "method"],
)
colours = {
    "RoCoF": COLOURS["Shooting"],
    "system_inertia": COLOURS["Ours"],
    "with voltages": COLOURS["Polynomial"],
}
draw_estimates(whole, colours, limits=(0.3, 2))
plt.gca().set(
    xlabel="generator lost, and the loads' model", ylabel="E over its true value, with 95% interval"
)
plt.show()

# %% [markdown]
# The unknown relief is most of each interval's width. Where one would span over a factor of ten, no value is given,
# and its line has no dot. This grid helped to choose the priors, and is one of the
# hardest in the benchmarks. A trace with one frame a second has no first slope at all:

# %%
with warnings.catch_warnings(record=True, action="always") as caught:
    uq.system_inertia(seconds[::60], hertz[::60], loss)
print(textwrap.fill(str(caught[0].message), 100))

# %% [markdown]
# ## Findings

# %% tags=["nbval-ignore-output"]
report.finish(globals())
