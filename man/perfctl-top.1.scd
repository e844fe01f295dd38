perfctl-top(1)

# NAME

perfctl-top - watch the busiest functions and threads

# SYNOPSIS

*perfctl top* [_SESSION_] [_OPTIONS_]

# DESCRIPTION

On a live session *top* shows the last 5 seconds, or what *--last* says, and
follows the present. With *--since*, *--until* or *--at* it starts paused on that
window. A file or a stopped session starts whole. Filters apply as for
*report --children*. If the daemon goes away, *top* keeps its last answer and tries again.

With *-p* or *-t* but no _SESSION_, *-i* or window other than *--last*, *top* starts a
session of its own that keeps the last hour, and removes it at the end. *-e* then
chooses what to sample.

*Up*, *Down*, *k*, *j*, *PgUp*, *PgDn*, *Home*, *End*
	Choose a row.

*Enter*
	Open a thread's functions, or a function's callers and callees. A "from"
	row has the function's time when called from there, and a "calls" row
	the callee's time when called from the function.

*Esc*, *Backspace*
	Drop the filter, or go back.

*t*, *Tab*; *s*; */*
	Switch between functions and threads; sort by self, children or name;
	show only rows whose name, file or id has some text, in any case.

*f*
	Show mixed, all or native frames, as *--frames* does.

*p*, *Space*; *Left*, *[*; *Right*, *]*; *n*
	Pause or go on; step back by the window's length; step forward; return
	to now.

*-*; *+*
	Make the window shorter or longer.

*?*, *h*; *q*
	Show the keys; quit.

Unless input and output are both a terminal that can move its cursor, *top* prints
one plain table after another until the session ends or Ctrl-C is pressed; or
just one, if the window does not follow the present. *--json* prints a line for
each, with the reply of Report. The status is then 3 if the daemon goes away.

*--threads*; *-s*, *--sort* self|children|name
	What to start with.

*--memory*, *--heap*
	Show what was taken in the window and is still held, as in *perfctl-report*(1).

*-I*, *--interval* _DURATION_
	The time between refreshes (1s), from 100 ms to a day.

*-n*, *--limit* _N_
	At most _N_ rows in a plain table (20). 0 gives all.

*--refreshes* _N_
	Print at most _N_ plain tables, even on a terminal.

# SEE ALSO

*perfctl*(1), for sources, windows and filters.
