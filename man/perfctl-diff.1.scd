perfctl-diff(1)

# NAME

perfctl-diff - compare two windows, sessions or files

# SYNOPSIS

*perfctl diff* [_BEFORE_ [_AFTER_]] [_OPTIONS_]

# DESCRIPTION

*diff* shows which functions became more or less expensive, for example after a
deployment:

```
perfctl diff web --around deploy --for 5m
perfctl diff before.perfd after.perfd --fail-above 10%
```

It compares time and not percentages, so a function that does 52% more work reads +52%,
and the other rows stay unchanged. Rows that grew come first, with the largest growth at
the top. Rows that shrank follow, and rows whose change is within sampling noise are
listed separately.

_BEFORE_ and _AFTER_ are each a session, a service or a file, and *-i* may give either
of them. An operand is a file if it contains a slash, or if a file of that name exists
and no session has the name. The window and the filters apply to both sides. With only
one recording, the window is compared with the window of equal length just before it.

# OPTIONS

*--around* _TIME_ [*--for* _DURATION_]
	Compare the time before a mark or a time with the time after it.

*--against* _TIME_ [*--against-for* _DURATION_]
	Start the earlier window at _TIME_. It is as long as the later window, unless you
	give a length.

*--basis* auto|rate|total
	Choose what to compare. *rate* is time per recorded second, not counting gaps, and
	suits a service. *total* suits two runs of a batch job, whose busy thread has the
	same rate however long the job takes. *auto*, the default, uses the total if no
	window is given and 90% of each side is in processes that exited during the
	recording. Otherwise it uses the rate. The header shows both figures, and says which
	was used.

*-s*, *--sort* _KEYS_, *--children*, *--inline*, *--wall*, *--memory*, *--heap*, *-n*, *--limit* _N_
	These work as in *perfctl-report*(1), but the defaults are sym and 20 rows.

*--wakers*
	Implies *--wall*, and adds the sort key *waker*. Wakers are matched by name, without
	their IDs. In the flame graph, each wait continues with its waker's stack.

*--min-change* _N_
	Treat a change of under _N_ percent of a row as noise, however many samples show it.
	The default is 5, or the value of *--fail-above* if that is lower.

*--fail-above* _N_
	Exit with status 1 if the total, or any single row, has grown beyond noise and by
	more than _N_ percent of the earlier total. To check one function, add *--sym*.

*-o*, *--output* _FILE_.html
	Also write a differential flame graph, in which red frames grew, blue frames shrank
	and grey frames are within noise. The page can show the widths of either side. It
	separates threads and files only if *--sort* includes comm or dso.

# HOW ROWS ARE MATCHED

Functions are matched by name, ignoring compiler suffixes such as .isra.0. Files are
matched ignoring their directory and a library's version. If most of a file's unnamed
addresses differ, as they do between builds, its unnamed functions are merged into one
row, "[unnamed in _FILE_]".

A language's functions are matched regardless of their lines. Functions that share both
a name and a file are compared separately, as _NAME_:_LINE_. If the lines in that file
have moved, they are merged into one row.

# NOISE

The test for noise treats samples as Poisson counts, and allows for the number of rows.
Sampling alone produces a false change in fewer than 1 comparison in 100. The test
cannot tell that the machine was slower or busier during one of the runs. It also does
not correct for lost samples, which are listed for each side.

# SEE ALSO

*perfctl*(1), for sources, windows and filters.
