#include <locale.h>
#include <signal.h>

#include "cli/invocation.h"

int main(int argc, char **argv) {
    /* The output is UTF-8 whatever the user's locale, and its width must be measured as such. */
    setlocale(LC_CTYPE, "C.UTF-8");
    /* Both become errors of write(), which leaves time to clean up. */
    signal(SIGPIPE, SIG_IGN);
    signal(SIGXFSZ, SIG_IGN);

    struct invocation invocation = invocation_make();
    enum exit_status status = invocation_run(&invocation, argc, argv);
    /* Freeing a large recording piece by piece only keeps the user waiting. */
#ifdef __SANITIZE_ADDRESS__
    invocation_free(&invocation);
#endif
    exit((int)status);
}
