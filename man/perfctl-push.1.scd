perfctl-push(1)

# NAME

perfctl-push - send profiles to Grafana Pyroscope

# SYNOPSIS

*perfctl push* [_SESSION_]... *--url* _URL_ [_OPTIONS_]

# DESCRIPTION

*push* sends what it has not sent yet, of the sessions named or of all that you
can see; the standing session *host*, of the whole machine, is sent only if it is named.
It waits and tries again while the server is busy or away, four times
or with *--follow* for ever. perfd-push.service runs it with PUSH_URL and
PUSH_OPTIONS from /etc/perfd/push.env, as the user perfd-push, who must be in the
*admin-group* of *perfd.conf*(5).

A profile that is too large is sent in parts. One that the server will never
take is left out, with a warning that gives its time, its number of samples and
the server's reason.

*--url* _URL_
	The server, to which /ingest is added.

*--follow*
	Keep sending as time passes, until SIGTERM or SIGINT.

*--interval* _DURATION_; *--max-age* _DURATION_
	The length of one profile, from 1s to 10m (10s); and the age beyond which
	data is skipped, with a warning (55m).

*--name* _NAME_; *--label* _KEY_=_VALUE_; *--thread-names*
	The service's name (the session's); up to 16 labels beside, or in place of,
	host, session and unit; and a label comm on each sample.

*--basic-auth-file* _FILE_; *--bearer-token-file* _FILE_; *--tenant* _ID_
	A file with USER:PASSWORD, or with a token, read for each request; and the
	X-Scope-OrgID header.

*--ca-file* _FILE_
	Trust these certificates, and not the system's.

*--state-dir* _DIR_
	Where it remembers how far it got. The default is *STATE_DIRECTORY*, or
	perfd in *XDG_STATE_HOME* or ~/.local/state.

# SEE ALSO

*perfctl*(1), for the options that all commands share.
