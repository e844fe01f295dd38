perfd-varlink(7)

# NAME

perfd-varlink - the protocol of perfd's socket

# DESCRIPTION

*perfd*(8) speaks Varlink, which is JSON over a Unix stream socket, by default at
_/run/perfd/perfd.sock_ with mode 0660. The interface is *io.perfd*. Its
definition lists every method, parameter and error, and comes from the daemon:

```
echo '{"method":"org.varlink.service.GetInterfaceDescription",
       "parameters":{"interface":"io.perfd"}}' |
    socat -t 5 - UNIX:$PERFD_SOCKET | jq -r .parameters.description
```

*org.varlink.service.GetInfo* gives the daemon's version. Instants are
microseconds since the epoch, and time spent is nanoseconds.

# MESSAGES

A message is one JSON object in UTF-8, on any number of lines. It ends at a NUL
byte, at a newline after its closing brace, or when the client closes its sending
side. Replies end in a newline until the connection has sent a NUL, and in a NUL
from then on; if the latest reply had already gone out with a newline, a NUL is
sent after it.

A call has these members:

*method*
	Such as *io.perfd.List*. A name without a dot belongs to *io.perfd*.

*parameters*
	An object; it may be absent or null, as may any optional parameter. The value
	of an enum may be in any letter case, and an integer may be written as 5e9.

*more*
	If true, replies marked *"continues":true* may come ahead of the last. They
	hold *progress*, or the next part of an export: *data* for text and
	*data_base64* for anything else. Without it an export comes whole.

*oneway*
	If true, no reply is sent.

An object under a name with a dot is a vendor's extension, and is ignored.

Calls on one connection are answered one at a time, in order, and may be sent
without waiting. A client that has closed only its sending side still gets its
replies. Closing the whole connection cancels its queries, except oneway ones.
An administrator's calls go before those of ordinary users, who take turns.

# EMPTY ANSWERS

A query that finds no sample still succeeds. Unless the session's tasks were just
idle, *quality.unmatched* says why: *what* is *filter*, *target* or *window*. For a
filter, *parameter* names it and *candidates* lists values that would match.

# WATCHING

*Watch* needs *more*, and has no last reply, so give it a connection of its own.
Each reply is one event, with a *kind* and a *time_usec*. The first is *watching*.
Whatever happens after it is either sent, or counted in a *missed* that stands where
it would have. A slow watcher holds up nothing and is never cut off; the last
quarter of its queue is kept for session changes, firings and snapshots.

# ERRORS

A failure is a reply with *error*, and with a *message* for people among its
*parameters*. The connection stays usable, also after malformed JSON.

*org.varlink.service.InterfaceNotFound*, *org.varlink.service.MethodNotFound*
	The message lists those that exist.

*org.varlink.service.InvalidParameter*
	The one named by *parameter* is unknown, missing, of the wrong type or out of
	range.

*io.perfd.InvalidRequest*
	The message is not JSON, is not a call, or makes no sense as a whole.

*io.perfd.NoSuchSession*, *io.perfd.SessionExists*, *io.perfd.NoSuchProcess*
	A name or a process id does not fit the state of the machine.

*io.perfd.NotFound*
	There is no such trigger or kept snapshot.

*io.perfd.NoData*
	Nothing was recorded in the window. The message gives the span that was.

*io.perfd.LimitExceeded*
	The message states the limit.

*io.perfd.PermissionDenied*, *io.perfd.NotSupported*, *io.perfd.Cancelled*, *io.perfd.Failed*
	The message gives the cause.

# LIMITS

[[ *What*
:[ *Limit*
|  Size of a call
:  1 MiB
|  Nesting of a call
:  32 levels, and 256 objects and arrays in all
|  Export without *more*
:  64 MiB
|  A watcher's queue
:  512 KiB, or some 2,500 events

*perfd.conf*(5) has each user's limits on connections, queries and watchers. A
connection over the limit gets *io.perfd.LimitExceeded*, ended by a newline and a
NUL, and is closed. One whose unread calls outgrow the user's memory for them is
closed after the same error.

An export goes no faster than its client reads, and a query counts as running until
its reply has been read. If the client reads nothing for a second, the query stops
counting; up to 4 of a user's may do so. After a minute more the connection is
closed. A connection with no reply waiting may stay idle for any time.

# EXAMPLES

Record the process _$PID_, ask where its time went, and stop. With *-t*, socat
waits that many seconds for the reply.

```
call() { echo "$1" | socat -t 60 - "UNIX:$PERFD_SOCKET"; }
call '{"method":"io.perfd.Start","parameters":{"pids":['"$PID"'],"name":"web"}}'
sleep 1
call '{"method":"io.perfd.Report","parameters":{"session":"web","limit":5}}'
call '{"method":"io.perfd.Stop","parameters":{"session":"web"}}'
```

Stream that session's folded stacks in Python:

```
import json, os, socket, sys

def call(method, **parameters):
    with socket.socket(socket.AF_UNIX) as connection:
        connection.connect(os.environ["PERFD_SOCKET"])
        stream = connection.makefile("rw", encoding="utf-8")
        request = {"method": method, "parameters": parameters, "more": True}
        print(json.dumps(request), file=stream, flush=True)
        for line in stream:
            reply = json.loads(line)
            if "error" in reply:
                sys.exit(reply["parameters"]["message"])
            yield reply["parameters"]
            if not reply.get("continues"):
                return
        sys.exit("the daemon hung up")

for part in call("io.perfd.Export", session="web", format="folded"):
    sys.stdout.write(part.get("data", ""))
```

# SEE ALSO

*perfd*(8), *perfctl*(1), *socat*(1), https://varlink.org
