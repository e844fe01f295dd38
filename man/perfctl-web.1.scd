perfctl-web(1)

# NAME

perfctl-web - explore the whole history in a browser

# SYNOPSIS

*perfctl web* [_SESSION_ | *-i* _FILE_...] [*--listen* _ADDRESS_] [_OPTIONS_]

# DESCRIPTION

*web* serves one page on loopback until Ctrl-C, and prints its address on the
first line. Run over SSH, it also prints the *ssh -L* command that forwards the
port. With *--json* it prints one object, with *address* and *ssh*.

The page starts with the services and the findings of *perfctl-explain*(1). From
there it has a time axis, a heat map, threads' lanes, flame graphs, a table of
functions, callers and callees, comparisons, and source and disassembly. The key
*?* lists all keys. The view is in the address, so a reload, a copied link and
Back restore it.

_SESSION_ is the session that the page starts with, or a service of the session
*host*. The page offers all other sessions that you can see.

*--listen* _ADDRESS_
	A port, or a port after *127.0.0.1:*, *localhost:* or *[::1]:*. The default
	is a free port of 127.0.0.1. Any address that is not on loopback is refused.

*-i* _FILE_, *--jobs*, *--symfs*, *--kallsyms*, *--debuginfod*
	As in *perfctl*(1). The files are read anew for each query, so standard input
	cannot be one of them. The last three apply only with *-i*.

*--source-dir*, *--source-map*
	As in *perfctl-annotate*(1).

# ACCESS

The daemon opens no network socket. *perfctl* serves the page, asks the daemon as
the user who ran it, and reads source files with that user's rights. It forwards
only queries, and nothing that changes a recording.

The address holds a secret that is new at each start. Whoever has it, and can
reach the port, can read all that you can. A request is also refused unless its
Host header names loopback and its Origin, if it has one, is that host. The page
loads nothing from anywhere else.

At most 128 connections and 16 queries are served at once. A query is cancelled
when its connection closes.

# EXIT STATUS

0 after SIGINT or SIGTERM, and otherwise as in *perfctl*(1).

# SEE ALSO

*perfctl*(1), *perfctl-flame*(1), which saves the same page as one file.
