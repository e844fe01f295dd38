perfctl-diff(1)

# NAME

perfctl-diff - compare two windows, sessions or files

# SYNOPSIS

*perfctl diff* [_BEFORE_ [_AFTER_]] [_OPTIONS_]

# DESCRIPTION

*diff* compares time, and not shares of it, so 52% more work reads +52% and
leaves the other rows as they were. Rows that grew come first, the largest
growth at the top; then those that shrank; then, set apart, those whose change
is within noise.

_BEFORE_ and _AFTER_ are each a session or a file, and *-i* may stand for either.
An operand is a file if it has a slash, or if there is such a file and no such
session. A window and the filters apply to both. With one recording, its window
is compared with the one of equal length just before it.

*--around* _TIME_ [*--for* _DURATION_]
	Compare what came before a mark or a time with what came after it.

*--against* _TIME_ [*--against-for* _DURATION_]
	Start the earlier window at _TIME_. It is as long as the later one,
	unless a length is given.

*--basis* auto|rate|total
	A *rate* is time for each second recorded, without the gaps, and suits a
	service. The *total* suits two runs of a job, whose busy thread has the
	same rate however long it takes. The default is the total if there is no
	window and 90% of each side is in processes that exited during the
	recording, and else the rate. Both are shown, with the one that was used.

*-s*, *--sort* _KEYS_, *--children*, *--inline*, *--wall*, *--memory*, *--heap*, *-n*, *--limit* _N_
	As in *perfctl-report*(1), but the defaults are sym and 20 rows.

*--wakers*
	As *--wall*, and rows are by *waker* too, which here is a name without IDs. In
	the flame graph, each wait goes on with its waker's stack.

*--min-change* _N_
	Take a change of under _N_ percent of a row for noise, however many
	samples show it. The default is 5, or *--fail-above* if that is less.

*--fail-above* _N_
	Exit with status 1 if the whole, or any one row, has grown beyond noise
	by more than _N_ percent of the earlier whole. To watch one function, add
	*--sym*.

*-o*, *--output* _FILE_.html
	Also write a flame graph in which red grew, blue shrank and grey is within
	noise. Its widths are those of either side. It tells threads and files
	apart only if *--sort* has comm or dso.

Functions are matched by name, without a compiler's suffix such as .isra.0.
Files are matched without their folder and a library's version. Functions that
have only an address become "[unnamed in _FILE_]" if most addresses in the file
differ, as they do between builds. A language's functions are matched whatever
their lines. Those that share a name and a file are compared one by one, as
_NAME_:_LINE_, unless that file's lines have moved; then they are one row.

The test for noise takes samples for Poisson counts, and allows for the number
of rows: sampling alone makes a change appear in fewer than 1 comparison in 100.
It knows nothing of a machine that was slower or busier in one of the runs, and
does not make up for lost samples, which are listed for each side.

# SEE ALSO

*perfctl*(1), for sources, windows and filters.
