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

In the page, a click zooms in on a frame, and a click above it zooms out.
_Inverted_ starts from the functions in which the time was spent, the widest
first, and goes on to their callers. The search takes text in any letter case, or a /pattern/, and
gives the share of the stacks that match; a line under a frame leads to matches
below it. Frames under a pixel wide are drawn as one grey box. _Keys_ lists the
keyboard's commands.

The strip above the graph shows use over time, with marks and hatched gaps, in
the browser's time zone. Drag across it to see only that span, and click it to
see all again. It has at most 720 slices, and fewer if there would be over
2,000,000 pairs of a stack and a slice.

# SEE ALSO

*perfctl*(1), for sources, windows and filters.
