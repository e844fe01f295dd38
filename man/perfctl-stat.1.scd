perfctl-stat(1)

# NAME

perfctl-stat - show exact counts of events

# SYNOPSIS

*perfctl stat* [_OPTIONS_] [_SESSION_ | *--* _COMMAND_...]

# DESCRIPTION

*stat* shows how often events such as context switches, page faults or instructions
occurred. It either reads the counts that a session has stored, or counts in a temporary
session.

```
perfctl stat nginx --by thread --last 5m
perfctl stat -p 1234 --for 5s
perfctl stat -- make
```

Rates are per second of the window. If an event was multiplexed with others, its count
is scaled up and marked with the share of the time that was measured. A per-package
event belongs to no task, and has a row called [machine].

## Reading stored counts

A session stores counts if it records with *--count*. It stores them once a second, so
the window shown may differ from the one requested by up to half a second. *-e*, and all
targets except *--all*, act as filters.

For a recording without counts, or with *--dso*, *--sym* or *--under*, *stat* estimates
from the samples and says so.

## Counting in a temporary session

If you give a _COMMAND_, or a target without a _SESSION_, *-i* or a window, *stat*
starts a temporary session. *-e* then chooses the events to count. *--comm* counts as a
target only with *--for* and no other target.

*stat* waits until the target ends, *--for* has passed or you press Ctrl-C. It then
prints the counts on standard output and removes the session. With a _COMMAND_, it waits
and exits as *perfctl run* does. On a host without BPF, an ordinary user needs
*user-count* in *perfd.conf*(5).

# OPTIONS

*-b*, *--by* _KEY_[,_KEY_]...
	Group the counts by any of *thread*, *process*, *cpu*, *core* and *socket*. The
	default is *total*, which cannot be combined with those. The busiest tasks come
	first.

*-I*, *--interval* _DURATION_
	Print separate rows for each interval of this length, which is at least 1 ms. With a
	window, a file or a stopped session, the rows come from stored data. Otherwise they
	are printed live until the session ends, *--for* has passed or you press Ctrl-C, and
	*--json* prints one line for each interval.

*-n*, *--limit* _N_
	Show at most _N_ rows in each interval. The default, 0, shows all.

*--csv*
	Print one line for each count and derived figure. The columns are since_usec,
	until_usec, the keys, event, value, unit, status, measured_percent and per_second.
	The status is counted, scaled, estimated, derived, not_supported or not_counted, and
	the last two have no value. A name that a spreadsheet would treat as a formula is
	prefixed with an apostrophe. Missing data is reported on standard error.

# SEE ALSO

*perfctl*(1), for sources, windows and filters.
