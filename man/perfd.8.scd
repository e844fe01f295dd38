perfd(8)

# NAME

perfd - flight recorder for CPU profiles

# SYNOPSIS

*perfd* [*--socket* _PATH_] [*--state-dir* _DIR_]

# DESCRIPTION

*perfd* samples the stacks of the processes that it is asked to record, stores
them, and answers questions about any window of the recording. *perfctl*(1) is
its client; scripts can use the socket directly, see *perfd-varlink*(7).

A _session_ covers some processes with their threads and descendants, those
already running and those born later. It ends when it is stopped or when its
last task has gone, and its data stays until it is removed. Several sessions can
record at once.

*perfd* samples each CPU, and drops the samples of tasks outside every session
without reading their stacks. A user stack is copied, unwound from the
*.eh_frame* of the files that the process has mapped, and discarded: only the
frames are stored. While no session records, nothing is sampled.

The daemon stays in the foreground and logs to standard error. It is ready once
its socket accepts connections, and tells *systemd*(1) so. To run it as a
service after installing:

```
systemd-sysusers
systemctl daemon-reload
systemctl enable --now perfd
```

# OPTIONS

*--socket* _PATH_
	Listen on _PATH_. The default is _/run/perfd/perfd.sock_.

*--state-dir* _DIR_
	Keep recordings in _DIR_. The default is _/var/lib/perfd_.

*--help*, *--version*
	Print the usage or the version, and exit.

# PRIVILEGES

Run *perfd* as root, or with these capabilities, as _perfd.service_ does:

*CAP_PERFMON*
	To open the events.

*CAP_SYS_ADMIN*
	Also to open the events, where *kernel.perf_event_paranoid* is 3, as it is
	by default on Debian.

*CAP_SYS_PTRACE*, *CAP_DAC_READ_SEARCH*, *CAP_CHECKPOINT_RESTORE*
	To open the files that a process has mapped, even if they are deleted or in
	a container.

*CAP_SYSLOG*
	To read the addresses of the kernel's functions.

*CAP_IPC_LOCK*
	For rings larger than the limit on locked memory.

*CAP_NET_ADMIN*
	For the kernel's notices of forks and exits. Where they do not arrive, as in
	a PID or network namespace, *perfd* follows tasks by its rings and by
	scanning _/proc_, and *perfctl status* says so.

# SECURITY

The socket has mode 0660. Under the service it belongs to the group *perfd*;
give that group only to administrators.

Any user can run any file, so *perfd* does not parse the files of recorded
processes itself. A helper process does, without capabilities, under seccomp and
limits of time and memory. If it fails, only that file's names are lost.

# SIGNALS

*SIGTERM*, *SIGINT*
	Write out what has been recorded, remove the socket and exit.

# ENVIRONMENT

*PERFD_CONNECTOR_BUFFER_BYTES*
	The size of the buffer for the kernel's notices of forks and exits. After an
	overflow, *perfd* repairs its thread map from _/proc_.

# FILES

_/run/perfd/perfd.sock_
	The socket.

_/var/lib/perfd_
	The recordings, and the names and unwind rules of the files that they ran.

# EXIT STATUS

0 after a signal to stop, 1 on failure, 2 for wrong usage.

# SEE ALSO

*perfctl*(1), *perfd-varlink*(7), *perf_event_open*(2), *capabilities*(7)
