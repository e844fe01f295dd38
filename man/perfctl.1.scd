perfctl(1)

# NAME

perfctl - record processes with perfd, and ask where their time went

# SYNOPSIS

*perfctl* _COMMAND_ [_OPTIONS_] [_OPERANDS_]

# DESCRIPTION

*perfctl* starts and stops the recordings of *perfd*(8), which are called sessions, and
answers queries about them. With *-i* it answers the same queries about a file, and
needs neither the daemon nor root.

The package records the whole machine in the session *host*, so an administrator can
look into an incident straight away:

```
perfctl explain                              # what was unusual in the last day
perfctl report nginx --at 03:12 --for 30s    # what one service did then
```

A query accepts the name of a service in place of _SESSION_; see *--service*. If you
leave _SESSION_ out, *perfctl* uses the session that you started last, or else the only
one that you can see. It picks *host* only if there is no other session, and never for
*stop*.

Options may come before or after the command and its operands. They may not be
abbreviated.

# COMMANDS

## Querying a recording

These commands take the options under *QUERIES*, except that *marks* takes no filters,
and *web* takes neither filters nor a window.

*explain* [_SERVICE_]
	Say what was unusual, when, and which function caused it. See *perfctl-explain*(1).

*timeline* [_SESSION_]
	Chart CPU use over time, and name the cause of each peak. See *perfctl-timeline*(1).

*report* [_SESSION_]
	Show where the time went. See *perfctl-report*(1).

*annotate* _FUNCTION_ [_SESSION_]
	Show a function's lines and instructions, with the share of each. See
	*perfctl-annotate*(1).

*top* [_SESSION_]
	Watch the busiest functions and threads, live or in the past. See *perfctl-top*(1).

*web* [_SESSION_] [*--listen* _ADDRESS_]
	Explore the whole history in a browser. See *perfctl-web*(1).

*flame* [_SESSION_] [*-o*, *--output* _FILE_]
	Draw a flame graph, as one HTML or SVG file. See *perfctl-flame*(1).

*diff* [_BEFORE_ [_AFTER_]]
	Compare two windows, sessions or files. See *perfctl-diff*(1).

*stat* [_SESSION_ | *--* _COMMAND_...]
	Show exact counts of events, by thread, CPU or time. See *perfctl-stat*(1).

*export* [_SESSION_] [*-f*, *--format* _FORMAT_] [*-o*, *--output* _FILE_]
	Write the samples in another tool's format. See *perfctl-export*(1).

*snapshot* [_SESSION_] [*-n*, *--limit* _N_] [*-o*, *--output* _FILE_]
	Summarize a recording without stopping it. The summary shows the CPU used, the
	busiest processes, threads and functions, the largest processes, the totals of any
	counters, and what data is missing. Tasks that have exited are marked. "Cores" is
	CPU time divided by the time recorded. *--limit* sets the number of rows in each
	table, and 0 shows all.

	*--output* also saves the window as a snapshot file, which *-i* can read on any
	machine. The file includes counts, function names, lines and inlined calls, and
	nothing from outside the window except the name and IDs of a waker that ended a wait
	later. It is written atomically. Filters are refused, and so is an extension of
	another format, such as .html.

	*--titles* adds the command lines of processes to the file; they can contain
	secrets. *--no-code* leaves out the machine code of the sampled functions, which
	*annotate* uses.

*marks* [_SESSION_]
	List the marks of a session or a file, or only those in a window.

## Recording

*attach* [_PID_ | _NAME_]...
	Start recording these processes, with their present and future threads and
	descendants, and return at once. Separate operands with commas or spaces. A _NAME_
	means *--unit* if a systemd unit of that name is running, or else *--comm* if a
	process has that name, and standard error says which. Any other name is refused,
	with a list of similar names. See *TARGETS* and *RECORDING* for the options. *start*
	is an alias.

*run* [*--no-children*] [*--*] _COMMAND_...
	Record _COMMAND_ from its first instruction, with the options under *RECORDING*.
	When it ends, stop the session, print a summary on standard error, and exit with the
	command's status. The session's data is kept. All arguments after _COMMAND_ belong
	to the command. *perfctl* forwards SIGTERM and SIGHUP to the command, which gets
	SIGINT and SIGQUIT directly from the terminal.

*mark* _NAME_ [_SESSION_] [*--at* _TIME_]
	Give a name to this moment, or to an earlier one. See *perfctl-mark*(1).

*trigger* [_SESSION_] *--when* _CONDITION_
	Keep a snapshot whenever a condition becomes true. *trigger* also lists and removes
	triggers, and fetches their snapshots. See *perfctl-trigger*(1).

*list*
	List the sessions, and how far back their samples and totals reach. *ls* is an
	alias.

*threads* [_SESSION_]
	List the live threads of a session.

*stop* [_SESSION_]...
	Stop recording, and keep the data until it is older than *--keep*. It is not an
	error to stop a session twice.

*remove* _SESSION_...
	Stop sessions and delete their data. *rm* is an alias.

If *stop* or *remove* fails for one session, it continues with the others and then exits
with the status of that failure. With *--json*, both print a line for each session that
succeeded.

## Monitoring and scripting

*status*
	Show the daemon's health and cost. This includes whether it records with BPF or with
	perf events alone, and why.

*doctor*
	Check what *perfd* can record on this host, and say how to fix each problem. The
	checks cover the kernel's version, capabilities, *kernel.perf_event_paranoid*,
	locked memory, netlink process events, kernel symbols, hardware counters, tracefs,
	offline CPUs, BPF, priority and the state directory. Each result is *ok*, *limited*
	(recording works, with fewer features) or *failed* (recording does not work). The
	exit status is 1 if any check failed.

	The daemon runs the checks. If it cannot be reached, *perfctl* says why, and checks
	what a daemon started by the same user would find.

*events* [_PATTERN_]
	List the events that this host has, with their kind, unit and aliases. The daemon
	tests each event except tracepoints. Without a _PATTERN_, tracepoints are only
	counted by subsystem. _PATTERN_ is part of a name or of a kind (software, hardware,
	cache, pmu, tracepoint), or a shell pattern for a whole name or kind. Letter case
	does not matter.

*watch* [_SESSION_]
	Print events as they happen. See *perfctl-watch*(1).

*metrics* [*-o*, *--output* _FILE_]
	Print each session's CPU time, counters and losses, and the daemon's cost, in the
	Prometheus text format. _FILE_ is replaced atomically, for node_exporter's textfile
	collector; perfd-metrics.timer does this every 15 seconds. If no daemon is running,
	the output is "perfd_up 0" and the exit status is 3.

*push* [_SESSION_]... {*--otlp* | *--url*} _URL_
	Send profiles to an OpenTelemetry Collector or to Pyroscope. See *perfctl-push*(1).

*call* _METHOD_ [_JSON_]
	Call a method on the socket, and print its reply. A _METHOD_ without a dot belongs
	to io.perfd. See *perfd-varlink*(7).

*help* [_COMMAND_]
	Explain a command, with examples.

# GENERAL OPTIONS

*--json*
	Print the reply's parameters as one line of JSON. Points in time are microseconds
	since the epoch, and durations are nanoseconds. Errors are still printed as text on
	standard error.

*--socket* _PATH_
	Use this socket. The default is *PERFD_SOCKET*, or else _/run/perfd/perfd.sock_.

*--full-names*
	Show files with their paths, and shorten nothing. Without this option, tables are
	shortened to fit the terminal: a function name loses its template arguments first,
	then its parameters, then its outer scopes. Tables of counts or sessions that are
	still too wide are split. Output to a file or a pipe is never shortened.

*-h*, *--help*; *-V*, *--version*
	Show the help or the version.

# TARGETS

These options tell *attach* what to record. It records every task that matches any of
them. Each takes a comma-separated list, and may be repeated. All except *--pid* and
*--tid* are rules: the session also records tasks that match later, and keeps running
while nothing matches.

*-p*, *--pid* _PID_
	A process and its descendants, the same as a _PID_ operand. With *--no-children*,
	only the process's own present and future threads.

*-t*, *--tid* _TID_
	Only this thread.

*-u*, *--uid* _USER_
	Everything that a user runs. _USER_ is a number, or a name that *perfctl* looks up.

*--comm* _PATTERN_
	Every task whose name matches the shell pattern.

*--cgroup* _PATH_
	Everything in a cgroup or below it. _PATH_ may be a shell pattern.

*--unit* _UNIT_
	A systemd unit, across its restarts.

*--container* _NAME_
	A container of Docker, containerd, CRI-O, podman, LXC or systemd-nspawn. Give its
	name, a pattern, or at least four digits of its id. An ordinary user's container is
	called _NAME_@_UID_.

*--pod* _NAME_
	The containers of a Kubernetes pod. Give _NAME_, _NAMESPACE_/_NAME_, or a pattern of
	either.

*-a*, *--all*
	The whole machine.

# RECORDING

These options apply to *attach* and *run*. Defaults are in parentheses.

*--name* _NAME_
	The session's name. The default is the target's name, made unique.

*-F*, *--frequency* _HZ_
	The number of samples a second on each CPU (99).

*-e*, *--event* _EVENT_[,_EVENT_]...
	The events to sample (cpu-clock).

*--off-cpu*
	Also record the time that each thread spends waiting, for queries with *--wall*.
	With BPF, this includes what ended each wait. It slows context switches, and
	*attach* says by how much. Without BPF it slows every task on the host, so an
	ordinary user then needs *user-off-cpu* in *perfd.conf*(5).

*--count*[=_EVENT_[,_EVENT_]...]
	Also count events exactly, for each thread and CPU. The default events are
	task-clock, context-switches, cpu-migrations and page-faults, plus cycles,
	instructions, branches and branch-misses if the machine has them. Counting slows
	context switches as *--off-cpu* does. Without BPF, an ordinary user needs
	*user-count* in *perfd.conf*(5).

*--memory*
	Also record which stack first touched each part of the memory that the processes
	still hold, for queries with *--memory*. This slows only page faults, so it can stay
	on. Without BPF it is less exact, and by default only administrators may use it;
	see *user-memory* in *perfd.conf*(5).

*--heap*
	Also record which stacks allocated memory and did not free it, for queries with
	*--heap*. perfd puts probes on the allocators of glibc, musl, jemalloc and tcmalloc.
	The probes need BPF, are for administrators unless *perfd.conf*(5) has *user-probes*,
	and cost microseconds for each call; *attach* measures the rate
	of calls and prints the slowdown. A Go program needs no probes, because perfd reads
	the heap profile that its runtime keeps, which includes earlier allocations.
	*--heap* cannot be combined with *--all*.

*--max-slowdown* _PERCENT_
	Remove the probes of *--heap* from a process if they slow it by more than this (10).
	Its heap data has a gap from then on.

*--stacks* dwarf|fp|none
	Unwind user stacks with unwind tables (the default), with frame pointers, or not at
	all.

*--stack-size* _SIZE_
	How much of a stack to copy for *dwarf* (48K, and at most 64K). A deeper stack is marked as
	truncated. With BPF, perfd copies all of a thread's stack that is in use, up to 1M,
	or 128K for an ordinary user. _SIZE_ then applies only to other stacks, such as a
	fiber's, except that a _SIZE_ below the default limits every copy.

*--for* _DURATION_
	Stop recording after this long.

*--keep* _DURATION_; *--max-size* _SIZE_
	Delete data beyond this age (24h) or total size (1G), oldest first, even after the
	session has stopped. The size includes symbol tables and JIT logs. Near the size
	limit, old samples are reduced to totals before any data is deleted.

*--keep-samples* _DURATION_; *--keep-minutes* _DURATION_
	Data older than *--keep-samples* (24h) is reduced to totals for each minute, by
	stack and process. Data older than *--keep-minutes* (30d) is reduced to totals for
	each hour. A window that starts or ends in such data is widened to whole minutes or
	hours. For *--tid*, *--cpu* and exports of single samples, that time is a gap.

# QUERIES

These options apply to the commands that query a recording. A query that takes over
half a second shows its progress if standard error is a terminal. Ctrl-C cancels it.

## Source

*-i*, *--input* _FILE_
	Read a snapshot file, a session's directory or a perf.data file. *-* means standard
	input. Several inputs are merged, and the sort key *host* tells them apart. Files
	that directly follow the option are inputs too, as in *-i \*.perfd*. *stat* and
	*snapshot -o* take only one input.

*--symfs* _DIR_; *--kallsyms* _FILE_
	With *-i*, look for the recorded binaries under _DIR_, and read the recorded
	kernel's symbols from _FILE_.

*--debuginfod*
	Fetch missing debug files from the servers in *DEBUGINFOD_URLS*, using
	*debuginfod-find*(1). This tells the servers which build ids were recorded. For a
	session, *perfctl* first copies the window to a temporary file in *TMPDIR* or
	_/var/tmp_, so *top* shows only that window. To have the daemon fetch debug files
	for every query, see *perfd*(8).

*-j*, *--jobs* _N_
	Use at most _N_ threads, up to 1024. The default is one for each CPU.

## Window

The window is the span of time that a query covers. It includes its start but not its
end. The default is the whole recording.

*--last* _DURATION_
	The last _DURATION_ of the recording. A live session's recording ends now.

*--since* _TIME_; *--until* _TIME_
	The start and the end. Either may be given alone, or with *--for*.

*--at* _TIME_ [*--for* _DURATION_]
	The start and the length. The length is one minute unless you give *--for* or
	*--until*.

## Filters

Each filter takes a comma-separated list of at most 65,536 numbers or 1024 patterns, and
may be repeated. *--service* takes at most 64 names. A sample must match at least one
item of every filter.

*-p*, *--pid*; *-t*, *--tid*; *-C*, *--cpu*
	Select processes, threads or CPUs by number. CPUs may be ranges, as in 0,4-7.

*--unit*; *--cgroup*; *--container*; *--pod*; *-u*, *--uid*
	Select tasks, with the same values as under *TARGETS*. A template unit matches its
	instances, and *--uid* matches the effective user.

*--service* _NAMES_
	Select services by name. Each name is tried as a unit, a container, a pod and a
	process, in that order, and the answer says which matched. If a query's _SESSION_ is
	not the name of a session and you may read the session *host*, it is taken as a
	service in *host*. It is then an error if nothing matches.

*--comm*; *--dso*; *--sym*
	Select threads, files or functions by name or shell pattern. A file matches by its
	path or its base name. *--dso* and *--sym* match the code that was running, and with
	*--children* also its callers. *--sym* warns if most of a function's time is in the
	functions that it calls.

*--under* _NAMES_
	Select the samples that have one of these functions anywhere in their stack. This
	gives a function's own time plus the time of everything that it calls.

*-e*, *--event*
	Select events by name.

*--frames* mixed|all|native
	Choose the frames to show in stacks of a language such as Python. *mixed*, the
	default, hides the interpreter's own functions and gives their time to the language
	frame that they were running; extensions, libraries and the kernel stay. *all* shows
	the interpreter's functions too. *native* hides the language's frames. The other
	filters see only the frames that are shown. A snapshot file keeps all frames.

If a filter, the session's target or the window leaves an answer empty, the answer says
why and what would match. The exit status is then 0. See *QUALITY* in
*perfctl-report*(1).

## Function names

A language's function has the name that the language gives it, and its file is its
source file. If several functions in one file have the same name, each is shown as
_NAME_:_LINE_, with its first line. *--sym* and *--under* accept either form.

A function without a symbol is shown as _FILE_+_OFFSET_. Tables add its nearest named
caller, as in *libz.so.1+0x4970 in deflate*. If it has several such callers, the main
one is shown with its share, as in *nginx+0x6e1c0, 62% in main*.

# VALUES

Letter case and extra spaces do not matter.

_DURATION_
	For example 250ms, 90s, 5m, 5min, 1h30m, 1.5 hours, 2d or 1w. The unit is required.
	1M is refused, since it could mean a month.

_SIZE_
	For example 4096, 64k, 10 MB, 1G or 1GiB. Every unit is a power of 1024.

Lists
	Separate items with commas. Each item, or the whole list, may be in straight or
	curly quotes, but an unmatched quote is refused. Unicode spaces, hyphens and commas
	count as their ASCII forms, and invisible characters are dropped. To match a name
	that really contains such a character, write \* in its place.

_TIME_
	For example 03:12, 03:12:30.5, 3:12pm, 2026-03-01 03:12, 2026-03-01T03:12:00Z, today
	03:12, yesterday 23:50, 10m ago or now. @1772334720.5 gives seconds since the epoch.
	The name of a mark also works. A time without a zone or an offset is local.

You can also paste a time, in quotes, from the output of these programs:

*date*
	Sun Mar 1 03:12:00 CET 2026, its en_US and en_GB forms, and the forms of *-R*, *-I*
	and *+%s*.

syslog, *journalctl*
	Mar 1 03:12:00, 2026-03-01T03:12:00.003+01:00, and every *-o short* form. Seconds in
	brackets, as in [ 1234.567890], count from this machine's current boot.

nginx
	2026/03/01 03:12:00, and [01/Mar/2026:03:12:00 +0100] with or without brackets.

A time without a date means its latest occurrence at or before the end of the recording.
If that would put *--until* before *--since*, the next occurrence is used, so "--since
03:10 --until 03:20" works at 03:15. A date without a year means its latest occurrence
up to 30 days after the end of the recording. A stream on standard input has no known
end, so it needs times with a full date.

An ambiguous time is refused, and the error shows both meanings. Examples are
01/03/2026, and the zones CST, CDT, IST and PST when they are not the local zone. A day
of the week that does not fit its date is refused too. So is a local date and time that
a daylight saving change skipped or repeated; add the zone or an offset.

# ENVIRONMENT

*PERFD_SOCKET*
	The path of the daemon's socket.

*NO_COLOR*
	If this is set and not empty, no colour is used. Colour is used only on a terminal
	in any case.

*TZ*
	The time zone in which times are read and shown.

# EXIT STATUS

*0*
	The command succeeded, even if the target was idle or the reader closed the pipe.

*1*
	The command failed, or *diff --fail-above* found a regression.

*2*
	The command line is wrong.

*3*
	The daemon is not running.

*4*
	Nothing was recorded in the window.

When *perfctl* runs a _COMMAND_, a non-zero status from that command takes precedence.
The status is 128 plus the signal's number if a signal killed the command, 126 if it
cannot be run, and 127 if it is not found.

# EXAMPLES

Record nginx in a session of its own, and query it:

```
perfctl attach nginx --name web --keep 24h
perfctl snapshot web --last 5m
perfctl report web --at 03:12 --for 30s --sort dso,sym
perfctl report web --sym 'malloc*' -g callers
```

Count a unit's events by thread, and keep a snapshot whenever it is busy:

```
perfctl attach --unit nginx --count
perfctl stat nginx --by thread --last 5m
perfctl trigger nginx --when 'cpu > 200% for 5s' --before 2m --after 30s
```

Profile one command, and convert a recording from perf:

```
perfctl run -- make -j8
perfctl export -i perf.data --format folded -o cpu.folded
```

# SEE ALSO

*perfd*(8), *perfd.conf*(5), *perf-record*(1)
