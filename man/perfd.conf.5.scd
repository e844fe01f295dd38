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
	For the recordings of all sessions together (10G). Beyond it the oldest
	minutes go first, whichever session they belong to; each keeps its newest.
	The tables with the names of recorded files count too, and go with the last
	minute that needs them.

*max-frequency* = _HZ_
	The highest rate that a session may ask for (25000, which is also the most).
	It covers an event's own *freq=*, and a clock's *period=*; only administrators
	may give an event either.

*query-memory* = _SIZE_
	How much one query may take for the distinct stacks and threads that it
	counts (1G). Naming and merging them takes about as much again. A query that
	needs more is refused. 0 lifts the limit.

*admin-group* = _GROUP_
	Members of this group may do all that root may.

*debuginfod* = yes | no
	Let administrators' queries fetch debug files from the servers in perfd's
	*DEBUGINFOD_URLS* (no). See *DEBUG FILES* in *perfd*(8).

*user-sessions* = _N_, *user-max-size* = _SIZE_, *user-max-frequency* = _HZ_
	For each other user: how many sessions they may have, stopped ones included
	(8); how much those may hold together (1G); and their highest rate (1000).
	A session of theirs stops if the names of its code alone exceed that size.

*snapshots* = _N_, *snapshots-max-size* = _SIZE_
	How many snapshots the administrators' triggers keep (100), and how much those
	may hold together (2G), apart from *max-size*. Beyond either the oldest go.
	One that is alone over the size is listed as failed.

*user-triggers* = _N_, *user-snapshots* = _N_, *user-snapshots-max-size* = _SIZE_
	For each other user: how many triggers they may have (8); how many snapshots
	those keep (20); and in how much space (256M). The administrators may have
	256 triggers together.

# [session NAME]

A session that records whenever the daemon runs. It needs at least one target.

*unit*, *cgroup*, *comm*, *uid* = _LIST_, *all* = yes
	Its targets, as for *perfctl attach*. Items are separated by commas, and a
	line may be repeated. A name with a space in it goes in quotes.

*frequency*, *event*, *stacks*, *stack-size*, *keep*, *max-size*
	As the options of *perfctl attach*.

*off-cpu* = yes
	Also record wall time.

*count* = yes | _EVENTS_
	Also count the usual events, or these.

A reload leaves alone the sessions whose sections are unchanged. A changed one
goes on in the same history after a short gap; if its new settings cannot record,
it keeps the earlier ones, and the log says why. One that is no longer declared
stops, and keeps its data. One that was not recording and cannot start is listed
as failed, with the reason. A standing session that was stopped, removed or failed
starts again at the next reload.

# [trigger NAME]

A trigger of the administrators; see *perfctl-trigger*(1). It replaces an
ordinary user's trigger of the same name.

*session* = _NAME_
	It waits whenever no session of that name records. One that the file does not
	declare gets a warning.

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
