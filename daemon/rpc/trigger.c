/* The methods that are about triggers and their snapshots. */
#include "base/file.h"
#include "protocol/request.h"
#include "rpc/methods.h"

#define PART_BYTES (256 * KIB)

int method_trigger(struct request *request, struct error *err) {
    return triggers_add(request->triggers, request->parameters, request->caller, request->reply,
                        err);
}

int method_triggers(struct request *request, struct error *err) {
    triggers_list(request->triggers, request->session, request->caller, request->reply);
    return 0;
}

int method_remove_trigger(struct request *request, struct error *err) {
    return triggers_remove(request->triggers, json_get_text(request->parameters, "name", ""),
                           request->caller, request->reply, err);
}

int method_kept_snapshots(struct request *request, struct error *err) {
    triggers_list_kept(request->triggers, request->session, request->caller, request->reply);
    return 0;
}

int method_delete_snapshot(struct request *request, struct error *err) {
    int64_t id = 0;
    int r = request_int(request->parameters, "id", 1, INT64_MAX, &id, err);
    return r < 0
               ? r
               : triggers_delete_kept(request->triggers, id, request->caller, request->reply, err);
}

static int send_file(int fd, int64_t size_bytes, const struct observer *observer,
                     struct error *err) {
    AUTO_FREE void *part = xmalloc(PART_BYTES);
    for (uint64_t done = 0, total = (uint64_t)size_bytes; done < total; done += PART_BYTES) {
        size_t part_bytes = MIN(total - done, PART_BYTES);
        int r = file_read_at(fd, part, part_bytes, done);
        if (r < 0)
            return error_errno(err, r, "cannot read the snapshot");
        r = observer->write(observer->context, part, part_bytes, false);
        if (r < 0)
            return r;
    }
    return 0;
}

int job_fetch_snapshot(void *context, struct call *call, const struct observer *observer,
                       json_object **ret_reply, struct error *err) {
    struct methods *methods = context;
    struct caller caller = manager_identify(methods->manager, call_peer(call));
    AUTO_JSON json_object *reply = json_object_new_object();
    int64_t id = 0;
    int r = request_int(call_parameters(call), "id", 1, INT64_MAX, &id, err);
    AUTO_CLOSE int fd = r < 0 ? r : triggers_open_kept(methods->triggers, id, &caller, reply, err);
    if (fd < 0)
        return fd;
    r = send_file(fd, json_get_int(json_get(reply, "snapshot"), "size_bytes", 0), observer, err);
    if (r >= 0)
        *ret_reply = TAKE_PTR(reply);
    return r;
}
