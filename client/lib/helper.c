#include "lib/helper.h"

#include <libgen.h>

/* It is beside perfctl in a build directory, and else where it was installed, even if moved. */
int helper_exec(const char *name, const struct invocation *invocation, struct error *err) {
    AUTO_FREE char *self = realpath("/proc/self/exe", NULL);
    if (!self)
        return error_errno(err, errno, "cannot find %s", name);
    const char *folder = dirname(self);
    AUTO_FREE char *beside = xasprintf("%s/%s", folder, name);
    AUTO_FREE char *installed = xasprintf("%s/" HELPER_DIR_FROM_BINDIR "/%s", folder, name);
    execv(beside, invocation->argv);
    execv(installed, invocation->argv);
    return error_errno(err, errno, "cannot run %s", installed);
}
