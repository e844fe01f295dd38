perfctl-watch(1)

# NAME

perfctl-watch - print events as they happen

# SYNOPSIS

*perfctl watch* [_SESSION_] [_OPTIONS_]

# DESCRIPTION

*watch* prints a line whenever a session changes state, a recorded process starts or
exits, data is lost, or a trigger fires. Use it to follow a session, or to drive a
script.

```
perfctl watch --topic trigger --json
```

Without a _SESSION_, it covers all present and future sessions that you can see. For the
session *host* it reports only triggers, unless you name that session.

With *--json*, each line is a reply of the Watch method; see *perfd-varlink*(7). If the
output is read too slowly, a line says how many events were missed at that point. When
the daemon stops, the exit status is 3.

# OPTIONS

*--topic* _TOPIC_[,_TOPIC_]...
	Print only these topics: *session* (recording, stopped, failed or removed),
	*process* (start, exec and exit), *loss* (of samples, records or stacks) and
	*trigger* (a firing, and later its snapshot).

*-n*, *--limit* _N_
	Exit after _N_ events.

# SEE ALSO

*perfctl*(1), for the options that all commands share.
