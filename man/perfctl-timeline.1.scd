perfctl-timeline(1)

# NAME

perfctl-timeline - chart CPU use over time, and name its peaks

# SYNOPSIS

*perfctl timeline* [_SESSION_] [_OPTIONS_]

# DESCRIPTION

A bar is the average use in its column, in cores, or for an event that is not a
clock in events a second. The shade above it reaches to the column's busiest
second, so a short spike shows in a long window. Under the axis, ^ is a mark; on
it, x is time that was not recorded. Of several events, the first that has
samples is shown; *-e* chooses another.

Under the chart are the findings of *perfctl-explain*(1). A peak is a finding
during which the chart is at least 10% higher than beside it. A short peak may
lie within a long one. Its function is the one whose own time rose most above its
rate on both sides, and "Of rise" is its part of the whole rise. The commands at
the end look into the most important peak.

*-I*, *--interval* _DURATION_
	The length of a column: a multiple of 10 ms that gives at most 100,000.
	What does not fit the width is drawn below. The default is the shortest
	round length that fits, from 100 ms up. Off a terminal the width is 80;
	*--json* gives at most 100 columns.

*-n*, *--limit* _N_
	Name the _N_ most important peaks (5), up to 100. With 0 nothing is looked
	for, which is faster.

*--wall*
	In a session with *--off-cpu*, chart how many threads were blocked, runnable
	and running, without those that waited for work (see *perfctl-report*(1)).
	Peaks are those of blocked and runnable together, and each is named by
	the wait that rose most. Dots reach to the column's worst second.

*--idle*
	As *--wall*, and waits for work count as blocked.

*--memory*
	Chart the sizes of the processes instead, in any session. A bar is their
	anonymous memory at the column's end, and the shade reaches to the most that
	was resident within it. Under the chart are the largest processes, with how
	much each has grown, and the findings about memory.

# SEE ALSO

*perfctl*(1), for sources, windows and filters.
