perfctl-watch(1)

# NAME

perfctl-watch - print events as they happen

# SYNOPSIS

*perfctl watch* [_SESSION_] [_OPTIONS_]

# DESCRIPTION

*watch* prints a line for each event of one session, or of all that you can see,
now and later. Unless the standing session *host* is named, only its triggers are
heard. With *--json* it is a reply of Watch; see *perfd-varlink*(7). If the
output is read too slowly, a line says how many events were missed at that point.
When the daemon stops, the exit status is 3.

*--topic* _TOPIC_[,_TOPIC_]...
	Only these: *session* (recording, stopped, failed or removed), *process*
	(start, exec and exit), *loss* (of samples, records or stacks) and *trigger*
	(a firing, and later its snapshot).

*-n*, *--limit* _N_
	Exit after _N_ events.

# SEE ALSO

*perfctl*(1), for the options that all commands share.
