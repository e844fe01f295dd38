perfctl-trigger(1)

# NAME

perfctl-trigger - keep a snapshot when a condition holds

# SYNOPSIS

*perfctl trigger* [_ACTION_] [_OPERAND_] [_OPTIONS_]

# DESCRIPTION

When a trigger fires, *perfd* logs it, announces it to *watch*, and marks the
session with the trigger's name. Once the time after it has passed, or the session
or the daemon stops, it keeps a snapshot file. That outlasts the session, within
the caps of *perfd.conf*(5).

Triggers outlast restarts, and go when their session is removed. They and their
snapshots are seen only by whoever added them, and by administrators.

*trigger* [*add*] [_SESSION_] *--when* _CONDITION_
	Add one to a session that is recording.

*trigger* [*list* [_SESSION_]]
	Show each with its present value and its state: armed, cooling, waiting
	(for its session or cgroup) or failed.

*trigger remove* _TRIGGER_
	Its snapshots stay.

*trigger snapshots* [_SESSION_]
	List the snapshots by number, with what caused each.

*trigger fetch* [_SNAPSHOT_] *-o* _FILE_; *trigger delete* _SNAPSHOT_
	Save one for *-i*, by default the newest, with *-* as standard output; or
	delete one.

*--before* _DURATION_; *--after* _DURATION_
	How much to keep before the firing (2m), from 1s to 24h; and after it (30s),
	from 0s to 1h. The session must still have it then.

*--cooldown* _DURATION_
	The least time between two firings (10m), from 1s to 30d. Nor does a trigger
	fire while its last snapshot is pending.

*--name* _NAME_
	The default is like web-cpu.

## Conditions

One of these, in quotes, of under 400 bytes. A comparison is >, >=, < or <=.

cpu > 200%, cpu > 2 cores
	The session's CPU use: exact if it counts task-clock, and otherwise from its
	samples of cpu-clock, without those that were lost.

page-faults > 10k/s, cpu-migrations > 600/min
	The rate of an event that the session counts; see *--count*.

psi.memory > 10%, psi.io full > 5%, psi.cpu some > 20%
	The share of the time in which some tasks (the default) or all were stalled.
	It is the worst of the session's units and cgroups, or without any the host's.

memory > 2GiB, memory > 10MiB/min
	The anonymous and swapped memory of the session's processes; or its growth, as
	/s, /min or /h, which is measured over 10 seconds, a minute or an hour.

signal, signal SEGV, signal ABRT,KILL
	A recorded process is killed by any signal, or by one of these. This needs
	the proc connector; see *doctor*.

finding, stall, "exit, starved"
	*perfctl explain* has a new finding: any, or one of these kinds, which are
	spike, dip, shift, stall, wait, pause, starved, regression, exit and memory;
	*oom* is an OOM kill, which *exit* and *memory* include. It fires
	once for each, at the time that the finding began. The session is explained
	every 10 seconds, or less often if that would take over 5% of a CPU.

The first four are measured over each second or so, and may end in a length from
1s to 24h, such as "for 5s": the comparison must then hold in every one of those
seconds. They fire once for each spell in which they hold. A spell that begins in
the cool-down fires when that ends, if it lasts.

# SEE ALSO

*perfctl*(1), for the options that all commands share.
