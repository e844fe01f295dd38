perfctl-export(1)

# NAME

perfctl-export - write the samples in another tool's format

# SYNOPSIS

*perfctl export* [_SESSION_] [*-f* _FORMAT_] [*-o* _FILE_] [_OPTIONS_]

# DESCRIPTION

*export* converts a window of a recording for another tool, such as pprof, speedscope or
flamegraph.pl. It reports any missing data on standard error.

```
perfctl export web --last 5m -o cpu.pb.gz
```

# FORMATS

*folded* (.folded, .collapsed)
	Folded stacks of one event, for flamegraph.pl. Each line reads
	"comm;outermost;...;leaf WEIGHT". The weight is the number of samples if they all
	have the same period. Otherwise it is the sum of their periods, in events or
	nanoseconds. Wall time is in microseconds.

*pprof* (.pb.gz, .pprof, .pprof.gz, .prof)
	A profile for go tool pprof and go build -pgo. It has mappings and build ids, and
	also lines and inlined calls where there is debug information. The format is binary,
	so it is never written to a terminal.

*otlp* (.otlp)
	OpenTelemetry profiles, as defined by opentelemetry-proto 1.11. It holds the same
	data as pprof, grouped by service, host, container and pod. That protocol is alpha,
	so this format may change in any release.

*script* (.script, .perf)
	The text format of perf script, for speedscope and the Firefox Profiler.

*jsonl* (.jsonl, .ndjson)
	One JSON object for each sample, with the stack listed leaf first.

*script* and *jsonl* list up to 250 million samples in order of time. With *-i*, the
samples are sorted in a temporary file in *TMPDIR* or else /var/tmp, which takes 40
bytes for each sample.

# OPTIONS

*-f*, *--format* _FORMAT_
	The default follows the extension of _FILE_, or else is *folded*. An extension of
	some other format, such as .png or .perfd, is refused.

*-o*, *--output* _FILE_
	Write _FILE_ atomically, and not to standard output. With *--json* and no _FILE_,
	the output is in the reply's _data_ field, and is limited to 256 MiB.

*--wall*, *--memory*, *--heap*, *--inline*
	These work as in *perfctl-report*(1).

*--labels* _KEYS_
	For pprof and otlp, choose the samples' labels from host, unit, pod, container, uid,
	comm, pid, tid, cpu, cgroup, title and waker. The default is comm,pid,tid.

*--no-lines*
	For pprof and otlp, do not read lines or inlined calls from debug files.

*--attribute* _KEY_=_VALUE_
	For otlp, add or replace an attribute of every resource, such as service.name. An
	empty value removes the attribute. You can give up to 32.

*--wakers*
	Implies *--wall*, and continues each wait's stack with *[woken by]*, the name of
	what ended the wait, and that thread's stack. A wait that has not ended continues
	with *[still waiting]*.

*--titles*
	Include the titles (command lines) of processes, which can contain secrets. A title
	is a member in jsonl and a label in pprof and otlp. In the other formats it replaces
	the thread's name.

# SEE ALSO

*perfctl*(1), for sources, windows and filters.
