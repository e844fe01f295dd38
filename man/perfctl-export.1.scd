perfctl-export(1)

# NAME

perfctl-export - write the samples in another tool's format

# SYNOPSIS

*perfctl export* [_SESSION_] [*-f* _FORMAT_] [*-o* _FILE_] [_OPTIONS_]

# DESCRIPTION

Without *--format*, the extension of _FILE_ chooses it, or else it is *folded*.
An extension that promises another format, such as .png or .perfd, is refused.

*folded* (.folded, .collapsed)
	For flamegraph.pl: "comm;outermost;...;leaf WEIGHT", of one event. The weight
	is the number of samples if they all have one period, and else the sum of
	their periods, in events or nanoseconds. Wall time is in microseconds.

*pprof* (.pb.gz, .pprof, .pprof.gz, .prof)
	For go tool pprof and go build -pgo, with mappings and build ids, and with
	lines and inlined calls where there is debug information. *--labels* takes any of
	host, unit, pod, container, uid, comm, pid, tid, cpu, cgroup, title and waker; the default is comm,pid,tid. It is
	binary, and is not written to a terminal.

*otlp* (.otlp)
	OpenTelemetry's profiles, as in opentelemetry-proto 1.11. It holds what pprof
	does, grouped by service, host, container and pod. That protocol is alpha, so
	this format may change in any release.

*script* (.script, .perf)
	The text of perf script, for speedscope and the Firefox Profiler.

*jsonl* (.jsonl, .ndjson)
	One JSON object a line, with the stack from its leaf on.

The last two list each sample in order of time, up to 250 million. With *-i*,
they are sorted in a file of 40 bytes a sample, in *TMPDIR* or else /var/tmp.

# OPTIONS

*--wall*, *--memory*, *--heap*, *--inline*
	As in *perfctl-report*(1).

*--no-lines*
	For pprof and otlp: read no lines or inlined calls from debug files.

*--attribute* _KEY_=_VALUE_
	For otlp: add or replace an attribute of every resource, such as
	service.name. An empty value removes it. There can be up to 32.

*--wakers*
	As *--wall*, and each wait's stack goes on with *[woken by]*, the name of what
	ended it and that thread's stack; or with *[still waiting]*.

*--titles*
	Include the titles of processes, which can hold secrets: as a member in jsonl,
	as a label in pprof and otlp, and elsewhere in place of the thread's name.

# SEE ALSO

*perfctl*(1), for sources, windows and filters.
