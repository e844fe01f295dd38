perfctl(1)

# NAME

perfctl - record processes with perfd, and ask where their time went

# SYNOPSIS

*perfctl* _COMMAND_ [_OPTIONS_] [_OPERANDS_]

# DESCRIPTION

*perfctl* starts and stops the recordings of *perfd*(8), which are called
sessions, and answers questions about them. With *-i* it answers the same
questions about a file, and needs neither the daemon nor root.

Options may stand before or after the command and its operands. Where _SESSION_
may be left out, it is the session that you started last, or else the only one
that you can see.

# COMMANDS

*attach* [_PID_[,_PID_]...]
	Start recording the processes, their threads, and their descendants now
	and later, and return at once. PIDs are separated by commas or spaces.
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
	functions, the totals of any counters, and what is missing. Cores are
	CPU time divided by the time recorded.
	*--limit* sets the rows of each table; 0 gives all. *--output* also saves
	the window, with its counts, names, lines and inlined calls, in a file
	that *-i* reads on any machine. The file appears whole or not at all, takes no filters, and may
	hold up to a minute more on either side.

*top* [_SESSION_]
	Watch the busiest functions and threads, live or in the past. See *TOP*.

*timeline* [_SESSION_]
	Chart CPU use over time, and name what caused each peak. See *TIMELINES*.

*report* [_SESSION_]
	Show where the time went, in a table for each event. The events of a
	group stand side by side. See *REPORTS*.

*stat* [_SESSION_ | *--* _COMMAND_...]
	Show exact counts of events, by thread, CPU or time. See *COUNTS*.

*flame* [_SESSION_] [*-o*, *--output* _FILE_]
	Draw a flame graph, as one HTML or SVG file. See *FLAME GRAPHS*.

*diff* [_BEFORE_ [_AFTER_]]
	Compare two windows, sessions or files. See *COMPARING*.

*export* [_SESSION_] [*-f*, *--format* _FORMAT_] [*--labels* _KEYS_] [*-o*, *--output* _FILE_]
	Write the samples in another tool's format; see *EXPORTS*. _FILE_ appears
	whole or not at all.
	What the data is missing is said on standard error. With *--json* and no
	_FILE_, the output, of at most 256 MiB, is the reply's _data_.

*metrics* [*-o*, *--output* _FILE_]
	Print each session's CPU time, counters and losses, and the daemon's cost,
	as Prometheus text. _FILE_ is replaced in one step, for node_exporter's
	textfile collector; perfd-metrics.timer does that every 15 seconds. Without
	a daemon the text is "perfd_up 0", and the exit status is 3.

*push* [_SESSION_]... *--url* _URL_
	Send profiles to Grafana Pyroscope. See *PUSHING*.

*mark* _NAME_ [_SESSION_] [*--at* _TIME_]
	Give a name to this moment, or to an earlier one. See *MARKS*.

*marks* [_SESSION_]
	List the marks of a session or a file, in a window if one is given.

*trigger* [_SESSION_] *--when* _CONDITION_
	Have a snapshot kept whenever the condition comes true. *trigger* also
	lists and removes triggers, and fetches their snapshots. See *TRIGGERS*.

*watch* [_SESSION_]
	Print events as they happen. See *WATCHING*.

*list*
	List the sessions. Also called *ls*.

*threads* [_SESSION_]
	List the threads that are alive in a session.

*stop* [_SESSION_]
	End a recording and keep its data. Stopping twice is no error.

*remove* _SESSION_
	Stop a session and delete its data. Also called *rm*.

*events* [_PATTERN_]
	List the events that this host has, with their kind, unit and other
	names. The daemon tries each one, except the tracepoints, which without
	a _PATTERN_ are only counted by subsystem. _PATTERN_ is part of a name
	or of a kind (software, hardware, cache, pmu, tracepoint), or a shell
	pattern for a whole one, in any letter case.

*status*
	Show the daemon's health and cost.

*doctor*
	Check what this host lets *perfd* record, and give the cure for each lack:
	the kernel's version, capabilities, *kernel.perf_event_paranoid*, locked
	memory, the proc connector, kernel symbols, hardware counters, tracefs
	and offline CPUs. The daemon checks itself. If it cannot be reached,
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
	All that is in a cgroup or below it.

*--unit* _UNIT_
	A systemd unit, across its restarts.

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
	Also record each thread's wall time, for *--wall*. This slows each context
	switch of every task on the machine a little, and *attach* says by how much.

*--count*[=_EVENT_[,_EVENT_]...]
	Also count events exactly, for each thread and CPU. The default is
	task-clock, context-switches, cpu-migrations and page-faults, and
	cycles, instructions, branches and branch-misses if the machine has
	them. While any session counts, each context switch of every task on
	the machine takes about 1 µs longer.

*--stacks* dwarf|fp|none
	Unwind user stacks from their unwind tables (the default), from frame
	pointers, or not at all.

*--stack-size* _SIZE_
	How much of a stack to copy for *dwarf*. A deeper stack is marked
	as truncated.

*--for* _DURATION_
	Stop after this long.

*--keep* _DURATION_; *--max-size* _SIZE_
	Delete the oldest data beyond this age or size.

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
	With *-i*: fetch missing debug files from the servers in *DEBUGINFOD_URLS*,
	by *debuginfod-find*(1). Without it no server is asked. For sessions, see
	*perfd*(8).

*-j*, *--jobs* _N_
	Use at most _N_ threads, up to 1024. The default is one for each CPU.

## Window

A window includes its start and not its end. The default is everything.

*--last* _DURATION_
	This much, up to the recording's end, which for a live session is now.

*--since* _TIME_; *--until* _TIME_
	The start and the end. Either may come alone, or with *--for*.

*--at* _TIME_ *--for* _DURATION_
	The start and the length.

## Filters

Each takes a list with commas, of at most 65,536 numbers or 1024 patterns, and
may be repeated. A sample must match one item of every filter.

*-p*, *--pid*; *-t*, *--tid*; *-C*, *--cpu*
	Processes, threads and CPUs by number. CPUs may be spans: 0,4-7.

*--comm*; *--dso*; *--sym*
	Threads, files and functions by name or shell pattern. A file matches by
	its path or its name. Files and functions are those that were running;
	with *--children*, their callers match too.

*-e*, *--event*
	Events by name.

# TOP

On a live session *top* shows the last 5 seconds, or what *--last* says, and
follows the present. With *--since*, *--until* or *--at* it starts paused on that
window. A file or a stopped session starts whole. Filters apply as for
*report --children*. If the daemon goes away, *top* keeps its last answer and tries again.

With *-p* or *-t* but no _SESSION_, *-i* or window other than *--last*, *top* starts a
session of its own that keeps the last hour, and removes it at the end. *-e* then
chooses what to sample.

*Up*, *Down*, *k*, *j*, *PgUp*, *PgDn*, *Home*, *End*
	Choose a row.

*Enter*
	Open a thread's functions, or a function's callers and callees. A "from"
	row has the function's time when called from there, and a "calls" row
	the callee's time when called from the function.

*Esc*, *Backspace*
	Drop the filter, or go back.

*t*, *Tab*; *s*; */*
	Switch between functions and threads; sort by self, children or name;
	show only rows whose name, file or id has some text, in any case.

*p*, *Space*; *Left*, *[*; *Right*, *]*; *n*
	Pause or go on; step back by the window's length; step forward; return
	to now.

*-*; *+*
	Make the window shorter or longer.

*?*, *h*; *q*
	Show the keys; quit.

Unless input and output are both a terminal that can move its cursor, *top* prints
one plain table after another until the session ends or Ctrl-C is pressed; or
just one, if the window does not follow the present. *--json* prints a line for
each, with the reply of Report. The status is then 3 if the daemon goes away.

*--threads*; *-s*, *--sort* self|children|name
	What to start with.

*-I*, *--interval* _DURATION_
	The time between refreshes (1s), from 100 ms to a day.

*-n*, *--limit* _N_
	At most _N_ rows in a plain table (20). 0 gives all.

*--refreshes* _N_
	Print at most _N_ plain tables, even on a terminal.

# TIMELINES

A bar is the average use in its column, in cores, or for an event that is not a
clock in events a second. The shade above it reaches to the column's busiest
second, so a short spike shows in a long window. Under the axis, ^ is a mark; on
it, x is time that was not recorded. Of several events, the first that has
samples is shown; *-e* chooses another.

A peak is a span of any length that is at least 10% busier than the time on each
side of it, and by 5.5 standard deviations of the sampling noise, or of the
load's own unevenness if that is more. At the window's ends one side will do. A
short peak may lie within a long one. Its function is the one whose own time
rose most above its rate on both sides, and "Of rise" is its part of the whole
rise. The commands under the chart look into the clearest peak.

Peaks are looked for second by second if the columns span up to 10 days, in
longer steps beyond that, and column by column if those are shorter than a second.

*-I*, *--interval* _DURATION_
	The length of a column: a multiple of 10 ms that gives at most 100,000.
	What does not fit the width is drawn below. The default is the shortest
	round length that fits, from 100 ms up. Off a terminal the width is 80;
	*--json* gives at most 100 columns.

*-n*, *--limit* _N_
	Name the _N_ clearest peaks (5), up to 100.

# REPORTS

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

# FLAME GRAPHS

*flame* writes a page (.html) that needs no network, or a still picture (.svg)
that has no script. Threads are at the top, and what a function calls is below
it, in the order of the names. A frame's width is its time with all that it
calls, and its colour says whether it is user, kernel or generated code. The
header has the source, the window and what the data is missing.

*-o*, *--output* _FILE_
	It appears whole or not at all. Standard output is the default if it is
	not a terminal.

*-f*, *--format* html|svg
	The default follows the end of _FILE_'s name, or else is html.

*--title* _TEXT_
	The heading, instead of the session's or the file's name.

In the page, a click zooms in on a frame, and a click above it zooms out.
_Inverted_ starts from the functions in which the time was spent, the widest
first, and goes on to their callers. The search takes text in any letter case, or a /pattern/, and
gives the share of the stacks that match; a line under a frame leads to matches
below it. Frames under a pixel wide are drawn as one grey box. _Keys_ lists the
keyboard's commands.

The strip above the graph shows use over time, with marks and hatched gaps, in
the browser's time zone. Drag across it to see only that span, and click it to
see all again. It has at most 720 slices, and fewer if there would be over
2,000,000 pairs of a stack and a slice.

# COMPARING

*diff* compares time, and not shares of it, so 52% more work reads +52% and
leaves the other rows as they were. Rows that grew come first, the largest
growth at the top; then those that shrank; then, set apart, those whose change
is within noise.

_BEFORE_ and _AFTER_ are each a session or a file, and *-i* may stand for either.
An operand is a file if it has a slash, or if there is such a file and no such
session. A window and the filters apply to both. With one recording, its window
is compared with the one of equal length just before it.

*--around* _TIME_ [*--for* _DURATION_]
	Compare what came before a mark or a time with what came after it.

*--against* _TIME_ [*--against-for* _DURATION_]
	Start the earlier window at _TIME_. It is as long as the later one,
	unless a length is given.

*--basis* auto|rate|total
	A *rate* is time for each second recorded, without the gaps, and suits a
	service. The *total* suits two runs of a job, whose busy thread has the
	same rate however long it takes. The default is the total if there is no
	window and 90% of each side is in processes that exited during the
	recording, and else the rate. Both are shown, with the one that was used.

*-s*, *--sort* _KEYS_, *--children*, *--inline*, *--wall*, *-n*, *--limit* _N_
	As in *REPORTS*, but the defaults are sym and 20 rows.

*--min-change* _N_
	Take a change of under _N_ percent of a row for noise, however many
	samples show it. The default is 5, or *--fail-above* if that is less.

*--fail-above* _N_
	Exit with status 1 if the whole, or any one row, has grown beyond noise
	by more than _N_ percent of the earlier whole. To watch one function, add
	*--sym*.

*-o*, *--output* _FILE_.html
	Also write a flame graph in which red grew, blue shrank and grey is within
	noise. Its widths are those of either side. It tells threads and files
	apart only if *--sort* has comm or dso.

Functions are matched by name, without a compiler's suffix such as .isra.0.
Files are matched without their folder and a library's version. Functions that
have only an address become "[unnamed in _FILE_]" if most addresses in the file
differ, as they do between builds.

The test for noise takes samples for Poisson counts, and allows for the number
of rows: sampling alone makes a change appear in fewer than 1 comparison in 100.
It knows nothing of a machine that was slower or busier in one of the runs, and
does not make up for lost samples, which are listed for each side.

# EXPORTS

Without *--format*, the extension of _FILE_ chooses it, or else it is *folded*.

*folded* (.folded, .collapsed)
	For flamegraph.pl: "comm;outermost;...;leaf SAMPLES", of one event.

*pprof* (.pb.gz, .pprof, .pprof.gz, .prof)
	For go tool pprof, with mappings and build ids. *--labels* takes any of
	host, comm, pid, tid, cpu and cgroup; the default is comm,pid,tid. It is
	binary, and is not written to a terminal.

*script* (.script, .perf)
	The text of perf script, for speedscope and the Firefox Profiler.

*jsonl* (.jsonl, .ndjson)
	One JSON object a line, with the stack from its leaf on.

The last two list each sample in order of time, up to 250 million. With *-i*,
they are sorted in a file of 40 bytes a sample, in *TMPDIR* or else /var/tmp.

# PUSHING

*push* sends what it has not sent yet, of the sessions named or of all that you
can see. It waits and tries again while the server is busy or away, four times
or with *--follow* for ever. perfd-push.service runs it with PUSH_URL and
PUSH_OPTIONS from /etc/perfd/push.env, as the user perfd-push, who must be in the
*admin-group* of *perfd.conf*(5).

*--url* _URL_
	The server, to which /ingest is added.

*--follow*
	Keep sending as time passes, until SIGTERM or SIGINT.

*--interval* _DURATION_; *--max-age* _DURATION_
	The length of one profile, from 1s to 10m (10s); and the age beyond which
	data is skipped, with a warning (55m).

*--name* _NAME_; *--label* _KEY_=_VALUE_; *--thread-names*
	The service's name (the session's); up to 16 labels beside, or in place of,
	host, session and unit; and a label comm on each sample.

*--basic-auth-file* _FILE_; *--bearer-token-file* _FILE_; *--tenant* _ID_
	A file with USER:PASSWORD, or with a token, read for each request; and the
	X-Scope-OrgID header.

*--ca-file* _FILE_
	Trust these certificates, and not the system's.

*--state-dir* _DIR_
	Where it remembers how far it got. The default is *STATE_DIRECTORY*, or
	perfd in *XDG_STATE_HOME* or ~/.local/state.

# COUNTS

*stat* answers from what a session with *--count* has stored. For any other
recording, and with *--dso* or *--sym*, it gives CPU time estimated from the
samples, and says so. Counts are stored once a second, so the window that is
shown may be up to half a second off the one that was asked for.

With a _COMMAND_, or with a target but no _SESSION_, *-i* or window, *stat*
starts a session of its own, waits, prints on standard output, and removes the
session. It waits until the target ends, *--for* has passed or Ctrl-C is
pressed; for a _COMMAND_, it waits and exits as *run* does. *-e* then chooses
the events to count. *--comm* is a target only with *--for* and no other target.
Otherwise *-p*, *-t*, *--comm* and *-e* are filters.

*-b*, *--by* _KEY_[,_KEY_]...
	What makes a row: any of *thread*, *process*, *cpu*, *core* and
	*socket*, or *total* alone (the default). The busiest tasks come first.

*-I*, *--interval* _DURATION_
	Give each span of this length, at least 1 ms, its own rows. With a
	window, a file or a stopped session they come from history. Otherwise
	they are printed live, until the session ends, *--for* has passed or
	Ctrl-C is pressed; *--json* then prints a line for each.

*-n*, *--limit* _N_
	At most _N_ rows in each interval. The default, 0, gives all.

*--csv*
	Print a line for each count and derived figure, under the titles
	since_usec, until_usec, the keys, event, value, unit, status,
	measured_percent and per_second. The status is counted, scaled,
	estimated, derived, not_supported or not_counted; the last two have no
	value. A name that a spreadsheet would take for a formula gets an
	apostrophe before it. What is missing is said on standard error.

Rates are for each second of the window. A count that took turns with others is
scaled up, and marked with the share of the time that was measured. A
per-package event belongs to no task, and has a row called [machine].

# MARKS

A mark's name stands for its time wherever a _TIME_ is taken: "--since deploy",
"--at deploy --for 30s". Whoever can see a session can mark it. Marks outlast
restarts, expire with the data around them, and go into a snapshot file if they
are in its window or at its very end. perf.data has none.

A name is at most 128 bytes of UTF-8, without control characters or a ~. The
case of the letters A to Z and spaces at either end do not matter. *mark* refuses a
name that reads as a time, such as now, or starts as @1 or 03:12 do. If a
script gives the first kind over the socket, the time wins.

A name may be given again. It then means the latest of its marks, _NAME_~1 the
one before, and so on. A session keeps at most 10,000 marks.

A mark must lie in the recording, so a session that has stopped needs *--at*.
Otherwise the exit status is 4.

# TRIGGERS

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

signal, signal SEGV, signal ABRT,KILL
	A recorded process is killed by any signal, or by one of these. This needs
	the proc connector; see *doctor*.

The first three are measured over each second or so, and may end in a length of up
to 24h, such as "for 5s": the comparison must then hold in every one of those
seconds. They fire once for each spell in which they hold. A spell that begins in
the cool-down fires when that ends, if it lasts.

# WATCHING

*watch* prints a line for each event of one session, or of all that you can see,
now and later. With *--json* it is a reply of Watch; see *perfd-varlink*(7). If the
output is read too slowly, a line says how many events were missed at that point.
When the daemon stops, the exit status is 3.

*--topic* _TOPIC_[,_TOPIC_]...
	Only these: *session* (recording, stopped, failed or removed), *process*
	(start, exec and exit), *loss* (of samples, records or stacks) and *trigger*
	(a firing, and later its snapshot).

*-n*, *--limit* _N_
	Exit after _N_ events.

# VALUES

Letter case and extra spaces do not matter.

_DURATION_
	250ms, 90s, 5m, 5min, 1h30m, 1.5 hours, 2d, 1w. The unit is required.

_SIZE_
	4096, 64k, 10 MB, 1G, 1GiB. Every unit is a power of 1024.

_TIME_
	03:12, 03:12:30.5, 3:12pm, 2026-03-01 03:12, 2026-03-01T03:12:00Z,
	today 03:12, yesterday 23:50, 10m ago, now, or @1772334720.5 for seconds
	since the epoch; or a mark. A time without Z or an offset is local.

A clock time without a day is its latest occurrence at or before the
recording's end. If that would put *--until* before *--since*, it is the next
one instead, so "--since 03:10 --until 03:20" works at 03:15. A stream on
standard input has no known end, and needs times with a day.

A local time that a change of the clocks skipped is refused, and so is a day and
time that it repeated; add an offset.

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
perfctl attach $(pgrep -o nginx) --name web --keep 24h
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
