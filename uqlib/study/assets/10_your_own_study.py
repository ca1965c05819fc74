# %% [markdown] tags=["lesson"]
# # Which contingency should I worry about, on my grid and my data?
#
# This notebook goes beyond the papers. It runs in about half a minute.
#
# **Answer.** Describe the case, the data, the contingencies and the limits in one TOML file. `uq.run_study`
# ranks the contingencies by the share of operating points that cross a limit or fail, with error bars.
#
# The notebook is also the report: `uqlib run my.toml` runs it through papermill, and keeps everything from
# "Ranking" to "Repeating the study" as a web page. To work here instead, set `study_file` below.

# %%
import tempfile
from pathlib import Path

import numpy as np

import uqlib as uq
from uqlib.report import use_theme
from uqlib.study import display, figures
from uqlib.study.example import write_example
from uqlib.study.findings import Findings

use_theme()

# %% tags=["parameters"]
study_file = ""  # left empty: the example, in a temporary folder
results = ""  # the folder of a finished study, to show without running it

# %% [markdown] tags=["lesson"]
# ## The study file
#
# The example has a year of synthetic solar output, hydro output and demand. Cloud lowers the first and raises
# the other two, so the inputs are dependent. `uqlib example` writes these files for you to edit, and
# `uqlib case` lists the devices of a case.

# %% tags=["lesson"]
scratch = tempfile.TemporaryDirectory()
study = Path(study_file) if study_file else write_example(scratch.name)
print(study.read_text("utf-8"))

# %% [markdown] tags=["lesson"]
# For each contingency, one call spreads the budget of simulations over the rows of the data, fits a surrogate,
# and spends more simulations on the rows that it cannot place on one side of a limit. Finished simulations
# are stored, so a second call, or one with a larger budget, starts from them.

# %% tags=["nbval-ignore-output"]
findings = Findings.load(results) if results else uq.run_study(study, report=False, progress=False)
display.show_headline(findings)

# %% [markdown]
# ## Ranking
#
# An *operating point* is one row of the data, or one draw from its model if the study asks for one. A
# contingency's *risk* is the share of operating points at which, should it happen, any limit is crossed or the
# run fails. Where two intervals overlap, the order is not settled.

# %% tags=["nbval-ignore-output"]
figures.plot_ranking(findings)
display.show(findings["ranking"])

# %% [markdown]
# ## Limits
#
# The probability that an output's peak or nadir crosses its limit between *start* and *end*, in seconds.
# *Worst run* is the most extreme value simulated. A *conditional* probability counts only the operating points
# that do not fail.

# %% tags=["nbval-ignore-output"]
limits = findings["limits"]
sources = ["surrogate low", "surrogate high", "data low", "data high"]
display.show(limits.drop(columns=sources, errors="ignore"), "The study sets no limits.")

# %% [markdown]
# ## Failed runs
#
# A run fails if it has no power flow, cannot be initialised, diverges or loses synchronism. Runs are placed
# where the outcome is in doubt, so read the share of operating points, not the count of runs.

# %% tags=["nbval-ignore-output"]
display.show(findings["failures"], "No run failed.")

# %% [markdown]
# ## Trajectories
#
# At each instant, the bands hold the stated shares of operating points. A band that reaches a dashed line is a
# limit at risk. Up to five contingencies are drawn, the riskiest first.

# %%
figures.plot_fans(findings)

# %% [markdown]
# ## What drives the spread
#
# Each bar is an input's Shapley effect: its share of an output's variance, summed over time. Inputs that move
# together share the credit, so an input can have a share without acting on the output itself.

# %%
figures.plot_attribution(findings)

# %% [markdown]
# ## How far to trust it
#
# Every interval joins two errors. The *surrogate's* comes from not simulating every operating point, and a
# larger budget shrinks it. The *data's* comes from a finite record whose neighbouring rows are alike, and only
# a longer record shrinks it. Neither covers errors in the case itself.

# %% tags=["nbval-ignore-output"]
display.show(limits.filter(["contingency", "output", "direction", "limit", *sources]))

# %% [markdown]
# For whole trajectories, as shares of each output's standard deviation: the surrogate's error on runs that it
# was not fitted to, and half the width of the mean's 95% interval from each source.

# %% tags=["nbval-ignore-output"]
display.show(findings["accuracy"])

# %% [markdown]
# ## The data and its fit
#
# The inputs as the grid receives them, after any scaling, and the rows that were used and left out.

# %% tags=["nbval-ignore-output"]
display.show(findings["inputs"])
display.show(findings["rows"])

# %% [markdown]
# Where the fitted model's points stray from the data's, it would misjudge the risk. Unless the table says that
# a model was used, the statistics above come from the rows themselves and do not depend on any fit. *Distance* is
# the sliced Wasserstein distance from the data, in standard deviations; a perfect fit would be near the *floor*.

# %% tags=["nbval-ignore-output"]
figures.plot_data(findings)
display.show(findings["fit"])

# %% [markdown]
# ## Repeating the study
#
# The same files, versions and seed give the same result. Every table is also a CSV file, in full.

# %% tags=["nbval-ignore-output"]
display.show_record(findings)
if results:
    display.show_downloads(findings)

# %% [markdown] tags=["lesson"]
# ## Is the example's answer right?
#
# The example is small enough to simulate every row of its data. The risk counted that way should be within a
# tenth of the estimate, which took far fewer runs.

# %% tags=["lesson", "nbval-ignore-output"]
from uqlib.study.assembly import Study

if not (study_file or results):
    example = Study(study)
    for name, model in example.models().items():
        runs = model.simulate(example.data, engine="ensemble", progress=False)
        runs["angle"] = np.degrees(runs["angle"])
        assert (runs["status"] == "ok").all()
        crossed = np.zeros(len(example.data), bool)
        for limit in example.limits:  # all of the example's limits are lower ones
            crossed |= runs[limit.output].sel(time=slice(*limit.window)).min("time").values < limit.value
        counted, row = crossed.mean(), findings["ranking"].set_index("contingency").loc[name]
        print(f"{name}: {row['risk']:.2%} from {row['runs']:.0f} runs, {counted:.2%} from {len(crossed):,}")
        assert 0.005 < counted < 0.5 and abs(row["risk"] - counted) < 0.1 * counted
scratch.cleanup()

# %% [markdown] tags=["lesson"]
# `findings.results` holds, for each contingency, the object that `uq.propagate` returns, for any statistic that
# the report lacks. [The manual](../docs/study.md) lists every key of the study file, and shows how to use a
# cluster, or runs made in PSS/E or PowerFactory.
