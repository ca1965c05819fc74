# %% [markdown] tags=["lesson"]
# # Which hours are insecure, under which contingency, and why?
#
# This notebook goes beyond the papers. It runs in about a minute.
#
# **Answer.** Describe the case, the data, the contingencies and the limits in one TOML file. `uq.run_study`
# screens every hour against every contingency. It ranks the contingencies, dates the insecure hours, gives a
# rule for each limit, and finds the cap on a plant that meets a chosen risk.
#
# The notebook is also the report: `uqlib run my.toml` runs it through papermill, and keeps everything from
# "Ranking" to "Repeating the study" as a web page. To work here instead, set `study_file` below.

# %%
import tempfile
from pathlib import Path

import uqlib as uq
from uqlib.study import display, figures, selection
from uqlib.study.example import write_example
from uqlib.study.findings import Findings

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
# On a small grid, one call simulates every row under every contingency. On a large one it simulates some, fits
# a surrogate, and goes on with the rows that it cannot place on one side of a limit. Finished work is stored, so
# a second call starts from it.

# %% tags=["findings", "nbval-ignore-output"]
findings = Findings.load(results) if results else uq.run_study(study, report=False, progress=False)

# %% tags=["nbval-ignore-output"]
display.show_headline(findings)

# %% [markdown]
# ## Ranking
#
# An *operating point* is one row of the data. It is *insecure* under a contingency if a limit is crossed or
# the grid fails, and the contingency's *risk* is the share of such points. Its interval says how far that
# could be from the long run's share. A contingency's place is *settled* if its lead over each one below it is
# beyond the 95% interval of their difference.

# %% tags=["nbval-ignore-output"]
figures.plot_ranking(findings)
display.show_ranking(findings)

# %% [markdown]
# ## Insecure hours
#
# The figure marks each hour at which some contingency would be insecure. A contingency that is insecure at every
# hour is left out here, unless no other has a risk. The table starts with the hours at which most *contingencies*
# are insecure, and names the riskiest. *Value* is the worst that the first cause reached, and *row* counts the
# data file's rows from 0.

# %% tags=["nbval-ignore-output"]
figures.plot_calendar(findings)
hours = selection.worst_hours(findings)
columns, details = ["time", "row", "cause"], ["value", "contingency", "contingencies", "source"]
display.show(findings, "insecure", columns, details=details, rows=hours, if_empty="No row is insecure.")

# %% [markdown]
# ## Limits
#
# The share of operating points that cross each limit, among those at which the grid does not fail, under the
# contingencies that are worst for it. *Worst run* is the most extreme value simulated; if that is *where the run
# ended*, the true peak or nadir lies beyond it.

# %% tags=["nbval-ignore-output"]
limits = selection.likeliest_limits(findings)
columns = ["criterion", "probability", "probability low", "probability high"]
details, no_limit = ["contingency", "worst run", "which is"], "No limit is set, or no run reached its end."
display.show(findings, "limits", columns, details=details, rows=limits, if_empty=no_limit)

# %% [markdown]
# ## When each limit is crossed
#
# The best rule of one or two thresholds. Its *hit rate* is the share of the crossing rows that meet it, and its
# *precision* the share of the rows that meet it which cross. A rule says what goes with a crossing in this data,
# which need not be its cause.

# %% tags=["nbval-ignore-output"]
figures.plot_rules(findings)
rules, no_rule = selection.commonest_rules(findings), "No limit is crossed by some rows and not by others."
columns, details = ["criterion", "rule", "hit rate", "precision"], ["contingency", "rows crossing"]
display.show(findings, "rules", columns, details=details, rows=rules, if_empty=no_rule)

# %% [markdown]
# ## Caps
#
# The highest total output of the plants named at which no contingency's risk passes the target. *Risk with* the
# cap is the highest of any contingency, from simulating every capped row again. Here unsolved and undecided
# rows count as insecure. No cap is shown if none suffices. A contingency that always splits the grid or loses
# load is *left out*, as no cap bears on it. The cap is *set by* the contingency that refuses a higher one.

# %% tags=["nbval-ignore-output"]
columns = ["inputs", "cap [MW]", "energy lost", "risk with"]
details = ["target", "risk without", "energy lost [MWh]", "set by", "left out"]
no_cap = "The study asks for no cap, or has no risk on which one bears."
display.show(findings, "caps", columns, details=details, if_empty=no_cap)

# %% [markdown]
# ## Failures
#
# The grid fails if it loses synchronism, loses load or splits. An *unsolved* run is one on which the solver gave
# up: it counts as neither secure nor insecure.

# %% tags=["nbval-ignore-output"]
failures = findings["failures"].sort_values("share of operating points", ascending=False, kind="stable")
columns = ["contingency", "cause", "share of operating points"]
display.show(findings, "failures", columns, details=["runs"], rows=failures, if_empty="No run failed.")

# %% [markdown]
# A row that *cannot start* has no steady state even with no contingency, so it is a fault of the data or the
# dispatch.

# %% tags=["nbval-ignore-output"]
faults = selection.start_faults(findings)
columns, details = ["cause", "rows like it", "time"], ["row", "account"]
display.show(findings, "cannot_start", columns, details=details, rows=faults, if_empty="Every row can start.")

# %% [markdown]
# ## Trajectories
#
# At each instant, the bands hold the stated shares of operating points. The riskiest contingencies are drawn,
# starting with those that are secure at some points.

# %% tags=["nbval-ignore-output"]
figures.plot_fans(findings)
display.show_link(findings, "statistics")

# %% [markdown]
# ## What drives the spread
#
# Each bar is an input's Shapley effect: its share of an output's variance, summed over time. Inputs that move
# together share the credit, so an input can have a share without acting on the output itself.

# %% tags=["nbval-ignore-output"]
figures.plot_attribution(findings)
display.show_link(findings, "attribution")

# %% [markdown]
# ## What would narrow the intervals
#
# An interval has two parts, given here for each limit's first row under "Limits". The *data's* comes from a finite
# record whose neighbouring rows are alike, and only a longer record shrinks it. The *surrogate's* comes from rows that
# were predicted, unsolved or undecided, and more or longer runs shrink it. Neither covers errors in the case itself.

# %% tags=["nbval-ignore-output"]
columns = ["criterion", "data low", "data high", "surrogate low", "surrogate high"]
first = limits.drop_duplicates("criterion")
display.show(findings, "limits", columns, details=["contingency"], rows=first)
display.show_link(findings, "accuracy")

# %% [markdown]
# ## The data
#
# The inputs as the grid receives them, after any scaling, and the rows that were used and left out.

# %% tags=["nbval-ignore-output"]
display.show(findings, "inputs", ["input", "unit", "mean", "std"], details=["min", "max", "kind", "column"])
display.show(findings, "rows")

# %% [markdown]
# Unless the table says that a model was used, the statistics above come from the rows themselves and depend on
# no fit. *Distance* is the sliced Wasserstein distance of a model's points from the data, in standard deviations;
# a perfect fit would be near the *floor*.

# %% tags=["nbval-ignore-output"]
figures.plot_data(findings)
display.show(findings, "fit")

# %% [markdown]
# ## Repeating the study
#
# The same files, versions and seed give the same result. The record's file has each input file's hash too.

# %% tags=["nbval-ignore-output"]
display.show_record(findings)

# %% [markdown] tags=["lesson"]
# ## What if the grid is too large for every row?
#
# Give a `budget`, or let the study choose by the problem's size. Here the loss of the hydro plant is screened
# from a tenth of the runs, and we count how many of its insecure rows that finds.

# %% tags=["lesson", "nbval-ignore-output"]
if not (study_file or results):
    text, name = study.read_text("utf-8"), "Loss of the hydro plant"
    listed = text.partition('[[contingencies]]\neach = "line"')[0]
    study.write_text(listed + "[run]\nduration = 6.0\nbudget = 60\nlimit_runs = 50", "utf-8")
    screened = uq.run_study(study, report=False, progress=False)
    truth, found = (
        set(each["insecure"].set_index("contingency").loc[name, "row"]) for each in (findings, screened)
    )
    runs = len(screened.results[name].runs)
    print(
        f"{runs} runs find {len(truth & found)} of {len(truth)} insecure rows, and {len(found - truth)} too many"
    )
    assert len(truth) > 50 and len(truth ^ found) <= 0.03 * len(truth)
scratch.cleanup()

# %% [markdown] tags=["lesson"]
# `findings.results` holds, for each contingency, the object that `uq.propagate` returns, for any statistic that
# the report lacks. [The manual](../docs/study.md) lists every key of the study file, and shows how to use a
# cluster, or runs made in PSS/E or PowerFactory.
