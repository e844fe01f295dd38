perfctl-explain(1)

# NAME

perfctl-explain - say what was unusual, when, and which function caused it

# SYNOPSIS

*perfctl explain* [_SERVICE_] [_OPTIONS_]

# DESCRIPTION

Lists what was unusual in the window, the most important first. Without a window
that is the last 24 hours of the recording, and with *--at* alone the minute from
then on. The ten minutes on each side of the window count for what is usual.

Each finding is a sentence with the time, the service, the size against what is
usual and the function responsible. Under it is the command that shows the
evidence. If nothing was unusual it says so, and the exit status is 0 too. What
stands out but keeps happening, or comes every hour or night, is listed apart as
usual.

[[ *Kind*
:[ *Found when*
|  spike, dip
:  a service's CPU use leaves its usual range
|  shift
:  another function takes over while CPU use stays flat
|  stall
:  a thread stays away from its loop, running or blocked, for 100 ms or more
|  wait
:  time in a lock, the disk or the run queue jumps
|  pause
:  a garbage collector holds a runtime's threads
|  starved
:  a cgroup's limit, steal time or a neighbour takes the CPU
|  regression
:  a function costs more since a mark, such as that of a deploy
|  exit
:  a process crashes, is killed, or keeps being restarted
|  memory
:  a process grows steadily, or is killed for want of memory

Waits, and stalls of a blocked thread, are seen only in a session with
*--off-cpu*. A stall on the CPU needs about ten samples, which is half a second
at 19 Hz. A finding of memory names a function only in a session with *--memory*
or *--heap*.

Where the window holds over a million samples, spikes and dips are still looked
for in all of it, but shifts and stalls that add no load only in its last part. A
warning says from when on. Name a service or a shorter window for the rest.

*-n*, *--limit* _N_
	Show the first _N_ findings (5), or with 0 all. *--json* has all.

# SEE ALSO

*perfctl*(1), for sources, windows and filters. *perfctl-timeline*(1) shows the
same findings beside a chart.
