perfctl-timeline(1)

# NAME

perfctl-timeline - chart CPU use over time, and name its peaks

# SYNOPSIS

*perfctl timeline* [_SESSION_] [_OPTIONS_]

# DESCRIPTION

*timeline* draws a chart of CPU use in the terminal, and names the function behind each
peak. Use it to find the right window for a report.

```
perfctl timeline web --last 1h
```

Each bar shows the average use in its column, in cores, or in events a second for an
event that is not a clock. The shading above a bar reaches to the column's busiest
second, so a short spike is visible in a long window. A ^ below the axis is a mark, and
an x on the axis is time that was not recorded. If the recording has several events, the
chart shows the first that has samples; choose another with *-e*.

Below the chart are the findings of *perfctl-explain*(1). A peak is a finding during
which the chart is at least 10% higher than on either side. A short peak may lie within
a long one. A peak is named after the function whose own time rose most, and "Of rise"
is that function's share of the whole rise. The output ends with commands that look into
the most important peak.

# OPTIONS

*-I*, *--interval* _DURATION_
	The length of one column. It must be a multiple of 10 ms, and give at most 100,000
	columns. Columns that do not fit the width continue in a chart below. The default is
	the shortest round length that fits, from 100 ms up. If the output is not a
	terminal, the width is 80, and *--json* defaults to at most 100 columns.

*-n*, *--limit* _N_
	Name the _N_ most important peaks, up to 100. The default is 5. With 0, the search
	is skipped, which is faster.

*--wall*
	Chart how many threads were blocked, runnable and running. The session must record
	with *--off-cpu*. Threads that waited for work are left out; see *WAITS* in
	*perfctl-report*(1). Peaks are those of blocked and runnable threads together, and
	each is named after the wait that rose most. Dots reach to the column's worst
	second.

*--idle*
	Implies *--wall*, and counts waits for work as blocked.

*--memory*
	Chart the memory size of the processes. This works in any session. A bar shows their
	anonymous memory at the end of the column, and the shading reaches to the peak
	resident size within it. Below the chart are the largest processes, with the growth
	of each, and the memory findings.

# SEE ALSO

*perfctl*(1), for sources, windows and filters.
