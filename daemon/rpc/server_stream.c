/* Calls that are answered without end, by the loop itself. */
#include "rpc/server_internal.h"

/* Keeps one stream from holding the loop. */
#define REPLIES_PER_TURN 128

bool call_wants_more(const struct call *call) {
    return call->more && !call->oneway;
}

void call_wake(struct call *call) {
    connection_wake(call->connection);
}

void call_start_stream(struct call *call, const struct reply_stream *stream) {
    call->stream = *stream;
    if (call->connection->fd < 0)
        reply_stream_end(call);
    else
        call_wake(call);
}

void reply_stream_collect(struct call *call) {
    for (unsigned i = 0; i < REPLIES_PER_TURN; i++) {
        json_object *parameters = call->stream.next(call->stream.context);
        if (!parameters)
            return;
        struct buffer message = message_from_reply(parameters, true);
        connection_send(call->connection, &message);
    }
    call_wake(call);
}

void reply_stream_end(struct call *call) {
    call->stream.release(call->stream.context);
    call_reply(call, NULL);
}
