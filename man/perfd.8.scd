perfd(8)

# NAME

perfd - flight recorder for Linux servers

# SYNOPSIS

*perfd* [*--socket* _PATH_] [*--state-dir* _DIR_] [*--config* _FILE_]

# DESCRIPTION

*perfd* samples the stacks of running processes, stores them, and answers queries about
any window of the recording. This page is for the administrator who runs it.
*perfctl*(1) is its client, and *perfd-varlink*(7) describes its socket for scripts.

The Debian package records the whole machine from the moment that it is installed, in
the session *host*. That session holds the stacks of all busy CPUs at 19 Hz, with the
names of their processes, users, units and containers. Only administrators and the
*read-group* can read it. *perfd.conf*(5) says how to turn it off.

A _session_ is one recording. It covers some processes and their descendants, some
threads, or whatever matches a rule such as a user or a unit. It ends when it is
stopped. A session without a rule also ends when its last task exits. By default a
session keeps the last day, up to 1 GiB. These limits still apply after it has stopped,
and it is removed once all of its data has expired. At most 64 sessions record at once.

*perfd* samples each CPU, and drops the samples of tasks outside every session without
reading their stacks. With BPF, it drops them in the kernel. It copies each user stack,
unwinds it with the *.eh_frame* data of the process's files, and stores only the frames.
While no session is recording, nothing is sampled.

The daemon stays in the foreground and logs to standard error. It is ready once its
socket accepts connections. To see what it can record on this host, run *perfctl
doctor*.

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

# THE SERVICE

_perfd.service_ runs the daemon as the user *perfd*, in a sandbox, with a 60-second
watchdog. _perfd.socket_ keeps the socket open across restarts, and starts the daemon
when a client connects. To keep the daemon stopped, stop both units.

The Debian package enables both units. After *meson install*, run the commands below.
The first installs the configuration that declares the session *host*; without it,
nothing is recorded until you start a session.

```
install -Dm644 /usr/local/share/doc/perfd/examples/perfd.conf /etc/perfd/perfd.conf
systemd-sysusers
systemctl daemon-reload
systemctl enable --now perfd
```

*systemctl reload perfd* checks the configuration first, and fails if it has an error.
Journal entries have a priority, and entries about a session have its name in a field,
so *journalctl PERFD_SESSION=web* shows one session's log.

# RESTARTS AND FAILURES

A crash loses at most the last second of data, and a power cut at most the last 60
seconds. Sessions resume when the daemon restarts, and answers show the downtime as a
gap. A recorded process is resumed only if it is still the same process, and not another
with the same PID. A child that was both created and orphaned during the downtime, or in
the second before a crash, is missed. After a reboot, only rules such as a unit or a
user resume.

Samples keep the time that the wall clock showed when they were taken. If the clock is
stepped, answers show a gap, or warn that the same times were recorded twice.

A session whose _session.json_ is damaged is listed as failed, for administrators only,
and can still be queried.

A standing session, which is one declared in *perfd.conf*(5), takes over its name from a
damaged session or from an ordinary user's session. That session's data is kept as
_NAME-damaged_ or _NAME-uidUID_. If this happens when the daemon starts, the user's
session keeps recording under its new name, with its triggers. If it happens at a
reload, the user's session is stopped.

If reading the ring buffers, unwinding or session control gets stuck, the daemon logs
which it is and stops notifying the watchdog, so systemd restarts it. It does not do
this for a hung disk, because a restart would only lose the data that is waiting in
memory.

# A DISK THAT FAILS

While the state directory is full, hangs or cannot be recreated, the daemon behaves as
follows:

- Recording continues into up to 64 MiB of memory, which is written when the disk
  recovers. Data that does not fit becomes a gap.
- *perfctl status*, *doctor* and *metrics*, the log and *systemctl status* report the
  problem. *perfctl list* works without the disk.
- Starting, stopping, removing and marking take effect at once. Each waits at most two
  seconds for the disk, and then warns about what is not yet stored. A stop is stored
  even on a full disk, unless the file system is copy-on-write.
- A query fails once a write has hung for ten seconds. On a full disk, it answers from
  the stored data and shows the rest as a gap.
- A trigger's snapshot waits for a hung disk, and fails on a full disk.

If the state directory is removed, the daemon recreates it with its sessions and
triggers. The lost recordings appear as a gap.

# DISK SPACE

A session's size includes its recorded data, and its share of the symbol tables and JIT
logs that name its code. A child process compacts each hour's data at the lowest
priority. As data ages, samples are reduced to totals for each minute, and later for
each hour. Data older than *--keep* is deleted.

Old data is reduced early, and then deleted, while any of these holds:

. A session exceeds its *--max-size*.
. An ordinary user's sessions, live or stopped, exceed *user-max-size*.
. All sessions together exceed *max-size* in *perfd.conf*(5), or the space on the disk.

In the third case, the session *host* gives up data first, for as long as it holds over
half of the space. Ordinary users then lose their oldest data, starting with the user
who holds the most. Nine tenths of *max-size* are reserved for administrators. A user's
session is stopped and emptied if its newest minute alone exceeds the limit.

*perfd* leaves the last 5% of a disk free. If other programs have used some of that, it
writes only as much as it deletes.

# PRIORITY

To keep up on an overloaded host, *perfd* runs at nice -20, and reads the ring buffers
under SCHED_FIFO at priority 1. Queries, snapshots and the reading of symbols run at
nice 10.

If the high-priority threads use more than a quarter of the CPUs, or more than two CPUs,
they fall back to normal priority after a short burst, and *perfctl status* warns. The
thread that reads the ring buffers falls back only if it exceeds that share by itself. A
daemon that is started with a positive nice value does not raise its priority.

# DEBUG FILES

When *perfd* first sees a file, it looks for the matching debug file, and stores the
function names with the recording. It searches by build id under
_/usr/lib/debug/.build-id_. It also follows *.gnu_debuglink* beside the file, in
_.debug_ and under _/usr/lib/debug_. It tries the process's root directory first, and
then its own.

Queries search again in *perfd*'s own root, so debug symbols that you install later
improve earlier recordings. Lines and inlined calls are always read at query time.

A debug file must belong to root, to *perfd*'s user or to the owner of the file that it
describes, and must not be writable by anyone else. An ordinary user's queries use only
the debug files that this user could read.

*perfctl --debuginfod* fetches debug files for one query, and needs no change to the
daemon. To fetch them for every administrator's query, set *debuginfod = yes* in
*perfd.conf*(5). The query then runs *debuginfod-find*(1), without capabilities and for
at most 60 s for each file. This tells the servers which build ids were recorded.
*perfd* itself opens no network socket, and recording never waits for a server. The
service has no network access, so it also needs this drop-in:

```
[Service]
Environment=DEBUGINFOD_URLS=https://debuginfod.example.org
IPAddressAllow=any
RestrictAddressFamilies=AF_INET AF_INET6
```

# GENERATED CODE

Supported versions of Python, Java, JavaScript, PHP and Ruby are named without any flag;
see _runtimes.md_ in _/usr/share/doc/perfd_.

Other JIT code is named from a jitdump file, or from the perf map _/tmp/perf-PID.map_,
using the path and PID as the process sees them. The map must be a regular file owned by
root or by the process's user. *perfd* reads it as it grows and stores it with the
recording, so a reused address gets the name that it had at the time of each sample.
_generated-code.md_ says how to make each runtime write a map.

# PRIVILEGES

Run *perfd* as root, or with these capabilities, as _perfd.service_ does:

*CAP_PERFMON*
	To open perf events.

*CAP_BPF*
	To load its BPF programs, together with *CAP_PERFMON*. Without it, *perfd* records
	with perf events alone, and *perfctl status* says so.

*CAP_SYS_ADMIN*
	To open perf events where *kernel.perf_event_paranoid* is 3, which is Debian's
	default.

*CAP_SYS_PTRACE*, *CAP_DAC_READ_SEARCH*, *CAP_CHECKPOINT_RESTORE*
	To open the files that a process has mapped, even if they are deleted or in a
	container, and to read container names from the container runtimes' files. Also to
	read a process's memory, for its stacks, its JIT code and the names of a language's
	functions. Stack contents are never stored.

*CAP_SYSLOG*
	To read the addresses of the kernel's functions.

*CAP_IPC_LOCK*
	To map ring buffers beyond the limit on locked memory.

*CAP_SYS_NICE*
	To raise its priority. The service uses *LimitNICE=* and *LimitRTPRIO=* instead.

*CAP_NET_ADMIN*
	To receive netlink process events, which announce forks and exits. Where they are
	unavailable, as in a PID or network namespace, *perfd* tracks tasks through its ring
	buffers and by scanning _/proc_, and *perfctl status* says so.

# SECURITY

The socket has mode 0660. Under the service it belongs to the group *perfd*.

Root, the daemon's own user and the *admin-group* of *perfd.conf*(5) are
_administrators_, and may do everything. Anyone else who can open the socket is an
_ordinary user_, with these restrictions:

- They have a budget, and can see and control only their own sessions, triggers and
  snapshots.
- They cannot use tracepoints or per-package events, or give an event its own rate.
- Whatever the target, only processes that they could *ptrace*(2) are recorded. A
  process is dropped when it changes its user, gains privileges through exec or makes
  itself undumpable.
- Their samples show the kernel as a single frame without an address.

Members of the *read-group*, by default *perfd-read*, can also read everyone else's
sessions, triggers and snapshots, but cannot change them.

Any user can run any file, so *perfd* does not parse the files of recorded processes
itself. A helper process does that, without capabilities, under seccomp, and with limits
on time and memory. If the helper fails, only that file's names are lost.

# SIGNALS

*SIGHUP*
	Reload the configuration.

*SIGTERM*, *SIGINT*
	Write out the recorded data and any pending snapshots, remove the socket and exit.
	If the disk hangs, give up after ten seconds.

# ENVIRONMENT

*DEBUGINFOD_URLS*, *DEBUGINFOD_CACHE_PATH*
	With *debuginfod = yes*, the servers to ask and the directory for fetched files. The
	default directory is _debuginfod_ in the state directory. It does not count towards
	any session's size.

*PERFD_CONNECTOR_BUFFER_BYTES*
	The size of the receive buffer for netlink process events. After an overflow,
	*perfd* rescans _/proc_.

# FILES

_/etc/perfd/perfd.conf_
	The configuration. This path does not depend on the installation prefix. A commented
	sample is in _share/doc/perfd/examples_ under the prefix.

_/run/perfd/perfd.sock_
	The socket.

_/var/lib/perfd_
	The recordings, the symbols and unwind data of the recorded programs, and the
	triggers with their snapshots. Purging the Debian package deletes this directory.

# EXIT STATUS

The status is 0 after SIGTERM or SIGINT, 1 after a failure or if the disk hangs during
shutdown, and 2 if the command line is wrong.

# SEE ALSO

*perfctl*(1), *perfd.conf*(5), *perfd-varlink*(7), *perf_event_open*(2),
*capabilities*(7)
