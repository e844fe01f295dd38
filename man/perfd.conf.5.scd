perfd.conf(5)

# NAME

perfd.conf - limits, standing sessions and triggers for perfd

# DESCRIPTION

_/etc/perfd/perfd.conf_ sets the limits of *perfd*(8), and declares the sessions and
triggers that run whenever the daemon does. The file is optional. After editing it, run
*systemctl reload perfd*.

The daemon reads the file when it starts and on SIGHUP. If the file has an error, the
daemon reports the line and refuses the whole file; after a reload, the previous
settings stay in force. *perfd --check-config* checks the file without applying it, and
also refuses events that this host lacks. *systemctl reload perfd* runs that check
first.

The file consists of sections with _NAME_ = _VALUE_ lines, in UTF-8. A line must be
under 8192 bytes, and the file at most 4 MiB. A comment starts with *#* or *;*, either
at the start of a line or after a space outside quotes. Names may be in any letter case.
Lists, sizes and durations are written as in *perfctl*(1), and a list has at most 1024
items. Below, defaults are in parentheses.

# [daemon]

A limit on disk space must be at least 64K, and a number of snapshots at least 1,
because a lower limit would delete everything. To have no limit, give a large value.

*max-size* = _SIZE_
	The disk space for all sessions together, including their symbol tables and JIT logs
	(10G). Near the limit, old samples are reduced to totals, and beyond it the oldest
	data is deleted. Each session keeps its newest minute. See *DISK SPACE* in
	*perfd*(8).

*max-frequency* = _HZ_
	The highest sampling rate that a session may use (25000, which is also the maximum).
	The limit also applies to an event's own *freq=* and to a clock's *period=*, which
	only administrators may give.

*admin-group* = _GROUP_
	Members of this group are administrators, and may do everything that root may.

*read-group* = _GROUP_
	Members of this group may read every session, trigger and kept snapshot, including
	process titles and kernel frames. They can change only their own, and have an
	ordinary user's limits. The default is *perfd-read*, if that group exists. Members
	also need access to the socket, which under the service means being in the group
	*perfd*.

*bpf* = auto | yes | no
	Whether to record with BPF. With *auto*, the default, *perfd* uses BPF where the
	kernel allows, and otherwise perf events alone. With *yes*, it refuses to start
	without BPF. A change needs a restart.

*runtimes* = yes | no
	Whether to name the functions of Python, Java, JavaScript, PHP and Ruby (yes). With
	*no*, their stacks show only native frames, and cost less to record. A change needs
	a restart.

*debuginfod* = yes | no
	Whether administrators' queries fetch debug files from the servers in the daemon's
	*DEBUGINFOD_URLS* (no). See *DEBUG FILES* in *perfd*(8).

*snapshots* = _N_, *snapshots-max-size* = _SIZE_
	How many snapshots the administrators' triggers keep (100), and their total size
	(2G), which does not count towards *max-size*. Beyond either limit, the oldest are
	deleted. A snapshot that alone exceeds the size is listed as failed.

## Budgets

Each ordinary user has a budget, set by the *user-* settings. All ordinary users
together have a second budget, set by the *all-users-* settings. Neither applies to
administrators, who also own the sessions and triggers in this file. When a request is
refused, the error names the limit and its setting. A lowered limit applies only to what
starts or resumes afterwards.

*user-sessions* = _N_, *all-users-recording* = _N_
	How many sessions a user may have, including stopped ones (8), and how many sessions
	of all users may record at once (48). The daemon can record 64 sessions, so the rest
	are reserved for administrators.

*user-max-size* = _SIZE_
	The disk space for one user's sessions together, including their symbol tables and
	JIT logs (1G). It also limits the temporary file of an export that lists single
	samples, which takes 40 bytes for each sample. Such an export fails if it would leave
	less than 5% of the disk free.

*user-max-frequency* = _HZ_
	The highest sampling rate that a user may ask for (1000).

*user-total-frequency* = _HZ_, *all-users-total-frequency* = _HZ_
	The sum of the rates of all sampled events, for one user (8000) and for all users
	(16000). This is limited because each event interrupts every busy CPU, whichever
	task runs there.

*user-ring-memory* = _SIZE_, *all-users-ring-memory* = _SIZE_
	The kernel memory for ring buffers on each CPU, for one user (96M) and for all users
	(256M).

	With BPF and the default stack size, a clock takes 1M at 99 Hz and 2M at 999 Hz,
	wall time and *--heap* take 4M each, and counters take nothing. Without BPF, a clock
	takes 4M at 99 Hz and at most 8M up to 2000 Hz, a software event such as
	*page-faults* takes 8M to 32M, each group of counters takes 8M, and wall time takes
	12M. *--memory* takes 2M with BPF, and 8M without.

*user-probes* = yes | no
	Let the *--heap* of ordinary users probe their own processes (no). Its ring takes
	4M. Every fork on the host waits while a probe goes on or off, and a user whose
	process is stuck in a file system can make that last. Go programs need no probes.

*user-off-cpu* = auto | yes | no, *user-count* = auto | yes | no
	Whether ordinary users may record wall time, and whether they may count events. With
	*auto*, the default, they may do so only with BPF, where it costs other tasks
	little. Without BPF, either slows every context switch on the host. *user-count*
	also applies to the temporary session of *perfctl stat*.

*user-memory* = auto | yes | no
	Whether ordinary users may use *--memory*, which slows every page fault on the host
	by up to 0.5 microseconds. With *auto*, the default, they may do so only with BPF.

*query-memory* = _SIZE_, *all-users-query-memory* = _SIZE_
	The memory for one user's queries together, or for one query of an administrator
	(2G, and 0 lifts the limit); and the memory for all users' queries (4G). This covers
	the whole query, except for mapped files and the sandbox that reads debug files.
	Each query runs in its own process, whose memory is measured every 5 ms. When a
	limit is exceeded, the largest query of the user who holds the most memory fails.

*user-triggers* = _N_, *user-snapshots* = _N_, *user-snapshots-max-size* = _SIZE_
	How many triggers a user may have (8), how many snapshots those triggers keep (20),
	and the snapshots' total size (256M).

The other limits are fixed:

[[ *What*
:[ *A user*
:[ *All users*
:[ *Administrators*
|  Sessions
:  see above
:  1000
:  1000
|  Triggers
:  see above
:  1024
:  256
|  Watchers
:  16
:  64
:  64
|  Connections
:  256
:  1024
:  1024
|  Memory of unanswered calls
:  64M
:  128M
:  no limit
|  Running queries
:  3
:  4
:  4, and 3 each
|  Waiting queries
:  128
:  no limit
:  512

If a user has no query running, their next query starts at once, unless 64 queries are
running in all. When a query ends, the next turn goes to the user with the fewest
running. Queries run at a low priority.

# [session NAME]

This section declares a _standing session_, which records whenever the daemon runs. It
needs at least one target. Only administrators and the *read-group* can read it.

*enabled* = yes | no
	With *no*, the section is ignored: the session stops, and keeps its data.

*unit*, *cgroup*, *container*, *pod*, *comm*, *uid* = _LIST_, *all* = yes
	The targets, as for *perfctl attach*. Separate items with commas, or repeat the
	line. Put a name that contains a space in quotes. A session can have at most 256.

*frequency*, *event*, *stacks*, *stack-size*, *keep*, *keep-samples*, *keep-minutes*, *max-size*
	The same as the options of *perfctl attach*.

*off-cpu* = yes
	Also record wall time.

*memory* = yes
	Also record which stacks first touched the memory that is still held.

*heap* = yes, *max-slowdown* = _NUMBER_
	Also record heap allocations, and limit the slowdown to this percentage. In a
	standing session this is meant for Go programs, which it does not slow.

*count* = yes | _EVENTS_
	Also count the default events, or those listed.

A reload has these effects:

- A session whose section is unchanged is not interrupted.
- A session whose section has changed continues with the same history, after a short
  gap. If it cannot record with the new settings, it keeps the old ones, and the log
  says why.
- A session that is no longer declared stops, and keeps its data.
- A standing session that was stopped, removed or had failed starts again. If it cannot
  start, it is listed as failed, with the reason.

If an ordinary user's session has the same name, it is renamed, and at a reload it is
also stopped. If an administrator started a session of that name, it keeps the name, and
the standing session does not start.

# THE SESSION host

The file that the Debian package installs declares this session:

```
[session host]
enabled = yes
all = yes
frequency = 19
keep = 400d
max-size = 10G
```

To turn it off, set *enabled = no* and run *systemctl reload perfd*. Its data stays
until it expires, or until you run *perfctl remove host*. *perfctl stop host* lasts only
until the next reload or restart.

A standing session called *host* is special in these ways:

- It answers a query that names a service, such as a unit or a container, in place of a
  session.
- A command that names no session uses it only if there is no other session.
- *stop*, *push* and *watch* ignore it unless you name it, except that *watch* always
  reports its triggers.

# [trigger NAME]

This section declares a trigger that belongs to the administrators; see
*perfctl-trigger*(1). It replaces an ordinary user's trigger of the same name.

*session* = _NAME_
	The session to watch. The trigger waits while no administrator's session of that
	name is recording. You get a warning if this file does not declare the session.

*when* = _CONDITION_
	A single condition.

*before*, *after*, *cooldown*
	The same as the options of *perfctl trigger*.

A reload adds, changes and removes these triggers without resetting their cool-downs. It
also restores a declared trigger that was removed with *perfctl*. If a trigger could not
fire with its new settings, it keeps the old ones, and the log says why.

# EXAMPLE

```
[daemon]
admin-group = adm

[session web]
unit = nginx
keep = 24h

[trigger web-busy]
session = web
when = cpu > 200% for 5s
```

# SEE ALSO

*perfd*(8), *perfctl*(1)
