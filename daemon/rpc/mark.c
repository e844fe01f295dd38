#include "rpc/methods.h"
#include "store/marks.h"

int method_mark(struct request *request, struct error *err) {
    AUTO_FREE char *name = NULL;
    if (mark_name_parse(json_get_text(request->parameters, "name", ""), &name, err) < 0)
        return error_parameter(err, "name", "%s", err->message);
    int64_t time_usec = json_get_int(request->parameters, "time_usec", 0);
    return manager_mark(request->manager, request->session, request->caller, name,
                        json_get(request->parameters, "time_usec") ? &time_usec : NULL,
                        request->reply, err);
}
