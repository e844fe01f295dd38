perfctl-report(1)

# NAME

perfctl-report - show where the time went

# SYNOPSIS

*perfctl report* [_SESSION_] [_OPTIONS_]

# DESCRIPTION

*-s*, *--sort* _KEY_[,_KEY_]...
	What makes a row: *host*, *unit*, *pod*, *container*, *uid*, *comm*, *pid*, *tid*, *cpu*, *cgroup*, *title*, *waker*,
	*language*, *dso*, *sym*, *srcline*. The default is comm,dso,sym. *function*, *file*, *thread* and
	*process* are accepted for *sym*, *dso*, *tid* and *pid*. A task outside any unit, pod or
	container has [none]; what was not recorded is [unknown], or a uid of -1. *srcline* is FILE:LINE, from debug information; without any it
	is the file and address, and for the kernel and generated code the function.
	A language's frames have their lines without any. *language* is native, kernel,
	python, java, javascript, php or ruby.
	*title* is the process's command line as *ps*(1) showed it then. *waker* is what
	ended a wait, and implies *--wall*; see *WAITS*.

*--wall*
	In a session with *--off-cpu*, count all of each thread's time, split into
	running, runnable and blocked. A wait that has not ended counts up to now.
	Without *--sort*, *--children* or *-g*, this prints an overview; see *WAITS*. *flame*
	and *export* take it too; there a wait's stack ends in *[blocked]* or
	*[runnable]*, after *[disk]* or *[throttled]* if that was its cause, and folded
	stacks are in microseconds.

*--idle*
	As *--wall*, and the overview lists the waits for work too.

*--wakers*
	As *--wall*, and rows are by *waker* too. In the tree, a wait goes on with
	*[woken by]*, its waker's name and that waker's stack. Filters and rows
	look only at the frames of the thread that waited.

*--memory*, *--heap*
	In a session with that option, count the bytes that were taken within the
	window and are still held at its end, as the event *resident* or *heap*. A
	stack ends above the allocator and *memset*(3), unless you give *--frames all*.
	An exit releases everything, so end the window before it. With *--memory* a
	line says how much of the processes' memory is from before the window, and
	how much is unexplained.

*--inline*
	Give each inlined call a frame of its own, where there is debug information.
	*export* takes it too. See *DEBUG FILES* in *perfd*(8).

*--children*
	Add each row's share with all that it calls. A recursive function counts
	once in a sample. The other columns stay those of the row itself.

*-g*, *--call-graph*[=callees|callers]
	Add a tree from the roots down to their callees (the default), or from
	the leaves up to their callers. It indents only where it forks: a line
	without a branch mark continues the line above.

*--min-percent* _N_
	Leave out of the tree what is under _N_ percent of the total (0.5).

*-n*, *--limit* _N_
	At most _N_ rows (30, with *--json* too; 12 in each table of the overview). 0 gives all.

# WAITS

The overview names a wait by what the program called and from where, as
"pthread_mutex_lock" from "take_order < main". Under the table are the wakers of
the leading waits: each one's share, name, PID/TID, title, and the function that it
woke from. With *--json*, the overview is added to the usual rows.

Waits for work, such as a pool's on its queue or an event loop's, are *idle*, and
are summed in one line. They are told by the names in their stacks. A wait for a
mutex, a semaphore, a file lock, a disk or Python's *[GIL]* is never idle, nor is one
whose callers speak of a lock. The queues, pools and event loops of a language are
known by their frames. A wait for no lock that filled the window, and that nothing
but a timer ended, is in a table of its own, since its thread may be idle or stuck.

In rows, Throttled (by a cgroup's CPU limit) is a part of Runnable, and Disk and
Idle are parts of Blocked. Each has a column if some row has any.

A waker is a thread, a process outside the session, or one of *[timer]*,
*[disk interrupt]*, *[network]* and *[interrupt]*. An ordinary user sees only
*[outside the session]* of another's task. *[still waiting]* had not ended five slices,
about five minutes, after the window. *[unknown]* was not recorded, and
*[not blocked]* is the rest of the time.

Wakers, titles, Disk and Throttled need the BPF source; *perfctl status* says
which is in use. From perf events, the time between a wake-up and running counts
as blocked.

# QUALITY

Every query ends by saying what its answer is missing, or else "complete". *flame*
and *export* say it on standard error, and *--json* has it as *quality*.

*Truncated stacks, and samples without a name*
	Their share is of what the answer measures: CPU time, wall time, or the sum
	of an event's periods. One long wait can be most of the wall time.

*A frame of a language has no name, or its frames are missing*
	The samples that have this anywhere in their stack, by language and cause. Such
	a frame reads like [unknown python]. *--frames native* counts neither.

*Samples ran a language's code*
	They lie in a known interpreter, and the window has no frame of that language,
	as perf.data never has. They show the runtime's functions.

*Lost samples*
	They are those of the whole window, whatever the filters. Their share is of
	the samples, and is left out with a filter or *--wall*.

*Samples with a truncated stack left out*
	*--under*, or *--sym* or *--dso* with *--children*, found no match in what is
	left of these stacks. A caller that was cut off might have matched.

*No sample matches*
	The line names the filter that rejected the last samples, and the nearest
	names or the ids that would match. The exit status is 0, except that *diff*
	with *--fail-above* exits with 4 if neither side has a sample.

*No task matched the session's target*
	The session had nothing to record in the whole window. For a session of the
	daemon, the line adds the nearest names among what is running now. If a
	session had tasks and they only slept, its answer is complete.

*No sample lies in the window*
	The line gives the span of the recording. If the window was not recorded at
	all, that is an error, with exit status 4.

# EXAMPLES

```
perfctl report web --under handle_request
perfctl report web --sym 'malloc*' -g callers
```

The first shows where a function and all that it calls spend their time. The
second shows only the time in the named functions themselves, and who calls them.

# SEE ALSO

*perfctl*(1), for sources, windows and filters.
