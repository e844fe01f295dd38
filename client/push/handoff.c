#include <libgen.h>

#include "push/push.h"

#define HELPER "perfctl-push"

/* It is beside perfctl in a build directory, and else where it was installed, even if moved. */
int push_run(struct invocation *invocation, struct error *err) {
    AUTO_FREE char *self = realpath("/proc/self/exe", NULL);
    if (!self)
        return error_errno(err, errno, "cannot find " HELPER);
    const char *folder = dirname(self);
    AUTO_FREE char *beside = xasprintf("%s/" HELPER, folder);
    AUTO_FREE char *installed = xasprintf("%s/" HELPER_DIR_FROM_BINDIR "/" HELPER, folder);
    execv(beside, invocation->argv);
    execv(installed, invocation->argv);
    return error_errno(err, errno, "cannot run %s", installed);
}
