perfctl-trigger(1)

# NAME

perfctl-trigger - keep a snapshot when a condition holds

# SYNOPSIS

*perfctl trigger* [_ACTION_] [_OPERAND_] [_OPTIONS_]

# DESCRIPTION

A trigger watches a session, and keeps a snapshot file of the time around the moment
when a condition becomes true. Use it to capture an incident that happens while nobody
is watching.

```
perfctl trigger web --when 'cpu > 200% for 5s'
perfctl trigger snapshots
perfctl trigger fetch -o incident.perfd
```

When a trigger fires, *perfd* logs the firing, announces it to *perfctl-watch*(1), and
adds a mark with the trigger's name to the session. It saves the snapshot once *--after*
has passed, or sooner if the session or the daemon stops. The snapshot outlives the
session, within the limits in *perfd.conf*(5).

Triggers survive restarts, and are removed with their session. A trigger and its
snapshots are visible only to the user who added it, to administrators and to the
*read-group*.

# ACTIONS

*trigger* [*add*] [_SESSION_] *--when* _CONDITION_
	Add a trigger to a session that is recording.

*trigger* [*list* [_SESSION_]]
	Show each trigger with its current value and its state. The states are armed,
	cooling, waiting (for its session or cgroup) and failed.

*trigger remove* _TRIGGER_
	Remove a trigger, and keep its snapshots.

*trigger snapshots* [_SESSION_]
	List the snapshots by number, with the cause of each.

*trigger fetch* [_SNAPSHOT_] *-o* _FILE_
	Save a snapshot, by default the newest, to a file that *-i* can read. *-* means
	standard output.

*trigger delete* _SNAPSHOT_
	Delete a snapshot.

# OPTIONS

*--before* _DURATION_
	How much to keep from before the firing, from 1s to 24h. The default is 2m. The
	session must still hold that data when the snapshot is saved.

*--after* _DURATION_
	How much to keep from after the firing, from 0s to 1h. The default is 30s.

*--cooldown* _DURATION_
	The minimum time between two firings, from 1s to 30d. The default is 10m. A trigger
	also does not fire while its last snapshot is pending.

*--name* _NAME_
	The trigger's name. The default combines the session and the condition, as in
	web-cpu.

# CONDITIONS

Give one condition, in quotes and under 400 bytes long. The comparisons are >, >=, < and
<=.

cpu > 200%, cpu > 2 cores
	The session's CPU use. It is exact if the session counts task-clock. Otherwise it is
	estimated from the cpu-clock samples, not counting lost ones.

page-faults > 10k/s, cpu-migrations > 600/min
	The rate of an event that the session counts; see *--count* in *perfctl*(1).

psi.memory > 10%, psi.io full > 5%, psi.cpu some > 20%
	The share of the time in which some tasks (the default) or all tasks were stalled on
	that resource. The value is the worst among the session's units and cgroups, or the
	host's if the session has none.

memory > 2GiB, memory > 10MiB/min
	The anonymous and swapped memory of the session's processes, or its growth. Growth
	in /s, /min or /h is measured over 10 seconds, a minute or an hour, respectively.

signal, signal SEGV, signal ABRT,KILL
	A recorded process is killed by any signal, or by one of those listed. This needs
	netlink process events, which *perfctl doctor* checks.

finding, stall, "exit, starved"
	*perfctl-explain*(1) has a new finding of any kind, or of a listed kind. The kinds
	are spike, dip, shift, stall, wait, pause, starved, regression, exit and memory. The
	kind oom matches only OOM kills, which exit and memory also include. The trigger
	fires once for each finding, with the time at which the finding began. The session
	is checked every 10 seconds, or less often if that would take over 5% of a CPU.

A comparison is measured about once a second. It may end in a duration from 1s to 24h,
such as "for 5s", and must then hold in every one of those seconds. The trigger fires
once each time that the condition becomes true. If it becomes true during the cool-down,
the trigger fires when the cool-down ends, provided that it is still true.

# SEE ALSO

*perfctl*(1), for the options that all commands share.
