#include "lib/helper.h"
#include "push/push.h"

int push_run(struct invocation *invocation, struct error *err) {
    return helper_exec("perfctl-push", invocation, err);
}
