# %% [markdown]
# # Which claims of the two papers hold?
#
# This page gathers the results of the other notebooks, and runs in a few seconds. It covers two papers:
#
# - *Flow-based Polynomial Chaos Expansion for Uncertainty Quantification in Power System Dynamic Simulation*
#   ([arXiv 2603.20472](https://arxiv.org/abs/2603.20472)) asks how uncertain power injections spread the result
#   of a dynamic simulation. *Polynomial chaos expansion* (PCE) answers from few simulations, with a polynomial that
#   stands in for the simulator: a *surrogate*. It needs independent inputs. The paper's *Flow-PCE* makes them so
#   with a *normalising flow*, an invertible neural network. Its baseline, *Copula-PCE*, uses a Gaussian *copula*,
#   which describes dependence by correlations alone.
# - *PINNs-Based Uncertainty Quantification for Transient Stability Analysis*
#   ([arXiv 2311.12947](https://arxiv.org/abs/2311.12947)) estimates a machine's inertia, with its
#   uncertainty, from an ensemble of *physics-informed neural networks* (PINNs), the *E-PINN*. Each network is
#   trained both to match measured rotor angles and to obey the machine's equation of motion.
#
# Neither paper's text points to code, and both leave parts of their set-up open. For the main open choices we run
# several options, each with several random *seeds*, and say where a claim holds. The verdicts are about our
# implementations, and the authors' own choices may lie outside those that we tried.
#
# ## At a glance

# %% tags=["hide-input"]
from IPython.display import Image, display

from uqlib.report import Paper
from uqlib.report.claims import VERDICTS
from uqlib.report.markdown import MARKS, claims_table, findings_table, link, markdown_table, marked
from uqlib.report.summary import gather


def show(*paragraphs):
    display({"text/markdown": "\n\n".join(filter(None, paragraphs))}, raw=True)


def badge(entry):
    return marked(entry["verdict"]) if "verdict" in entry else "**+ beyond the papers**"


def paper_of(notebook):
    return papers[notebook.claims[0]["paper"]] if notebook.claims else ""


# %% tags=["hide-input"]
notebooks = gather()
papers = {"flow-pce": "Flow-PCE", "e-pinn": "E-PINN"}
main = [
    (notebook, entry)
    for paper in [*papers.values(), ""]
    for notebook in notebooks
    if paper_of(notebook) == paper
    for entry in notebook.claims + notebook.findings
    if entry.get("main")
]
rows = [
    [
        str(count),
        badge(entry),
        paper_of(notebook),
        link(entry["statement"], entry["section"], notebook.page),
    ]
    for count, (notebook, entry) in enumerate(main, start=1)
]
show(markdown_table(["", "Verdict", "Paper", "Claim, linked to its evidence"], rows))

# %% [markdown]
# A *set-up* is one combination of the choices that a paper leaves open. It takes 80% of the set-ups to confirm a claim,
# and as many to refute it ([the rules in full](../docs/notebooks.md#claims)).
#
# | Verdict | Meaning |
# |:--|:--|
# | ✔ reproduced | Our results meet the claim's rule. |
# | ↗ same trend | The effect has the paper's direction, but not its size. |
# | ◐ depends on the set-up | It holds under some reasonable choices, and fails under others. |
# | ✘ not reproduced | Our results fail the rule. The notebook looks for the reason. |
# | ? not checkable | The paper says too little for a fair test, or the test rests on data that we had to invent. |
# | + beyond the papers | A finding of ours, on which the papers make no claim. |
#
# In a hurry? Go to [which method to use](#Which-method-to-use).
#
# ## The main claims
#
# Flow-PCE's errors are given as *NIRMSE*, its paper's measure: the relative errors of the mean and of the standard
# deviation over a trajectory, combined as the root of their summed squares. An interval *covers* the truth if it
# contains it. [Notebook 01](01_theory.ipynb) and [notebook 06](06_epinn_one_bus.ipynb) build the two methods from the
# start.

# %% tags=["hide-input"]
for count, (notebook, entry) in enumerate(main, start=1):
    show(f"### {count}. {entry['statement']}", f"{badge(entry)}. {entry['main']}")
    display(Image(notebook.pictures[entry["picture"]]))
    evidence = link(f"notebook {notebook.name[:2]}, {entry['section']}", entry["section"], notebook.page)
    show(f"Evidence: {evidence}.")

# %% [markdown]
# ## Every claim
#
# Each table, figure and checkable statement of a paper is a claim. Claims differ in weight, so these counts are an index
# and not a score.

# %% tags=["hide-input"]
claims = [claim for notebook in notebooks for claim in notebook.claims]
for name in papers:
    places = {place for claim in claims if claim["paper"] == name for place in claim["place"].split(", ")}
    assert places >= set(Paper(name).exhibits), f"no claim on {set(Paper(name).exhibits) - places} of {name}"
given = [verdict for verdict in VERDICTS if any(claim["verdict"] == verdict for claim in claims)]


def tally(notebook):
    verdicts = [claim["verdict"] for claim in notebook.claims]
    counts = [
        f"{MARKS[verdict]} {verdicts.count(verdict)}" if verdict in verdicts else "" for verdict in given
    ]
    return [f"[{notebook.name[:2]}. {notebook.title}]({notebook.page})", *counts, notebook.origin]


show(markdown_table(["Notebook", *given, "Results from"], [tally(one) for one in notebooks if one.claims]))

# %% [markdown]
# Open a notebook's line for its claims, each with its rule and the set-ups in which it holds, and for its results that
# have no counterpart in the papers. *Ours* is the median over seeds with the range; over several set-ups, it is the
# median and range of their medians.

# %% tags=["hide-input"]
for notebook in notebooks:
    show(
        f"<details><summary><b>{notebook.name[:2]}. {notebook.title}</b></summary>",
        notebook.claims and claims_table(notebook.claims, notebook.page),
        notebook.findings and findings_table(notebook.findings, notebook.page),
        "</details>",
    )

# %% [markdown]
# ## Which method to use
#
# | You have | You want | Use | See |
# |:--|:--|:--|:--|
# | A grid case and a table of measured or forecast injections | A report on risk, with no code | `make study STUDY=my.toml` | [10](10_your_own_study.ipynb) |
# | A simulator and rows of data | Mean, spread, quantiles and the inputs that drive them, from few runs | `uq.propagate(model, data)`, which regresses on the physical inputs and needs no flow | [08](08_fewer_simulations.ipynb) |
# | The same | The probability of crossing a limit | `result.exceedance(limit)`, which spends real runs near the limit | [08](08_fewer_simulations.ipynb) |
# | Too few rows to reach the tail that matters | New operating points like the data | `input_model=` a flow or a copula, whichever fits held-out data better | [09](09_real_wind.ipynb) |
# | Data with one mode and simple dependence | A model of the inputs | `uq.fit_copula`, which is all but free to fit | [02](02_copula_baseline.ipynb) |
# | Data with several regimes | A model of the inputs | `uq.fit_flow`; or `uq.smoothest_flow`, the smoothest of those that fit equally well | [03](03_multimodal.ipynb), [04](04_flow_selection.ipynb) |
# | A need for the paper's own method | Moments in closed form from Hermite coefficients | `uq.propagate(..., method="flow-pce")`. Add `correct_variance=True`, which is ours, or the spread tends to come out low | [01](01_theory.ipynb), [03](03_multimodal.ipynb#Correcting-the-variance) |
# | A choice between Flow-PCE and Copula-PCE | The likely winner, before the study | A rehearsal of both on a cubic fitted to a few dozen runs | [12](12_flow_map.ipynb#Predicting-the-winner) |
# | One noisy record of a machine's swing | Inertia and damping, with intervals | `uq.identify_swing` | [11](11_inertia_from_records.ipynb) |
# | A phasor record from a machine's terminal | Its inertia constant, with an interval | `uq.identify_swing(..., terminal_angle=...)` | [11](11_inertia_from_records.ipynb#What-a-PMU-measures) |
# | One frequency trace and a known loss of infeed | A rough figure for the whole system's inertia | `uq.system_inertia` | [11](11_inertia_from_records.ipynb#A-whole-system) |
# | A wish to learn or extend the E-PINN | A PINN built step by step, and a fast ensemble | `uqlib.swing.ensemble` | [06](06_epinn_one_bus.ipynb), [07](07_epinn_two_bus.ipynb) |
