perfctl-report(1)

# NAME

perfctl-report - show where the time went

# SYNOPSIS

*perfctl report* [_SESSION_] [_OPTIONS_]

# DESCRIPTION

*report* lists the functions that used the most time in a window. It prints one table
for each event, and shows the events of a group side by side. Use it once you know when
the trouble was; *perfctl-explain*(1) and *perfctl-timeline*(1) help to find that out.

```
perfctl report web --at 03:12 --for 30s -g
```

# OPTIONS

*-s*, *--sort* _KEY_[,_KEY_]...
	Group samples into rows by these keys. The default is comm,dso,sym. See *SORT KEYS*.

*--children*
	Add a column with each row's share including everything that it calls. A recursive
	function counts once in each sample. The other columns still show only the row's own
	time.

*-g*, *--call-graph*[=callees|callers]
	Add a call tree, either from the roots down to their callees (the default), or from
	the leaves up to their callers. The tree is indented only where it branches, so a
	line without a branch mark continues the line above.

*--min-percent* _N_
	Leave out the parts of the tree that are under _N_ percent of the total. The default
	is 0.5.

*--inline*
	Show each inlined call as a frame of its own. This needs debug information; see
	*DEBUG FILES* in *perfd*(8).

*--wall*
	Report all of each thread's time, split into running, runnable and blocked. The
	session must record with *--off-cpu*. A wait that has not ended is counted up to the
	present. Without *--sort*, *--children* or *-g*, this prints the overview described
	under *WAITS*.

	*flame* and *export* take *--wall* too. There, a wait's stack ends in *[blocked]* or
	*[runnable]*, preceded by *[disk]* or *[throttled]* if that was the cause.

*--idle*
	Implies *--wall*, and also lists the waits for work in the overview.

*--wakers*
	Implies *--wall*, and adds the sort key *waker*. In the call tree, a wait continues
	with *[woken by]*, the waker's name and the waker's stack. Filters and rows look
	only at the frames of the thread that waited.

*--memory*, *--heap*
	Report the bytes that were allocated within the window and are still held at its
	end, as the event *resident* or *heap*. The session must record with the same
	option. A process releases everything when it exits, so end the window before the
	exit. Stacks leave out the allocator and *memset*(3), unless you give *--frames
	all*. With *--memory*, a line says how much of the processes' memory is from before
	the window, and how much is unexplained.

*-n*, *--limit* _N_
	Show at most _N_ rows, or all with 0. The default is 30, also with *--json*, and 12
	for each table of the overview.

# SORT KEYS

*sym* or *function*; *dso* or *file*
	The function, and the executable, library or source file that contains it.

*srcline*
	The source file and line. Native code needs debug information for this, and
	otherwise shows its file and address. The kernel and JIT code show the function. A
	language's frames always have their lines.

*language*
	One of native, kernel, python, java, javascript, php and ruby.

*comm*; *pid* or *process*; *tid* or *thread*; *cpu*
	The thread's name, the process, the thread, and the CPU.

*title*
	The process's command line, as *ps*(1) showed it at the time.

*host*, *unit*, *pod*, *container*, *cgroup*, *uid*
	Where the task ran, and its user. A task outside any unit, pod or container shows [none].
	A value that was not recorded shows [unknown], or a uid of -1.

*waker*
	The thread or interrupt that ended a wait. This key implies *--wall*.

# WAITS

The overview names each wait by the function that the program called and by its callers,
such as "pthread_mutex_lock" called from "take_order < main". Below the table are the
wakers of the largest waits. Each has its share, name, PID/TID and title, and the
function from which it woke the waiter. With *--json*, the overview is added to the
usual rows.

A wait for work, such as a thread pool's wait on its queue, is called *idle*. The
overview sums idle waits in one line. It recognises them by the function names in their
stacks, including those of each language's queues, pools and event loops. A wait for a
mutex, a semaphore, a file lock, a disk or Python's *[GIL]* is never idle, and neither
is a wait whose callers' names suggest a lock.

If a wait that is not for a lock filled the whole window, and nothing but a timer ended
it, its thread may be either idle or stuck. Such waits get a table of their own.

In ordinary rows, Runnable includes Throttled, which is time held back by a cgroup's CPU
limit. Blocked includes Disk and Idle. Each of these three has a column only if some row
has such time.

A waker is a thread, a process outside the session, or one of *[timer]*, *[disk
interrupt]*, *[network]* and *[interrupt]*. An ordinary user sees a task outside the
session only as *[outside the session]*. *[still waiting]* means that the wait had not
ended about five minutes after the window. *[unknown]* means that the waker was not
recorded, and *[not blocked]* is the running and runnable time.

Wakers, titles, Disk and Throttled need BPF, and *perfctl status* says whether it is in
use. Without BPF, the time between a wake-up and running counts as blocked.

# QUALITY

Every answer ends with a quality line, which says what data is missing, or else
"complete". *flame* and *export* print it on standard error, and *--json* has it as
*quality*. It can report the following:

*Truncated stacks, and samples without a name*
	The percentage is a share of what the answer measures: CPU time, wall time, or the
	sum of an event's periods. So a single long wait can be most of the wall time.

*A frame of a language has no name, or its frames are missing*
	These samples have such a frame anywhere in their stack, and are counted by language
	and cause. The frame is shown as, for example, [unknown python]. They are not
	counted with *--frames native*.

*Samples ran a language's code*
	These samples are in a known interpreter, but the window has no frames of that
	language. This is always the case for perf.data. The samples show the interpreter's
	own functions.

*Lost samples*
	The count covers the whole window, whatever the filters. The percentage is a share
	of all samples, and is left out with a filter or *--wall*.

*Samples with a truncated stack left out*
	A filter on callers (*--under*, or *--sym* or *--dso* with *--children*) did not
	match these stacks, but one of their missing callers might have matched.

*No sample matches*
	The line names the filter that rejected the last samples, and suggests names or ids
	that would match. The exit status is 0, except that *diff --fail-above* exits with 4
	if neither side has a sample.

*No task matched the session's target*
	The session had nothing to record during the window. For a session in the daemon,
	the line suggests similar names among the tasks that are running now. If the session
	had tasks that only slept, the answer is complete instead.

*No sample lies in the window*
	The line gives the time span of the recording. If none of the window was recorded,
	the query fails with exit status 4.

# EXAMPLES

Show where a function and everything that it calls spend their time:

```
perfctl report web --under handle_request
```

Show the time in the allocator's own functions, and who calls them:

```
perfctl report web --sym 'malloc*' -g callers
```

# SEE ALSO

*perfctl*(1), for sources, windows and filters.
