perfctl-flame(1)

# NAME

perfctl-flame - draw a flame graph

# SYNOPSIS

*perfctl flame* [_SESSION_] [_OPTIONS_]

# DESCRIPTION

*flame* writes a page (.html) that needs no network, or a still picture (.svg)
that has no script. Threads are at the top, and what a function calls is below
it, in the order of the names. A frame's width is its time, or its number of
events, with all that it calls. Its colour says whether it is user, kernel or
generated code, or which language it is in. The
header has the source, the window and what the data is missing.

*-o*, *--output* _FILE_
	It appears whole or not at all. Standard output is the default if it is
	not a terminal.

*-f*, *--format* html|svg
	The default follows the end of _FILE_'s name, or else is html.

*--title* _TEXT_
	The heading, instead of the session's or the file's name.

*--wall*, *--memory*, *--heap*, *--inline*
	As in *perfctl-report*(1).

*--wakers*
	As *--wall*, and each wait's stack goes on with *[woken by]*, the name of what
	ended it and that thread's stack; or with *[still waiting]*.

*--titles*
	Call threads by the titles of their processes, which can hold secrets.

The page is that of *perfctl-web*(1) with its data inside: the flame graph, the
table of functions, and a function's callers and callees. A click zooms in on a
frame, and a click above it zooms out. _Invert_ starts from the functions in
which the time was spent, the widest first, and goes on to their callers. The
search takes text in any letter case, or a /pattern/, and gives the share of the
stacks that match. Frames that are too narrow to see are drawn as one grey box.
The key *?* lists all keys, and the view is kept in the page's address.

The axis above the graph shows use over time, coloured by the top functions, with
marks and hatched gaps, in the browser's time zone. Drag across it to see only
that span, and with Shift to compare a second one. A click outside the span shows
all again. It has at most 720 slices, and fewer if there would be over 2,000,000
pairs of a stack and a slice.

# SEE ALSO

*perfctl*(1), for sources, windows and filters.
