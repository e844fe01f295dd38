perfctl-top(1)

# NAME

perfctl-top - watch the busiest functions and threads

# SYNOPSIS

*perfctl top* [_SESSION_] [_OPTIONS_]

# DESCRIPTION

*top* is an interactive view of the busiest functions and threads. It follows a live
session, and can step back to any earlier moment.

```
perfctl top web
perfctl top web --at 03:12 --for 5s
perfctl top -p 1234
```

On a live session, *top* shows the last 5 seconds, or the length given by *--last*. With
*--since*, *--until* or *--at*, it starts paused on that window. For a file or a stopped
session, it starts with the whole recording. Filters work as for *report --children*. If
the daemon goes away, *top* keeps showing its last answer and tries to reconnect.

If you give *-p* or *-t* without a _SESSION_, *-i* or a window other than *--last*,
*top* starts a temporary session that keeps the last hour, and removes it on exit. *-e*
then chooses the event to sample.

# KEYS

*Up*, *Down*, *k*, *j*, *PgUp*, *PgDn*, *Home*, *End*
	Select a row.

*Enter*
	Open a thread's functions, or a function's callers and callees. A "from" row shows
	the function's time when called from that caller. A "calls" row shows the callee's
	time when called from the function.

*Esc*, *Backspace*
	Clear the filter, or go back.

*t*, *Tab*
	Switch between functions and threads.

*s*
	Sort by self, children or name.

*/*
	Show only the rows whose name, file or id contains some text, in any letter case.

*f*
	Show mixed, all or native frames, as *--frames* does.

*p*, *Space*
	Pause or resume.

*Left*, *[*; *Right*, *]*; *n*
	Step back by the window's length; step forward; return to the present.

*-*; *+*
	Make the window shorter or longer.

*?*, *h*; *q*
	Show the keys; quit.

# OPTIONS

*--threads*
	Start with threads, and not functions.

*-s*, *--sort* self|children|name
	Start with this sort order.

*--memory*, *--heap*
	Show the memory that was allocated in the window and is still held, as in
	*perfctl-report*(1).

*-I*, *--interval* _DURATION_
	The time between refreshes, from 100 ms to a day. The default is 1s.

*-n*, *--limit* _N_
	Show at most _N_ rows in a plain table, or all with 0. The default is 20.

*--refreshes* _N_
	Print at most _N_ plain tables, even on a terminal.

# WITHOUT A TERMINAL

If input or output is not a terminal that can move its cursor, *top* prints plain
tables, one after another, until the session ends or you press Ctrl-C. It prints only
one if the window does not follow the present. With *--json*, each table is one line
that holds the reply of the Report method. In this mode, the exit status is 3 if the
daemon goes away.

# SEE ALSO

*perfctl*(1), for sources, windows and filters.
