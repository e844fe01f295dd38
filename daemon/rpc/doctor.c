#include "kernel/host_checks.h"
#include "rpc/methods.h"

int method_doctor(struct request *request, struct error *err) {
    AUTO_FREE char *finding =
        xasprintf("perfd %s answers, as process %d of user %u", PERFD_VERSION, getpid(), geteuid());
    json_set_text(request->reply, "subject", "daemon");
    json_object *checks = json_set_array(request->reply, "checks");
    host_checks_add(checks, "daemon", VERDICT_OK, finding, NULL);
    host_checks_run(checks);
    return 0;
}
