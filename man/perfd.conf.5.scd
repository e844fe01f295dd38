perfd.conf(5)

# NAME

perfd.conf - limits, standing sessions and triggers for perfd

# DESCRIPTION

*perfd*(8) reads _/etc/perfd/perfd.conf_, if it exists, when it starts and on
SIGHUP. A file with a mistake is refused whole, with the line at fault; after a
reload the earlier settings then stay. *perfd --check-config* only checks, and
also refuses events that this host does not have. *systemctl reload perfd* runs
it first.

The file has sections of _NAME_ = _VALUE_ lines, in UTF-8, of under 8192 bytes
each and 4 MiB in all. A comment starts with *#* or *;* at the start of a line or
after a space, outside quotes. Names may be in any letter case. Lists, sizes and
durations are spelt as in *perfctl*(1); a list has at most 1024 items.

# [daemon]

A limit that would delete all that it covers is refused: a size on disk is at least
64K, and a number of snapshots at least 1. For no limit, give a large one.

*max-size* = _SIZE_
	For the recordings of all sessions together (10G), with their tables of names
	and their JIT logs. Near it old samples become totals, and beyond it the oldest
	data goes; see DISK SPACE in *perfd*(8). Each session keeps its newest minute.

*max-frequency* = _HZ_
	The highest rate that a session may ask for (25000, which is also the most).
	It covers an event's own *freq=*, and a clock's *period=*; only administrators
	may give an event either.

*admin-group* = _GROUP_
	Members of this group may do all that root may.

*read-group* = _GROUP_
	Members of this group may read every session, trigger and kept snapshot,
	with the titles of processes and the kernel's frames. They can change only
	their own, and have an ordinary user's limits. The default is *perfd-read*, if
	there is such a group. Like anybody, they need access to the socket.

*bpf* = auto | yes | no
	Whether to record with BPF. With *auto*, the default, *perfd* does so where the
	kernel allows, and otherwise uses perf events alone. With *yes* it refuses to
	start without BPF. A change takes a restart.

*runtimes* = yes | no
	Name the functions of Python, Java, JavaScript, PHP and Ruby (yes). Without that,
	their stacks are native and cost less. A change takes a restart.

*debuginfod* = yes | no
	Let administrators' queries fetch debug files from the servers in perfd's
	*DEBUGINFOD_URLS* (no). See *DEBUG FILES* in *perfd*(8).

*snapshots* = _N_, *snapshots-max-size* = _SIZE_
	How many snapshots the administrators' triggers keep (100), and how much those
	may hold together (2G), apart from *max-size*. Beyond either the oldest go.
	One that is alone over the size is listed as failed.

## Budgets

Each ordinary user has a budget, and all of them together have another. Neither
counts against the administrators, to whom standing sessions and declared triggers
belong. A refusal names the limit and its setting. A lower limit holds for what
starts or is resumed afterwards.

*user-sessions* = _N_, *all-users-recording* = _N_
	How many sessions a user may have, stopped ones included (8), and how many of
	all users' may record at once (48). 64 sessions can record, so the rest are the
	administrators' reserve.

*user-max-size* = _SIZE_
	How much a user's sessions may hold on disk together, with their tables of
	names and their JIT logs (1G). It also limits the temporary file of each export
	that lists samples one by one, at 40 bytes for a sample.

*user-max-frequency* = _HZ_
	A user's highest rate (1000).

*user-total-frequency* = _HZ_, *all-users-total-frequency* = _HZ_
	The sum of the rates of all sampled events, for a user (8000) and for all users
	(16000). Each event interrupts every busy CPU, whoever runs there.

*user-ring-memory* = _SIZE_, *all-users-ring-memory* = _SIZE_
	The kernel memory that ring buffers may take on each CPU, for a user (96M) and
	for all users (256M). With BPF and the usual stack size, a clock takes 1M at
	99 Hz and 4M at 999 Hz, counters nothing, and wall time 4M. Without BPF, a clock
	takes 4M at 99 Hz and at most 8M up to 2000 Hz; a software event such as
	*page-faults* takes 8M to 32M, each group of counters 8M, and wall time 12M.

*user-heap* = yes | no
	Let ordinary users use *--heap* on their own processes (yes). Its ring takes 4M.

*user-off-cpu* = auto | yes | no, *user-count* = auto | yes | no
	Let ordinary users record wall time, or count events. With *auto*, the default,
	they may where BPF does the work, since that costs other tasks little. Without
	BPF either slows every context switch on the host. *perfctl stat* counts when it
	starts a session.

*query-memory* = _SIZE_, *all-users-query-memory* = _SIZE_
	The memory of a user's queries together, or of one query of an administrator
	(2G, and 0 lifts the limit); and of all users' queries (4G). It covers the whole
	query, from reading to the reply, apart from mapped files and the sandbox that
	reads debug files. Each query is a process, which is measured every 5 ms. Beyond
	a limit, the largest query of the user who holds the most fails.

*user-triggers* = _N_, *user-snapshots* = _N_, *user-snapshots-max-size* = _SIZE_
	How many triggers a user may have (8); how many snapshots those keep (20); and
	in how much space (256M).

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

A user with no query running does not wait for the others: that query starts at
once, unless 64 are running. A free turn goes to the user with the fewest running.
Queries run at a low priority.

# [session NAME]

A session that records whenever the daemon runs. It needs at least one target. An
ordinary user's session of the same name is renamed, and at a reload also stopped.
One that an administrator started keeps the name, and the standing session does not
start. Only administrators can read a standing session.

*enabled* = yes | no
	With *no*, the section is as good as absent: the session stops, and keeps its data.

*unit*, *cgroup*, *container*, *pod*, *comm*, *uid* = _LIST_, *all* = yes
	Its targets, as for *perfctl attach*. Items are separated by commas, and a
	line may be repeated. A name with a space in it goes in quotes.

*frequency*, *event*, *stacks*, *stack-size*, *keep*, *keep-samples*, *keep-minutes*, *max-size*
	As the options of *perfctl attach*.

*off-cpu* = yes
	Also record wall time.

*memory* = yes
	Also record who first touched the memory that is still held.

*heap* = yes, *max-slowdown* = _NUMBER_
	Also record the heap, with that limit in percent. This is meant for Go programs,
	which it does not slow.

*count* = yes | _EVENTS_
	Also count the usual events, or these.

A reload leaves alone the sessions whose sections are unchanged. A changed one
goes on in the same history after a short gap; if its new settings cannot record,
it keeps the earlier ones, and the log says why. One that is no longer declared
stops, and keeps its data. One that was not recording and cannot start is listed
as failed, with the reason. A standing session that was stopped, removed or failed
starts again at the next reload.

# THE SESSION host

The file that the Debian package installs declares this:

```
[session host]
enabled = yes
all = yes
frequency = 19
keep = 400d
max-size = 10G
```

To turn it off, set *enabled = no* and run *systemctl reload perfd*. Its data then
stays until it is too old, or until *perfctl remove host*. *perfctl stop host* lasts
only until the next reload or restart.

A standing session of this name differs from the others. A query that names a unit
or a container, and no session, is answered from it. A command that names nothing gets it
only if there is no other session. *stop*, *push* and *watch* leave it alone unless
it is named, though *watch* always hears of triggers.

# [trigger NAME]

A trigger of the administrators; see *perfctl-trigger*(1). It replaces an
ordinary user's trigger of the same name.

*session* = _NAME_
	It waits whenever no administrator's session of that name records. One that the
	file does not declare gets a warning.

*when* = _CONDITION_
	Just one.

*before*, *after*, *cooldown*
	As the options of *perfctl trigger*.

A reload adds, changes and removes these triggers, and their cool-downs go on. One
that was removed with *perfctl* comes back then. One whose new settings cannot
fire keeps the earlier ones, and the log says why.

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
