perfd(8)

# NAME

perfd - flight recorder for CPU profiles

# SYNOPSIS

*perfd* [*--socket* _PATH_] [*--state-dir* _DIR_] [*--config* _FILE_]

# DESCRIPTION

*perfd* samples the stacks of the processes that it is asked to record, stores
them, and answers questions about any window of the recording. *perfctl*(1) is
its client; scripts can use the socket directly, see *perfd-varlink*(7).

As the Debian package sets it up, it records the whole machine from the moment
that it is installed, in the session *host*. That holds the stacks of all busy
CPUs at 19 Hz, with the names of their processes, users, units and containers.
Only administrators can read it. *perfd.conf*(5) says how to turn it off.

A _session_ covers some processes with their descendants, some threads, or
whatever matches a rule such as a user or a unit. It ends when it is stopped or,
unless it has a rule, when its last task has gone. It keeps the last day, up to
1 GiB, unless told otherwise. That holds after it has stopped too, and a
stopped session is removed once all of it is too old. At most 64 sessions
record at once.

*perfd* samples each CPU, and drops the samples of tasks outside every session
without reading their stacks; with BPF, it does so in the kernel. A user stack is copied, unwound from the
*.eh_frame* of the files that the process has mapped, and discarded: only the
frames are stored. While no session records, nothing is sampled.

The daemon stays in the foreground and logs to standard error. It is ready once
its socket accepts connections. *perfctl doctor* says what the host lets it do.

# THE SERVICE

_perfd.service_ runs the daemon as the user *perfd*, in a sandbox, under a
watchdog of 60 seconds. _perfd.socket_ keeps the socket open across restarts, and
starts the daemon when a client comes; to keep the daemon stopped, stop both.
The Debian package enables both. After *meson install*, run these; without the first,
nothing is recorded until you ask:

```
install -Dm644 /usr/local/share/doc/perfd/examples/perfd.conf /etc/perfd/perfd.conf
systemd-sysusers
systemctl daemon-reload
systemctl enable --now perfd
```

*systemctl reload perfd* checks the configuration first, and fails if it is
wrong. Entries in the journal have a priority, and those about a session have
its name in a field: *journalctl PERFD_SESSION=web*.

# OPTIONS

*--socket* _PATH_
	Listen on _PATH_. The default is _/run/perfd/perfd.sock_.

*--state-dir* _DIR_
	Keep recordings in _DIR_. The default is _/var/lib/perfd_.

*--config* _FILE_
	Read _FILE_ in place of _/etc/perfd/perfd.conf_; see *perfd.conf*(5).

*--check-config*
	Check the configuration, and exit.

*--help*, *--version*
	Print the usage or the version, and exit.

# RESTARTS AND FAILURES

After a crash all but the last second is readable, and after a power cut all
but the last 60 seconds. Sessions resume when the daemon does, and answers show
the hole as a gap. A process is taken up again only if it is the very one that
was recorded; a child that was born and orphaned during the hole, or in the
second before a crash, is missed. After a reboot only rules go on.

Samples keep the time that the wall clock showed. A step of the clock is shown as
a gap, or with a warning where the same times were recorded twice.

A session whose _session.json_ is damaged is listed as failed, for
administrators only, and can still be queried. A standing session takes its name
from such a session, or from an ordinary user's, whose data is kept as
_NAME-damaged_ or _NAME-uidUID_. If that happens as the daemon starts, the user's
session goes on under its new name, with its triggers. At a reload it is stopped.

Under a watchdog, the daemon stops reporting in when the reading of the rings,
the unwinding or the control of sessions is stuck, and logs which. A disk that
hangs is not such a case, since a restart would only lose what waits in memory.

# A DISK THAT FAILS

While the state directory is full, hangs or cannot be made again:

- Recording goes on in up to 64 MiB of memory, which is written once the disk
  takes it. What does not fit is a gap.
- *perfctl status*, *doctor* and *metrics*, the log and *systemctl status* say
  so. Sessions are listed without the disk.
- Starting, stopping, removing and marking take effect at once. Each waits two
  seconds at most, and then warns of what is not on disk yet. A stop is stored
  even on a full disk, unless the file system copies on write.
- A query fails once a write has hung for ten seconds. On a full disk it answers
  from what is stored, and shows the rest as a gap.
- A snapshot that a trigger is to keep waits for a disk that hangs, and fails on
  one that is full.

A state directory that has been removed is made again, with its sessions and
triggers. The recordings that it held are a gap.

# DISK SPACE

A session's size counts its slices, and its share of the symbol tables and JIT
logs that name its code. Each hour's slices are compacted by a child process at
the lowest priority. With age, samples become totals for each minute, and those
totals for each hour. Data that is older than *--keep* is deleted. Old data is
made coarser early, and only then deleted, while:

. a session exceeds its *--max-size*;
. an ordinary user's sessions, live or stopped, exceed *user-max-size*;
. all sessions exceed the *max-size* of *perfd.conf*(5), or the room on the disk.

*perfd* leaves the last 5% of a disk free. If others have taken some of that, it
writes only as much as it deletes.

In the last case the session *host* gives way while it has over half. Then
ordinary users lose their older slices, the user who holds the most before the
others. Nine tenths of *max-size* are reserved for
administrators. A user's session is stopped and emptied if its newest slice
alone is too much.

# PRIORITY

To keep up on an overloaded host, *perfd* runs at nice -20, and reads the rings
under SCHED_FIFO at priority 1. Queries, snapshots and the reading of symbols run
at nice 10. While the raised threads use more than a quarter of the CPUs, or more
than two, they fall back to normal priority after a short burst, and
*perfctl status* warns. The reader of the rings does so only if it is over that
share by itself. A daemon that is started niced stays so.

# DEBUG FILES

When a file is first seen, *perfd* looks for its debug file by build id under
_/usr/lib/debug/.build-id_, and by *.gnu_debuglink* beside it, in _.debug_ and
under _/usr/lib/debug_: first in the process's root, then in its own. The names
are stored with the recording. Queries look again, in *perfd*'s own root, so
debug symbols that are installed later improve earlier recordings. Lines and
inlined calls are always read at the time of the query.

A debug file must belong to root, to *perfd*'s user or to the owner of the file
that it describes, and nobody else may be able to write it. An ordinary user
learns only of debug files that they could read themselves.

*perfctl --debuginfod* fetches debug files for one query, and needs nothing of the
daemon. With *debuginfod = yes* in *perfd.conf*(5), an administrator's query runs
*debuginfod-find*(1) for what is still missing, without capabilities and for at
most 60 s a file. That tells the servers which build ids were recorded.
*perfd* itself opens no network socket,
and recording never waits for a server. The service is cut off from the
network, so it needs a drop-in:

```
[Service]
Environment=DEBUGINFOD_URLS=https://debuginfod.example.org
IPAddressAllow=any
RestrictAddressFamilies=AF_INET AF_INET6
```

# GENERATED CODE

Code that a runtime generates is named from _/tmp/perf-PID.map_, as the process
sees that path and its own id. It must be a regular file that root or the
process's user owns. It is read as it grows and kept with the recording, and an address
that is reused has the name of its time.

node
	Start it with *--perf-basic-prof*. To name interpreted functions too, add
	*--interpreted-frames-native-stack*.

Java
	Start it with *-XX:+PreserveFramePointer*, and run *jcmd* _PID_
	*Compiler.perfmap* before the query, while the session still records; or
	add *-XX:+DumpPerfMapAtExit*.

# PRIVILEGES

Run *perfd* as root, or with these capabilities, as _perfd.service_ does:

*CAP_PERFMON*
	To open the events.

*CAP_BPF*
	With *CAP_PERFMON*, to load its BPF programs. Without it *perfd* records with
	perf events alone, and *perfctl status* says so.

*CAP_SYS_ADMIN*
	Also to open the events, where *kernel.perf_event_paranoid* is 3, as it is
	by default on Debian.

*CAP_SYS_PTRACE*, *CAP_DAC_READ_SEARCH*, *CAP_CHECKPOINT_RESTORE*
	To open the files that a process has mapped, even if they are deleted or in
	a container; and to read, from its memory, the stack of a sleeping thread,
	a second stack and generated code. None of those bytes is stored. Also to read
	the names of containers from their runtimes' files.

*CAP_SYSLOG*
	To read the addresses of the kernel's functions.

*CAP_IPC_LOCK*
	For rings larger than the limit on locked memory.

*CAP_SYS_NICE*
	For its priority. The service has *LimitNICE=* and *LimitRTPRIO=* in its place.

*CAP_NET_ADMIN*
	For the kernel's notices of forks and exits. Where they do not arrive, as in
	a PID or network namespace, *perfd* follows tasks by its rings and by
	scanning _/proc_, and *perfctl status* says so.

# SECURITY

The socket has mode 0660. Under the service it belongs to the group *perfd*.

Root, the daemon's own user and the *admin-group* of *perfd.conf*(5) may do
everything. Any other user has a quota, sees and controls only their own
sessions, triggers and snapshots, and may use neither tracepoints, per-package events nor an event's own rate. Whatever their
target, only processes that they could *ptrace*(2) are recorded. A process is
dropped when it changes its user, gains privileges by exec or makes itself
undumpable. Their samples show the kernel as
one frame without an address. Members of the *read-group*, which is *perfd-read* by
default, also see what is every other user's, but cannot change it.

Any user can run any file, so *perfd* does not parse the files of recorded
processes itself. A helper process does, without capabilities, under seccomp and
limits of time and memory. If it fails, only that file's names are lost.

# SIGNALS

*SIGHUP*
	Read the configuration again.

*SIGTERM*, *SIGINT*
	Write out what has been recorded and any pending snapshots, remove the
	socket and exit. A disk that hangs is given up after ten seconds.

# ENVIRONMENT

*DEBUGINFOD_URLS*, *DEBUGINFOD_CACHE_PATH*
	With *--debuginfod*: the servers, and where fetched files are kept. That is
	_debuginfod_ in the state directory by default, and counts towards no
	session's size.

*PERFD_CONNECTOR_BUFFER_BYTES*
	The size of the buffer for the kernel's notices of forks and exits. After an
	overflow, *perfd* repairs its thread map from _/proc_.

# FILES

_/etc/perfd/perfd.conf_
	The configuration, whatever the prefix. A commented sample is in
	_share/doc/perfd/examples_ under the prefix.

_/run/perfd/perfd.sock_
	The socket.

_/var/lib/perfd_
	The recordings, and the symbols and CFI of the files that they ran.
	Triggers, and the snapshots that they kept, are there too.
	Purging the Debian package deletes them.

# EXIT STATUS

0 after a signal to stop, 1 on failure or if the disk then hangs, 2 for wrong
usage.

# SEE ALSO

*perfctl*(1), *perfd.conf*(5), *perfd-varlink*(7), *perf_event_open*(2), *capabilities*(7)
