perfctl-push(1)

# NAME

perfctl-push - send profiles to an OpenTelemetry Collector or to Pyroscope

# SYNOPSIS

*perfctl push* [_SESSION_]... {*--otlp* | *--url*} _URL_ [_OPTIONS_]

# DESCRIPTION

*push* sends profiles to a central server, so that you can view many machines in one
place. It remembers how far it got, and sends only new data.

```
perfctl push host --otlp https://otel.example.org --follow
```

Without a _SESSION_, it sends every session that you can see except *host*, which is
sent only if you name it.

If the server is busy or unreachable, *push* waits and tries again: three times, or
indefinitely with *--follow*. A profile that is too large is sent in parts. A profile
that the server rejects permanently is skipped, with a warning that gives its time, its
number of samples and the server's reason.

perfd-push.service runs *push* with PUSH_URL and PUSH_OPTIONS from /etc/perfd/push.env.
Set PUSH_URL_OPTION=--otlp there to use OTLP. The service's user, perfd-push, is in the
*read-group* of *perfd.conf*(5).

# OPTIONS

*--otlp* _URL_
	Send to a receiver of OTLP over HTTP, at _URL_/v1development/profiles. This includes
	wall time and memory for the sessions that record them. It follows
	opentelemetry-proto 1.11, whose profiles are alpha, so it may change in any release.

*--url* _URL_
	Send to a Pyroscope server, at _URL_/ingest.

*--follow*
	Keep sending new data until SIGTERM or SIGINT.

*--interval* _DURATION_
	The length of one profile, from 1s to 10m and at most half of *--max-age*. The
	default is 10s.

*--max-age* _DURATION_
	Skip data older than this, with a warning. The default is 55m.

*--name* _NAME_
	The service's name. The default is the session's name, or with *--otlp* the name of
	each container or systemd service.

*--label* _KEY_=_VALUE_
	Add a label, or replace one of the default labels host, session and unit. You can
	give up to 16. With *--otlp*, labels are resource attributes, and you can give up to 32.

*--thread-names*
	Add the label comm to each sample.

*--lines*
	Add lines and inlined calls. Debug files are read again for each request.

*--basic-auth-file* _FILE_; *--bearer-token-file* _FILE_; *--header-file* _FILE_
	Authenticate with the contents of _FILE_, which is read again for each request. It
	holds USER:PASSWORD, a token, or one header as NAME: VALUE, respectively.

*--tenant* _ID_
	Send _ID_ as the X-Scope-OrgID header.

*--ca-file* _FILE_
	Trust these certificates in place of the system's.

*--state-dir* _DIR_
	Remember in _DIR_ how far each session has been sent. The default is
	*STATE_DIRECTORY*, or else the directory perfd in *XDG_STATE_HOME* or
	~/.local/state.

# SEE ALSO

*perfctl*(1), for the options that all commands share.
