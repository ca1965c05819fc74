# %% [markdown]
# # Does Flow-PCE scale to a national grid?
#
# Section V-E of *Flow-based Polynomial Chaos Expansion for Uncertainty Quantification in Power System Dynamic
# Simulation* (arXiv 2603.20472). Runs in about six minutes, most of it simulation.
#
# **Answer.** ANSWER
#
# The [14-bus study](03_multimodal.ipynb) had three uncertain inputs. Now the network has 2224 buses, and the wind
# blows at 6, 12 or 18 sites. Every run below simulates the whole network.
#
# **The case's dynamic data are synthetic.** Its power flow is modelled on Great Britain's, but ANDES gives every
# machine the same made-up classical model, at 60 Hz. This is a test of a method at scale; it says nothing about
# the stability of the real system.

# %%
import time

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

from uqlib.chaos import Basis, fit_expansion, latent_design
from uqlib.grid import describe_case
from uqlib.inputs import fit_copula, fit_flow, kl_divergence, wasserstein
from uqlib.inputs.synthetic import weather_law
from uqlib.report import (
    COLOURS,
    Paper,
    Report,
    at_most,
    holds,
    not_checkable,
    same_direction,
    size,
    spread,
    within,
)
from uqlib.report.comparison import plot_statistics
from uqlib.report.grids import gb
from uqlib.report.references import load_reference, simulate_all

# %% tags=["parameters"]
seed = 0
site_counts = size([6, 12, 18], quick=[6])
degrees = [4, 3, 3]  # one for each number of sites
rows = size(30_000, quick=4_000)  # observations of the wind
flow_steps = size(1_000, quick=40)  # at most; training stops once held-out rows gain no more
runs_per_term = size(2.0, quick=0.15)
parts = size(5, quick=2)  # each design is also cut into this many smaller, independent ones

# %%
report, paper = Report("05_gb_scaling"), Paper("flow-pce")
laws = {sites: weather_law(sites) for sites in site_counts}
grids = {sites: gb(sites) for sites in site_counts}
bases = {sites: Basis.hermite(sites, degree) for sites, degree in zip(site_counts, degrees, strict=False)}
most = site_counts[-1]

# %% [markdown]
# The paper gives this study one paragraph and one table, so most of the set-up is ours.
#
# | Left open | Our choice |
# |:--|:--|
# | The sites | Thirty-six large generators spread along the network's north-south flow, shared out among the sites. Wind adds up to 300 MW at each, so its total capacity is the same for any number of sites. |
# | Who balances | All other generators back off, in proportion to their output. |
# | The disturbance | A fault at a 400 kV bus, cleared after 0.1 s by tripping a line. The case's own event barely moves the machines. |
# | The output | The angle of the machine that swings most, against the centre of inertia. |
# | The data | Four equally likely weather regimes, with correlated scatter in each. |
# | Degrees and flows | Read off Table IV: its basis sizes mean degrees 4, 3 and 3, and its parameter counts fit five spline layers with 16 bins and two hidden layers of 128. |
# | The number of simulations | Twice the number of terms, the paper's rule of thumb. |
#
# We change the case in one respect. Two idle machines get a smaller reactance, since with the made-up value their
# angle can flip by half a turn in the power flow, before any fault.
#
# ## The weather

# %%
datasets = {sites: law.sample(rows, seed) for sites, law in laws.items()}
wind = datasets[most]
north, south = wind[:, : most // 2].mean(axis=1), wind[:, most // 2 :].mean(axis=1)
regime_colours = {"calm": "#332288", "windy north": "#44AA99", "windy south": "#DDCC77", "windy": "#AA4499"}
regimes = np.array(list(regime_colours))[(north > 0.5) + 2 * (south > 0.5)]

fig, (left, right) = plt.subplots(1, 2, figsize=(9, 3.5), width_ratios=(2, 1))
for regime, colour in regime_colours.items():
    days = wind[regimes == regime]
    left.plot(np.arange(1, most + 1), days[:6].T, color=colour, linewidth=1)
    right.plot(*days[:700, [0, -1]].T, ".", color=colour, markersize=2, label=regime)
left.set(xlabel="site, from north to south", ylabel="capacity factor", xticks=range(1, most + 1), ylim=(0, 1))
right.set(xlabel="northernmost site", ylabel="southernmost site", aspect="equal")
fig.legend(loc="outside lower center", ncols=4, markerscale=6)
plt.show()

# %% [markdown]
# Each line on the left is one day. Sites at the same end of the country jump between calm and windy together,
# yet scatter much more freely within a regime. A copula has one correlation to describe both.
#
# ## The fault
#
# Does the disturbance really move the system? Here is the chosen machine on one day of each regime.

# %%
case = describe_case("GBnetwork/GBnetwork.xlsx")
print(f"{len(case['Bus'])} buses, {len(case['Line'])} branches, {len(case['GENCLS'])} machines")

# %%
examples = simulate_all(grids[most], np.array([wind[regimes == regime][0] for regime in regime_colours]))
fig, ax = plt.subplots()
for (regime, colour), angle in zip(regime_colours.items(), examples["angle"], strict=True):
    ax.plot(examples["time"], angle, color=colour, label=regime)
ax.set(xlabel="time (s)", ylabel="angle from the centre of inertia (rad)")
ax.legend(ncols=2)
plt.show()

# %% [markdown]
# The wind changes the size of the swing and also its period, so the curves drift out of step. That makes the late
# part of the trajectory a properly nonlinear function of the inputs. No run in this notebook loses synchronism;
# `simulate_all` would stop if one did.
#
# ## Learning the inputs


# %%
def timed(fit, sites, **settings):
    start = time.perf_counter()
    model = fit(datasets[sites], bounds=(0, 1), seed=seed, **settings)
    return model, time.perf_counter() - start


architecture = {"layers": 5, "hidden": 128, "bins": 16, "gaussianise": False, "steps": flow_steps}
models, seconds = {}, {}
for sites in site_counts:
    models[sites, "Copula"], seconds[sites, "Copula"] = timed(fit_copula, sites)
    models[sites, "Flow"], seconds[sites, "Flow"] = timed(fit_flow, sites, **architecture)

# %% [markdown]
# In many dimensions, the exact Wasserstein distance between two samples of even the *same* law is large, so we
# show that floor beside it. The sliced distance, an average over one-dimensional views, has a far lower one.


# %% tags=["nbval-ignore-output"]
def misfit(sites, name):
    model, data = models[sites, name], datasets[sites]
    exact, sliced = (
        wasserstein(model, data, n=1_000, seed=seed),
        wasserstein(model, data, seed=seed, sliced=True),
    )
    return {
        "parameters": model.parameter_count,
        "training seconds": seconds[sites, name],
        "KL": kl_divergence(laws[sites], model, n=5_000).value,
        "exact W2": exact.value,
        "exact floor": exact.floor,
        "sliced W2": sliced.value,
        "sliced floor": sliced.floor,
    }


index = pd.MultiIndex.from_tuples(models, names=["sites", "inputs"])
fits = pd.DataFrame([misfit(*key) for key in models], index)
fits.map(spread)

# %% [markdown]
# FITS
#
# ## Algorithm 1 at scale
#
# The steps are the same as on 14 buses. This cell does the simulating.

# %%
latents = {
    sites: latent_design(round(runs_per_term * len(bases[sites])), sites, seed=seed) for sites in site_counts
}
angles = {
    (sites, name): simulate_all(grids[sites], model.to_physical(latents[sites]), cache=report.cache)[
        "angle"
    ].values
    for (sites, name), model in models.items()
}

# %%
surrogates = {
    (sites, name): fit_expansion(bases[sites], latents[sites], y, "lasso")
    for (sites, name), y in angles.items()
}

# %% tags=["summary"]
references = {sites: load_reference(f"gb_{sites}", grids[sites], laws[sites]) for sites in site_counts}
plot_statistics(references[most], {f"{name}-PCE": surrogates[most, name] for name in ("Copula", "Flow")})
plt.show()

# %% [markdown]
# STATS
#
# ## The errors
#
# Repeating these designs would multiply the run time. But their points are independent, so each can be cut into
# smaller designs, which show the spread at a smaller budget for free. Monte Carlo is free too: it is the plain
# mean and standard deviation of the flow's runs.


# %%
def errors_of(sites, runs, whole=False):
    """The NIRMSE of each method when only these runs of the design are used."""
    estimates = {}
    for name in ("Copula", "Flow"):
        y = angles[sites, name][runs]
        fit = (
            surrogates[sites, name]
            if whole
            else fit_expansion(bases[sites], latents[sites][runs], y, "lasso")
        )
        estimates[f"{name}-PCE"] = fit.mean, fit.std
    estimates["Monte Carlo"] = y.mean(axis=0), y.std(axis=0, ddof=1)
    return {method: references[sites].error(*estimate).total for method, estimate in estimates.items()}


whole = pd.DataFrame({sites: errors_of(sites, slice(None), whole=True) for sites in site_counts}).T
pieces = {(sites, k): errors_of(sites, slice(k, None, parts)) for sites in site_counts for k in range(parts)}
pieces = pd.DataFrame(pieces).T.rename_axis(["sites", "part"])

# %% [markdown]
# Here is our Table IV, and then the paper's. The last column is the stored reference's own standard error, from
# real simulations at Sobol points of the true law.

# %% tags=["nbval-ignore-output"]
facts = {
    sites: {
        "terms": len(bases[sites]),
        "runs": len(latents[sites]),
        "reference": references[sites].standard_error,
    }
    for sites in site_counts
}
facts = pd.DataFrame(facts).T
assert (facts["reference"] < whole.min(axis=1) / 3).all()
pd.concat([facts[["terms", "runs"]], whole, facts["reference"]], axis=1).rename_axis("sites").map(spread)

# %%
paper.table("Table IV")

# %%
fig, (left, right) = plt.subplots(1, 2, figsize=(9, 3.9), sharey=True)
for shift, method in zip((-0.5, 0, 0.5), whole, strict=True):
    left.plot(whole[method], "o-", color=COLOURS[method], label=method)
    right.plot(
        pieces.index.get_level_values("sites") + shift, pieces[method], "o", color=COLOURS[method], alpha=0.7
    )
for name in ("Copula", "Flow"):
    published = [float(paper["Table IV", f"{name}, {sites}", "NIRMSE"]) for sites in site_counts]
    left.plot(site_counts, published, "x:", color=COLOURS[name], label=f"{name}-PCE in the paper")
left.set(title="The whole design", yscale="log", ylabel="NIRMSE", xlabel="sites", xticks=site_counts)
right.set(title=f"Each of its {parts} parts", xlabel="sites", xticks=site_counts)
fig.legend(loc="outside lower center", ncols=5)
plt.show()

# %% [markdown]
# ERRORS

# %% tags=["nbval-ignore-output"]
kept = [
    np.linalg.norm(fit.std) / np.linalg.norm(references[sites].std) for (sites, _), fit in surrogates.items()
]
held_out = [fit.held_out_error for fit in surrogates.values()]
plain = [
    references[sites].error(y.mean(axis=0), y.std(axis=0, ddof=1)).total for (sites, _), y in angles.items()
]
columns = ["standard deviation over the true one", "held-out error", "NIRMSE without polynomials"]
diagnosis = pd.DataFrame(np.transpose([kept, held_out, plain]), index, columns)
diagnosis.round(3)

# %% [markdown]
# DIAGNOSIS
#
# ## Claims

# %%
report.claim(
    "The GB network's buses",
    paper["Section V-E", "buses"],
    len(case["Bus"]),
    within(percent=0),
    section="The fault",
)
for (sites, name), fit in fits.iterrows():
    published = {column: paper["Table IV", f"{name}, {sites}", column] for column in paper.table("Table IV")}
    label = f"{name}, {sites} sites"
    here = "Learning the inputs"
    note = "This counts its correlations, and not its marginals." if name == "Copula" else ""
    report.claim(
        f"{label}: parameters",
        published["parameters"],
        fit["parameters"],
        within(percent=1),
        section=here,
        note=note,
    )
    rule = not_checkable("the paper names neither its hardware nor its number of rows")
    report.claim(
        f"{label}: training seconds",
        published["training seconds"],
        fit["training seconds"],
        rule,
        section=here,
    )
    rule = not_checkable("the paper names neither its estimator nor its law; ours is sliced W2")
    report.claim(
        f"{label}: Wasserstein distance", published["Wasserstein"], fit["sliced W2"], rule, section=here
    )
    error = whole.loc[sites, f"{name}-PCE"]
    rule = at_most(2) if name == "Flow" else within(factor=2)  # the paper's point is that the copula errs
    report.claim(f"{label}: NIRMSE", published["NIRMSE"], error, rule, section="The errors")


# %%
def copula_over_flow(sites, column):
    return paper["Table IV", f"Copula, {sites}", column] / paper["Table IV", f"Flow, {sites}", column]


gains, piece_gains = (errors["Copula-PCE"] / errors["Flow-PCE"] for errors in (whole, pieces))
distances = fits["sliced W2"].xs("Copula", level="inputs") / fits["sliced W2"].xs("Flow", level="inputs")
for sites in site_counts:
    terms = paper["Table IV", f"Flow, {sites}", "terms"]
    report.claim(f"{sites} sites: terms", terms, len(bases[sites]), within(percent=0), section="The errors")
    statement, ratio = (
        f"{sites} sites: copula's Wasserstein distance over flow's",
        copula_over_flow(sites, "Wasserstein"),
    )
    report.claim(statement, ratio, distances[sites], same_direction(), section="Learning the inputs")
    statement, ratio = (
        f"{sites} sites: Copula-PCE's NIRMSE over Flow-PCE's",
        copula_over_flow(sites, "NIRMSE"),
    )
    note = f"On the design's {parts} parts: {spread(piece_gains[sites])}."
    report.claim(statement, ratio, gains[sites], same_direction(), section="The errors", note=note)

slower = np.array([seconds[sites, "Flow"] / seconds[sites, "Copula"] for sites in site_counts])
rule = holds("flow's time over copula's is above 1 for every number of sites", slower.min() > 1)
report.claim("A flow costs more to train", paper["Section V-E"], slower, rule, section="Learning the inputs")
here = "The errors"
rule = holds(
    "the ratio is above 1 for every number of sites (same trend: most)",
    gains.min() > 1,
    trend=gains.median() > 1,
)
report.claim("Flow-PCE stays ahead as the sites multiply", paper["Section V-E"], gains, rule, section=here)
growth = whole.iloc[-1] / whole.iloc[0]
rule = holds(
    "from fewest sites to most, only the copula's NIRMSE doubles",
    growth["Flow-PCE"] < 2 < growth["Copula-PCE"],
)
words = f"flow × {growth['Flow-PCE']:.2g}, copula × {growth['Copula-PCE']:.2g}"
statement, note = (
    "With more sites the flow stays accurate and the copula degrades",
    "In the paper's own table the flow degrades more.",
)
report.claim(statement, paper["Section I-C"], words, rule, section=here, note=note)
statement = "GB, each number of sites: NIRMSE of Flow-PCE over that of the plain average of the same runs"
report.finding(statement, whole["Flow-PCE"] / whole["Monte Carlo"], section=here)
statement = "GB, each number of sites: Flow-PCE's standard deviation over the true one"
report.finding(statement, diagnosis.xs("Flow", level="inputs").iloc[:, 0], section=here)

# %% tags=["nbval-ignore-output"]
report.check("size of the swings", np.ptp(examples["angle"].values, axis=1).mean(), rtol=0.15)
report.check("parameters", fits["parameters"])
report.check("KL divergences", fits["KL"], factor=1.6)
report.check("NIRMSE of the surrogates", whole[["Copula-PCE", "Flow-PCE"]].values.ravel(), factor=3)
report.finish()
