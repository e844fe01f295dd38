perfctl(1)

# NAME

perfctl - record processes with perfd, and ask where their time went

# SYNOPSIS

*perfctl* _COMMAND_ [_OPTIONS_] [_OPERANDS_]

# DESCRIPTION

*perfctl* starts and stops the recordings of *perfd*(8), which are called
sessions, and answers questions about them. With *-i* it answers the same
questions about a file, and needs neither the daemon nor root.

Options may stand before or after the command and its operands, and may not be
abbreviated. Where _SESSION_ may be left out, it is the session that you started last, or else the only one
that you can see. The standing session *host*, of the whole machine, counts only if there is no other,
and never for *stop*.

# COMMANDS

*attach* [_PID_ | _NAME_]...
	Start recording the processes, their threads, and their descendants now
	and later, and return at once. Operands are separated by commas or spaces.
	A _NAME_ is taken as *--unit* if a systemd unit of that name is running, or
	else as *--comm* if a process has it; standard error says which. One that
	is neither is refused, with the nearest names.
	Also called *start*. See *TARGETS* for other things to record, and
	*RECORDING*.

*run* [*--no-children*] [*--*] _COMMAND_...
	Record _COMMAND_ from its first instruction, with the options of
	*RECORDING*. When it ends, stop the session, print its snapshot on
	standard error, and exit as _COMMAND_ did. The session is kept. All
	words from _COMMAND_ on are its own. SIGINT and SIGQUIT are left to
	_COMMAND_, which gets them from the terminal; SIGTERM and SIGHUP are
	passed on to it.

*snapshot* [_SESSION_] [*-n*, *--limit* _N_] [*-o*, *--output* _FILE_]
	Sum up a recording without stopping it: the window, the CPU used, the
	busiest processes and threads (exited ones are marked), the top
	functions, the largest processes, the totals of any counters, and what is missing. Cores are
	CPU time divided by the time recorded.
	*--limit* sets the rows of each table; 0 gives all. *--output* also saves
	the window, with its counts, names, lines and inlined calls, in a file
	that *-i* reads on any machine. The file appears whole or not at all,
	takes no filters, and holds nothing from outside the window. A name that
	promises another format, such as x.html, is refused. *--titles* keeps in
	that file the titles of processes, which can hold secrets. Of a wait that
	ended after the window, it has the waker's name and IDs. The file has the
	machine code of the sampled functions, for *annotate*, unless *--no-code* is given.

*top* [_SESSION_]
	Watch the busiest functions and threads, live or in the past. See *perfctl-top*(1).

*explain* [_SERVICE_]
	Say what was unusual, when, and which function caused it. See *perfctl-explain*(1).

*timeline* [_SESSION_]
	Chart CPU use over time, and name what caused each peak. See *perfctl-timeline*(1).

*report* [_SESSION_]
	Show where the time went, in a table for each event. The events of a
	group stand side by side. See *perfctl-report*(1).

*annotate* _FUNCTION_ [_SESSION_]
	Show a function's lines and instructions, with the share of each. See *perfctl-annotate*(1).

*stat* [_SESSION_ | *--* _COMMAND_...]
	Show exact counts of events, by thread, CPU or time. See *perfctl-stat*(1).

*web* [_SESSION_] [*--listen* _ADDRESS_]
	Explore the whole history in a browser. See *perfctl-web*(1).

*flame* [_SESSION_] [*-o*, *--output* _FILE_]
	Draw a flame graph, as one HTML or SVG file. See *perfctl-flame*(1).

*diff* [_BEFORE_ [_AFTER_]]
	Compare two windows, sessions or files. See *perfctl-diff*(1).

*export* [_SESSION_] [*-f*, *--format* _FORMAT_] [*--labels* _KEYS_] [*-o*, *--output* _FILE_]
	Write the samples in another tool's format; see *perfctl-export*(1). _FILE_ appears
	whole or not at all.
	What the data is missing is said on standard error. With *--json* and no
	_FILE_, the output, of at most 256 MiB, is the reply's _data_.

*metrics* [*-o*, *--output* _FILE_]
	Print each session's CPU time, counters and losses, and the daemon's cost,
	as Prometheus text. _FILE_ is replaced in one step, for node_exporter's
	textfile collector; perfd-metrics.timer does that every 15 seconds. Without
	a daemon the text is "perfd_up 0", and the exit status is 3.

*push* [_SESSION_]... *--url* _URL_
	Send profiles to Grafana Pyroscope. See *perfctl-push*(1).

*mark* _NAME_ [_SESSION_] [*--at* _TIME_]
	Give a name to this moment, or to an earlier one. See *perfctl-mark*(1).

*marks* [_SESSION_]
	List the marks of a session or a file, in a window if one is given.

*trigger* [_SESSION_] *--when* _CONDITION_
	Have a snapshot kept whenever the condition comes true. *trigger* also
	lists and removes triggers, and fetches their snapshots. See *perfctl-trigger*(1).

*watch* [_SESSION_]
	Print events as they happen. See *perfctl-watch*(1).

*list*
	List the sessions, and how far back their samples and totals reach. Also
	called *ls*.

*threads* [_SESSION_]
	List the threads that are alive in a session.

*stop* [_SESSION_]...
	End recordings and keep their data until *--keep* expires it. Stopping
	twice is no error.

*remove* _SESSION_...
	Stop sessions and delete their data. Also called *rm*. Like *stop*, it goes
	on after a session that fails, and then exits with that failure's status.
	With *--json*, both print a line for each session that succeeded.

*events* [_PATTERN_]
	List the events that this host has, with their kind, unit and other
	names. The daemon tries each one, except the tracepoints, which without
	a _PATTERN_ are only counted by subsystem. _PATTERN_ is part of a name
	or of a kind (software, hardware, cache, pmu, tracepoint), or a shell
	pattern for a whole one, in any letter case.

*status*
	Show the daemon's health and cost, and whether it records with BPF or with
	perf events alone, and why.

*doctor*
	Check what this host lets *perfd* record, and give the cure for each lack:
	the kernel's version, capabilities, *kernel.perf_event_paranoid*, locked
	memory, netlink process events, kernel symbols, hardware counters, tracefs,
	offline CPUs, BPF, priority and the state directory. The daemon checks itself.
	If it cannot be reached,
	*perfctl* says why, and checks what a daemon started by the same user
	would find. A check is *ok*, *limited* (recording works with less) or
	*failed* (it does not work); the exit status is 1 if any failed.

*call* _METHOD_ [_JSON_]
	Call a method on the socket, and print its reply. A _METHOD_ without a
	dot belongs to io.perfd.

*help* [_COMMAND_]
	Explain a command, with examples.

# GENERAL OPTIONS

*--json*
	Print the reply's parameters as one line of JSON. Instants are
	microseconds since the epoch, and time spent is nanoseconds. Errors stay
	text on standard error.

*--socket* _PATH_
	The daemon's socket. The default is *PERFD_SOCKET*, or else
	_/run/perfd/perfd.sock_.

*--full-names*
	Show files with their paths, and shorten nothing. Otherwise tables are
	made to fit a terminal: a function loses its template arguments first,
	then its parameters, then its outer scopes. Counts and sessions that are
	still too wide are printed in several tables. Output to a file or a pipe
	is never cut.

*-h*, *--help*; *-V*, *--version*
	Show the help or the version.

# TARGETS

*attach* records every task that any of these covers. Each takes a list with
commas, and may be repeated. All but the first two are rules: they wait for
matches, and outlive them.

*-p*, *--pid* _PID_
	A process with its descendants, as an operand does. With
	*--no-children*, just its own threads, now and later.

*-t*, *--tid* _TID_
	Just this thread.

*-u*, *--uid* _USER_
	All that a user runs, by number or by name. The name is looked up by
	*perfctl*.

*--comm* _PATTERN_
	Whatever has a name that matches the shell pattern.

*--cgroup* _PATH_
	All that is in a cgroup or below it. _PATH_ may be a shell pattern.

*--unit* _UNIT_
	A systemd unit, across its restarts.

*--container* _NAME_
	A container of Docker, containerd, CRI-O, podman, LXC or systemd-nspawn, by
	its name, a pattern, or at least four digits of its id. An ordinary user's
	container is called _NAME_@_UID_.

*--pod* _NAME_
	The containers of a Kubernetes pod, as _NAME_ or _NAMESPACE_/_NAME_, or a
	pattern of either.

*-a*, *--all*
	The whole machine.

# RECORDING

*--name* _NAME_
	The session's name. The default is the target's, made unique.

*-F*, *--frequency* _HZ_
	Samples a second on each CPU (99).

*-e*, *--event* _EVENT_[,_EVENT_]...
	What to sample (cpu-clock).

*--off-cpu*
	Also record each thread's wall time, for *--wall*; with BPF, also who ended
	each wait. This slows context switches, and *attach* says by how much. Without
	BPF it slows those of every task on the machine alike, so an ordinary user
	then needs *user-off-cpu* in *perfd.conf*(5).

*--memory*
	Also record the stack that first touched each part of the memory that the
	processes still hold, for *--memory* in a query. It slows only page faults, and
	can stay on. Without BPF it is less exact, and only for administrators.

*--count*[=_EVENT_[,_EVENT_]...]
	Also count events exactly, for each thread and CPU. The default is
	task-clock, context-switches, cpu-migrations and page-faults, and
	cycles, instructions, branches and branch-misses if the machine has
	them. This slows context switches as *--off-cpu* does, and without BPF an
	ordinary user needs *user-count* in *perfd.conf*(5).

*--heap*
	Also record which stacks allocated memory and did not free it, for *--heap* in
	a query. The allocators of glibc, musl, jemalloc and tcmalloc get probes, which
	need BPF and cost microseconds for each call; *attach* measures the rate of calls
	and states the slowdown. A Go program gets none: the heap profile that its runtime
	keeps is read from outside, with what was held before. It cannot go with *--all*.

*--max-slowdown* _PERCENT_
	Take the probes of *--heap* off a process that they slow by more than this (10).
	The answers have a gap from then on.

*--stacks* dwarf|fp|none
	Unwind user stacks from their unwind tables (the default), from frame
	pointers, or not at all.

*--stack-size* _SIZE_
	How much of a stack to copy for *dwarf*. A deeper stack is marked as
	truncated. With BPF, all that is in use of a thread's own stack is copied, up
	to 1M, or 128K for an ordinary user. The size is then for other stacks, such
	as a fiber's, but one below the default limits every copy.

*--for* _DURATION_
	Stop after this long.

*--keep* _DURATION_; *--max-size* _SIZE_
	Delete the oldest data beyond this age or size, also once the session has
	stopped. The size counts the symbol tables and JIT logs. Near it, old samples
	become totals before any data is deleted.

*--keep-samples* _DURATION_; *--keep-minutes* _DURATION_
	Of older data, keep only totals by stack and process: for each minute after
	the first (24h), and for each hour after the second (30d). A window that
	starts or ends there is widened to whole minutes or hours, and *--tid*,
	*--cpu* and exports of every sample find a gap there.

# QUERIES

These apply to every command that asks about a recording. A query that takes over
half a second shows its progress if standard error is a terminal. Ctrl-C cancels it.

## Source

*-i*, *--input* _FILE_
	Read a snapshot file, a session's directory or perf.data. *-* is standard input.
	Several are merged, with *host* as a key to sort by; files that directly
	follow count too, as in *-i \*.perfd*. *stat* and *snapshot -o* take one.

*--symfs* _DIR_; *--kallsyms* _FILE_
	With *-i*: the root under which the recorded binaries are, and the
	recorded kernel's symbols.

*--debuginfod*
	Fetch missing debug files from the servers in *DEBUGINFOD_URLS*, by
	*debuginfod-find*(1). That tells them which build ids were recorded.
	*perfctl* does the fetching, so of a session it first takes a temporary
	copy of the window, in *TMPDIR* or _/var/tmp_; *top* then shows only that
	window. To have the daemon fetch for every query, see *perfd*(8).

*-j*, *--jobs* _N_
	Use at most _N_ threads, up to 1024. The default is one for each CPU.

## Window

A window includes its start and not its end. The default is everything.

*--last* _DURATION_
	This much, up to the recording's end, which for a live session is now.

*--since* _TIME_; *--until* _TIME_
	The start and the end. Either may come alone, or with *--for*.

*--at* _TIME_ [*--for* _DURATION_]
	The start and the length, which is one minute unless *--for* or *--until*
	gives another.

## Filters

Each takes a list with commas, of at most 65,536 numbers or 1024 patterns, and
may be repeated. A sample must match one item of every filter.

*-p*, *--pid*; *-t*, *--tid*; *-C*, *--cpu*
	Processes, threads and CPUs by number. CPUs may be spans: 0,4-7.

*--unit*; *--cgroup*; *--container*; *--pod*; *-u*, *--uid*
	The tasks of those, written as under *TARGETS*. A template unit stands for
	its instances, and the user is the effective one.

*--service* _NAMES_
	For each name, the first of these that the window has: a unit, a container,
	a pod, or a process. The answer says which it was. If a query's _SESSION_
	names none and you may see the session *host*, it is taken as a service of
	that one, and it is an error if nothing there has the name.

*--comm*; *--dso*; *--sym*
	Threads, files and functions by name or shell pattern. A file matches by
	its path or its name. Files and functions are those that were running;
	with *--children*, their callers match too. *--sym* says so if most of a
	function's time is in what it calls.

*--under* _NAMES_
	Samples with such a function anywhere in their stack: its own time, and
	that of all it calls.

*-e*, *--event*
	Events by name.

*--frames* mixed|all|native
	Which frames a stack shows if it has those of a language, such as Python.
	*mixed*, the default, leaves out the runtime's own functions, so their time
	goes to the frame that they serve; extensions, libraries and the kernel stay.
	*all* keeps them. *native* leaves out the language's. The other filters see
	only what is shown, and a snapshot file keeps all.

A language's function is named as the language writes it, and its file is its
source file. Where several in one file have the same name, each is shown as
_NAME_:_LINE_, with its first line; *--sym* and *--under* take either spelling.

A function without a symbol is shown as _FILE_+_OFFSET_, and in a table with its
nearest named caller, as in *libz.so.1+0x4970 in deflate*. If it has several,
the main one comes with its share, as in *nginx+0x6e1c0, 62% in main*.

An answer that a filter, a session's target or the window has left empty says
which, and what would match; its exit status is 0. See *QUALITY* in
*perfctl-report*(1).

# VALUES

Letter case and extra spaces do not matter.

_DURATION_
	250ms, 90s, 5m, 5min, 1h30m, 1.5 hours, 2d, 1w. The unit is required.
	1M is refused, since it could mean a month.

_SIZE_
	4096, 64k, 10 MB, 1G, 1GiB. Every unit is a power of 1024.

Lists
	Items are separated by commas. Each may be in quotes, straight or curly, and
	so may the whole list. Unicode spaces, hyphens and commas count as plain
	ones, and invisible characters are dropped. A stray quote is refused. To
	match a name that really has such a character, write \* in its place.

_TIME_
	03:12, 03:12:30.5, 3:12pm, 2026-03-01 03:12, 2026-03-01T03:12:00Z,
	today 03:12, yesterday 23:50, 10m ago, now, or @1772334720.5 for seconds
	since the epoch; or a mark. A time without a zone or an offset is local.

Times may also be pasted, in quotes, as these programs print them:

*date*
	Sun Mar 1 03:12:00 CET 2026; its en_US and en_GB forms, *-R*, *-I* and *+%s*.

syslog, *journalctl*
	Mar 1 03:12:00, 2026-03-01T03:12:00.003+01:00, and every *-o short* form.

nginx
	2026/03/01 03:12:00, and [01/Mar/2026:03:12:00 +0100] with or without brackets.

A date without a year is the latest one up to 30 days after the recording's end.
Seconds in brackets, as in [ 1234.567890], count from this machine's present
boot.

What could mean two things is refused, with both meanings: 01/03/2026, or a zone
called CST, CDT, IST or PST that is not the local one. So is a day of the week
that does not fit its date.

A clock time without a day is its latest occurrence at or before the
recording's end. If that would put *--until* before *--since*, it is the next
one instead, so "--since 03:10 --until 03:20" works at 03:15. A stream on
standard input has no known end, and needs times with a day and a year.

A local time that a change of the clocks skipped is refused, and so is a day and
time that it repeated; add the zone or an offset.

# ENVIRONMENT

*PERFD_SOCKET*
	The daemon's socket.

*NO_COLOR*
	If set and not empty, no colour is used. There is none off a terminal.

*TZ*
	The zone in which times are read and shown.

# EXIT STATUS

*0*
	Answered, even if the target was idle or the reader closed the pipe.

*1*
	Failed, or *diff --fail-above* found a regression.

*2*
	Wrong usage.

*3*
	No daemon.

*4*
	Nothing was recorded in that window.

With a _COMMAND_, any status of its own other than 0 comes first: 128 plus the
number of a signal that ended it, 126 if it cannot be run, and 127 if it is not
found.

# EXAMPLES

```
perfctl attach nginx --name web --keep 24h
perfctl snapshot web --last 5m
perfctl report web --at 03:12 --for 30s --sort dso,sym
perfctl report web --sym 'malloc*' -g callers
perfctl attach --unit nginx --count
perfctl stat nginx --by thread --last 5m
perfctl stat -p 1234 --for 5s
perfctl trigger nginx --when 'cpu > 200% for 5s' --before 2m --after 30s
perfctl run -- make -j8
perfctl export -i perf.data --format folded -o cpu.folded
```

# SEE ALSO

*perfd*(8), *perf-record*(1)
