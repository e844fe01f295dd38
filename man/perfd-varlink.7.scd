perfd-varlink(7)

# NAME

perfd-varlink - the protocol of perfd's socket

# DESCRIPTION

This page is for programmers who call *perfd*(8) directly, and not through *perfctl*(1).
The daemon speaks Varlink, which is JSON over a Unix stream socket. The socket is
_/run/perfd/perfd.sock_ by default, with mode 0660. The examples expect its path in
*PERFD_SOCKET*.

The interface is *io.perfd*. Its definition documents every method, parameter and error.
To get it from the daemon, run:

```
echo '{"method":"org.varlink.service.GetInterfaceDescription",
       "parameters":{"interface":"io.perfd"}}' |
    socat -t 5 - UNIX:$PERFD_SOCKET | jq -r .parameters.description
```

*org.varlink.service.GetInfo* gives the daemon's version. In all messages, points in
time are
microseconds since the epoch, and durations are nanoseconds.

# MESSAGES

A message is one JSON object in UTF-8, on any number of lines. It ends at a NUL
byte, at a newline after its closing brace, or when the client closes its sending
side.

Replies end in a newline until the client has sent a NUL, and in a NUL from then on. If
the previous reply has already been sent with a newline at that point, a NUL is sent
after it.

A call has these members:

*method*
	The method's name, such as *io.perfd.List*. A name without a dot belongs to
	*io.perfd*.

*parameters*
	An object with the method's parameters. It may be absent or null, and so may any
	optional parameter. An enum's value may be in any letter case, and an integer may be
	written as 5e9.

*more*
	If true, the final reply may be preceded by replies marked *"continues":true*. Each
	holds either *progress* or the next part of an export, which is in *data* for text
	and in *data_base64* for binary formats. Without *more*, an export comes in one
	reply.

*oneway*
	If true, no reply is sent.

A member whose name contains a dot and whose value is an object is a vendor's extension,
and is ignored.

Calls on one connection are answered one at a time and in order. A client may send
several without waiting, and still gets its replies after closing its sending side.
Closing the whole connection cancels its queries, except oneway ones. Administrators'
calls go first, and ordinary users take turns.

# EMPTY ANSWERS

A query that finds no sample still succeeds. Unless the session's tasks were simply
idle, *quality.unmatched* gives the reason. Its member *what* is *filter*, *target* or
*window*. For a filter, *parameter* names the filter, and *candidates* lists values that
would match.

# WATCHING

The method *Watch* needs *more* and never sends a final reply, so give it its own
connection. Each reply is one event, with a *kind* and a *time_usec*. The first has the
kind *watching*. Every later event is either sent, or counted in a *missed* event that
takes its place in the stream.

A slow watcher does not delay the daemon, and is never disconnected. The last quarter of
its queue is reserved for session changes, firings and snapshots.

# ERRORS

A failed call gets a reply with an *error* member, and with a human-readable *message*
among its *parameters*. The connection stays usable, even after malformed JSON.

*org.varlink.service.InterfaceNotFound*, *org.varlink.service.MethodNotFound*
	The message lists the interfaces or methods that exist.

*org.varlink.service.InvalidParameter*
	The parameter named in *parameter* is unknown, missing, of the wrong type or out of
	range.

*io.perfd.InvalidRequest*
	The message is not JSON, is not a call, or has parameters that contradict each
	other.

*io.perfd.NoSuchSession*, *io.perfd.SessionExists*, *io.perfd.NoSuchProcess*
	The session does not exist, the session's name is taken, or the process does not
	exist.

*io.perfd.NotFound*
	There is no such trigger or kept snapshot.

*io.perfd.NoData*
	Nothing was recorded in the window. The message gives the span that was recorded.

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

*perfd.conf*(5) lists each user's limits on connections, queries and watchers. A
connection over the limit gets *io.perfd.LimitExceeded*, followed by a newline and a
NUL, and is closed. The same happens to a connection whose pending calls exceed the
user's memory limit.

An export is produced only as fast as the client reads it, and a query counts as running
until its reply has been read. If the client reads nothing for a second, the query stops
counting as running; this applies to at most 4 queries of each user. After another
minute, the connection is closed. A connection with no pending reply may stay idle
indefinitely.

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
