perfctl-push(1)

# NAME

perfctl-push - send profiles to an OpenTelemetry Collector or to Pyroscope

# SYNOPSIS

*perfctl push* [_SESSION_]... {*--otlp* | *--url*} _URL_ [_OPTIONS_]

# DESCRIPTION

*push* sends what it has not sent yet, of the sessions named or of all that you
can see; the standing session *host*, of the whole machine, is sent only if it is named.
It waits and tries again while the server is busy or away, four times
or with *--follow* for ever. perfd-push.service runs it with PUSH_URL and
PUSH_OPTIONS from /etc/perfd/push.env, where PUSH_URL_OPTION=--otlp chooses OTLP.
Its user, perfd-push, is in the *read-group* of *perfd.conf*(5).

A profile that is too large is sent in parts. One that the server will never
take is left out, with a warning that gives its time, its number of samples and
the server's reason.

*--otlp* _URL_
	A receiver of OTLP over HTTP, to which /v1development/profiles is added. It
	also gets the wall time and the memory of the sessions that record them. This
	follows opentelemetry-proto 1.11, whose profiles are alpha, so it may change
	in any release.

*--url* _URL_
	A Pyroscope server, to which /ingest is added.

*--follow*
	Keep sending as time passes, until SIGTERM or SIGINT.

*--interval* _DURATION_; *--max-age* _DURATION_
	The length of one profile, from 1s to 10m (10s); and the age beyond which
	data is skipped, with a warning (55m).

*--name* _NAME_; *--label* _KEY_=_VALUE_; *--thread-names*
	The service's name (the session's); up to 16 labels beside, or in place of,
	host, session and unit; and a label comm on each sample. With *--otlp*, the
	name is by default that of each container or systemd service, and the labels
	are up to 32 attributes of the resources.

*--lines*
	Add lines and inlined calls. Debug files are read for each request.

*--basic-auth-file* _FILE_; *--bearer-token-file* _FILE_; *--tenant* _ID_
	A file with USER:PASSWORD, or with a token, read for each request; and the
	X-Scope-OrgID header.

*--header-file* _FILE_
	A file with one header, as NAME: VALUE, read for each request.

*--ca-file* _FILE_
	Trust these certificates, and not the system's.

*--state-dir* _DIR_
	Where it remembers how far it got. The default is *STATE_DIRECTORY*, or
	perfd in *XDG_STATE_HOME* or ~/.local/state.

# SEE ALSO

*perfctl*(1), for the options that all commands share.
