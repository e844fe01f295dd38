perfctl-stat(1)

# NAME

perfctl-stat - show exact counts of events

# SYNOPSIS

*perfctl stat* [_OPTIONS_] [_SESSION_ | *--* _COMMAND_...]

# DESCRIPTION

*stat* answers from what a session with *--count* has stored. For any other
recording, and with *--dso*, *--sym* or *--under*, it gives CPU time estimated from
the samples, and says so. Counts are stored once a second, so the window that is
shown may be up to half a second off the one that was asked for.

With a _COMMAND_, or with a target but no _SESSION_, *-i* or window, *stat*
starts a session of its own, waits, prints on standard output, and removes the
session. It waits until the target ends, *--for* has passed or Ctrl-C is
pressed; for a _COMMAND_, it waits and exits as *run* does. *-e* then chooses
the events to count. *--comm* is a target only with *--for* and no other target.
An ordinary user needs *user-count* in *perfd.conf*(5) for such a session.
Otherwise *-e* and all the targets but *--all* are filters.

*-b*, *--by* _KEY_[,_KEY_]...
	What makes a row: any of *thread*, *process*, *cpu*, *core* and
	*socket*, or *total* alone (the default). The busiest tasks come first.

*-I*, *--interval* _DURATION_
	Give each span of this length, at least 1 ms, its own rows. With a
	window, a file or a stopped session they come from history. Otherwise
	they are printed live, until the session ends, *--for* has passed or
	Ctrl-C is pressed; *--json* then prints a line for each.

*-n*, *--limit* _N_
	At most _N_ rows in each interval. The default, 0, gives all.

*--csv*
	Print a line for each count and derived figure, under the titles
	since_usec, until_usec, the keys, event, value, unit, status,
	measured_percent and per_second. The status is counted, scaled,
	estimated, derived, not_supported or not_counted; the last two have no
	value. A name that a spreadsheet would take for a formula gets an
	apostrophe before it. What is missing is said on standard error.

Rates are for each second of the window. A count that took turns with others is
scaled up, and marked with the share of the time that was measured. A
per-package event belongs to no task, and has a row called [machine].

# SEE ALSO

*perfctl*(1), for sources, windows and filters.
