perfctl-flame(1)

# NAME

perfctl-flame - draw a flame graph

# SYNOPSIS

*perfctl flame* [_SESSION_] [_OPTIONS_]

# DESCRIPTION

*flame* writes a flame graph, either as an interactive HTML page that works offline, or
as a static SVG picture without scripts.

```
perfctl flame web --last 5m -o cpu.html
```

Threads are at the top, and the functions that a function calls are below it, sorted by
name. A frame's width is its time, or its number of events, including everything that it
calls. Its colour shows whether it is user, kernel or JIT code, or which language it is
in. The header gives the source, the window and any missing data.

# OPTIONS

*-o*, *--output* _FILE_
	Write _FILE_ atomically. The default is standard output, unless that is a terminal.

*-f*, *--format* html|svg
	The default follows the extension of _FILE_, or else is html.

*--title* _TEXT_
	Use this heading in place of the name of the session or file.

*--wall*, *--memory*, *--heap*, *--inline*
	These work as in *perfctl-report*(1).

*--wakers*
	Implies *--wall*, and continues each wait's stack with *[woken by]*, the name of
	what ended the wait, and that thread's stack. A wait that has not ended continues
	with *[still waiting]*.

*--titles*
	Label threads with the titles (command lines) of their processes, which can contain
	secrets.

# USING THE PAGE

The page is the same as that of *perfctl-web*(1), with its data embedded. It has the
flame graph, a table of functions, and each function's callers and callees. Press *?*
for a list of keys. The current view is stored in the page's address.

Click a frame to zoom in, and click a frame above it to zoom out. _Invert_ starts from
the functions in which the time was spent, widest first, and continues to their callers.
Frames that are too narrow to see are merged into one grey box. The search box takes
text in any letter case, or a /pattern/, and shows the share of the stacks that match.

The time axis above the graph shows use over time in the browser's time zone. It is
coloured by the top functions, shows marks, and hatches gaps. Drag across it to show
only that span, or drag with Shift to compare a second span. Click outside the span to
show everything again. The axis has at most 720 steps, and fewer if there would be over
2,000,000 pairs of a stack and a step.

# SEE ALSO

*perfctl*(1), for sources, windows and filters.
