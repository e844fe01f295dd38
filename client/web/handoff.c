#include "lib/helper.h"
#include "web/web.h"

int web_run(struct invocation *invocation, struct error *err) {
    return helper_exec("perfctl-web", invocation, err);
}
