perfctl-explain(1)

# NAME

perfctl-explain - say what was unusual, when, and which function caused it

# SYNOPSIS

*perfctl explain* [_SERVICE_] [_OPTIONS_]

# DESCRIPTION

*explain* searches a recording for anything unusual, and lists its findings with the
most important first. Start with it when you know that something went wrong, but not
when or where.

```
perfctl explain
perfctl explain nginx --last 1h
```

The default window is the last 24 hours of the recording. With *--at* alone, it is the
minute that starts then. The ten minutes on each side of the window also count towards
the baseline.

Each finding is a sentence that gives the time, the service, the size compared with the
baseline, and the function responsible. Below it is the command that shows the evidence.
Events that keep recurring, or that happen every hour or night, are listed separately as
usual. The exit status is 0 whether or not anything was found.

[[ *Kind*
:[ *Meaning*
|  spike, dip
:  A service's CPU use leaves its usual range.
|  shift
:  Another function takes over while CPU use stays flat.
|  stall
:  A thread, running or blocked, does not return to its event loop for 100 ms or more.
|  wait
:  Time spent waiting for a lock, the disk or a CPU jumps.
|  pause
:  A garbage collector holds up a runtime's threads.
|  starved
:  A cgroup's limit, steal time or another service takes the CPU away.
|  regression
:  A function costs more after a mark, such as a deploy.
|  exit
:  A process crashes, is killed, or keeps being restarted.
|  memory
:  A process grows steadily, or is killed by the OOM killer.

Waits, and stalls of a blocked thread, are found only in a session with *--off-cpu*. A
stall on the CPU needs about ten samples, which is half a second at 19 Hz. A memory
finding names a function only in a session with *--memory* or *--heap*.

If the window holds over a million samples, all of it is still searched for spikes and
dips. Shifts, and stalls that add no load, are then searched for only in the last part,
and a warning says where that begins. To search the rest, name a service or a shorter
window.

# OPTIONS

*-n*, *--limit* _N_
	Show the first _N_ findings, or all with 0. The default is 5. *--json* always has
	all.

# SEE ALSO

*perfctl*(1), for sources, windows and filters. *perfctl-timeline*(1) shows the same
findings with a chart.
