perfctl-report(1)

# NAME

perfctl-report - show where the time went

# SYNOPSIS

*perfctl report* [_SESSION_] [_OPTIONS_]

# DESCRIPTION

*-s*, *--sort* _KEY_[,_KEY_]...
	What makes a row: *host*, *comm*, *pid*, *tid*, *cpu*, *cgroup*, *dso*, *sym*,
	*srcline*. The default is comm,dso,sym. A cgroup that was not recorded
	is [unknown]. *srcline* is FILE:LINE, from debug information; without any it
	is the file and address, and for the kernel and generated code the function.

*--wall*
	In a session with *--off-cpu*, count all of each thread's time, split into
	running, runnable (preempted) and blocked. The time between a wake-up and
	running counts as blocked. A wait that has not ended counts up to now. *flame*
	and *export* take it too; there a wait's stack ends in *[blocked]* or
	*[runnable]*, and folded stacks are in microseconds.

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
	At most _N_ rows (30, with *--json* too). 0 gives all.

# SEE ALSO

*perfctl*(1), for sources, windows and filters.
