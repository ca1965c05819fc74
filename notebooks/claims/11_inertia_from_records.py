"""Findings and regression checks of notebook 11."""

here, single = "Accuracy and coverage", accuracy.loc["one bus"]
report.finding(
    "1-bus inertia by collocation: error over the Cramér-Rao bound", single["error / bound"], section=here
)
report.finding("1-bus inertia by collocation: coverage of 95% intervals", single.coverage, section=here)

here = "Against the usual estimate"
report.finding(
    "H from a PMU at the terminal, with the q axis's data: median error, %",
    pmu_scores.error["with q-axis data"],
    section=here,
    main="One PMU record at a machine's terminal gives its inertia within a few percent, with an interval. "
    "The usual estimate from the rate of change of frequency is off by tens of percent.",
    picture="terminals",
)
report.finding("The same without the machine's data", pmu_scores.error["without data"], section=here)
report.finding("The same from the rate of change of frequency", pmu_scores.error["RoCoF"], section=here)
for method, values in whole.value.groupby("method"):
    statement = f"A system's inertia ({method}): error in {values.count()} of {len(values)} traces, %"
    report.finding(statement, 100 * (values.dropna() - 1).abs(), section="A whole system")

report.check("swing of Kundur's machine 1", kundur[1]["Pe 1"].std(), rtol=0.02)
report.check("H from the terminal", pmu_fit.inertia.value, rtol=0.04)
report.check("median half-widths from terminals", pmu_scores.half_width.drop("RoCoF"), rtol=0.3)
report.check("a system's inertia by RoCoF", whole.value.xs("RoCoF", level="method"), rtol=0.05)
report.check("a system's inertia", whole.value.xs("system_inertia", level="method"), rtol=0.2)
assert pmu_scores.error["with q-axis data"] < 4 and pmu_scores.error["RoCoF"] > 12
report.check("Cramér-Rao bounds", accuracy["bound, %"], rtol=1e-3)
report.check("inertia from one record", fit.inertia.value, rtol=0.1)
report.check("its standard error", fit.inertia.std, rtol=0.3)
assert single["error / bound"].max() < 2
