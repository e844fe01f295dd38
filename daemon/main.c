#include <getopt.h>
#include <signal.h>
#include <stdio.h>
#include <sys/resource.h>
#include <systemd/sd-daemon.h>

#include "base/log.h"
#include "base/text.h"
#include "control/methods.h"
#include "inspect/inspector.h"

#define EXIT_USAGE 2
#define KEEP_GOING (-1)

#define DEFAULT_SOCKET "/run/perfd/perfd.sock"
#define DEFAULT_STATE_DIR "/var/lib/perfd"

static const char usage[] = "Usage: perfd [--socket PATH] [--state-dir DIR]\n"
                            "\n"
                            "Records what processes do with the CPU, for perfctl to ask about.\n"
                            "It stays in the foreground, and stops on SIGTERM.\n"
                            "\n"
                            "  --socket PATH     where to listen (" DEFAULT_SOCKET ")\n"
                            "  --state-dir DIR   where to keep recordings (" DEFAULT_STATE_DIR ")\n"
                            "  --version         print the version\n"
                            "  --help            print this\n";

struct daemon {
    const char *socket_path;
    struct manager_options options;
    struct methods methods;
    uv_signal_t signals[2];
};

static int read_arguments(int argc, char **argv, struct daemon *daemon) {
    static const struct option options[] = {
        {"socket", required_argument, NULL, 's'},
        {"state-dir", required_argument, NULL, 'd'},
        {"version", no_argument, NULL, 'V'},
        {"help", no_argument, NULL, 'h'},
        {},
    };
    for (int option; (option = getopt_long(argc, argv, "h", options, NULL)) != -1;) {
        if (option == 's') {
            daemon->socket_path = optarg;
        } else if (option == 'd') {
            daemon->options.state_dir = optarg;
        } else {
            fputs(option == 'V' ? "perfd " PERFD_VERSION "\n" : usage,
                  option == '?' ? stderr : stdout);
            return option == '?' ? EXIT_USAGE : EXIT_SUCCESS;
        }
    }
    if (optind < argc) {
        log_error("perfd takes no operand such as \"%s\"; perfctl gives it its work", argv[optind]);
        return EXIT_USAGE;
    }
    uint64_t bytes = 0;
    const char *text = getenv("PERFD_CONNECTOR_BUFFER_BYTES");
    if (text && text_to_u64(text, 10, GIB, &bytes) < 0) {
        log_error("PERFD_CONNECTOR_BUFFER_BYTES must be a number of bytes, up to 1 GiB");
        return EXIT_USAGE;
    }
    daemon->options.connector_bytes = bytes;
    return KEEP_GOING;
}

static void set_up_process(void) {
    /* Our memory holds copies of other processes' stacks, which must never reach the disk. */
    setrlimit(RLIMIT_CORE, &(struct rlimit){});
    struct rlimit files;
    if (getrlimit(RLIMIT_NOFILE, &files) == 0) {
        files.rlim_cur = files.rlim_max; /* each event takes one for every CPU */
        setrlimit(RLIMIT_NOFILE, &files);
    }
    signal(SIGPIPE, SIG_IGN);
    signal(SIGXFSZ, SIG_IGN);
}

/* The loop ends once the calls in progress have. */
static void on_signal(uv_signal_t *handle, int number) {
    struct daemon *daemon = handle->data;
    sd_notify(false, "STOPPING=1");
    server_close(daemon->methods.server);
    for (size_t i = 0; i < ARRAY_LEN(daemon->signals); i++)
        uv_close((uv_handle_t *)&daemon->signals[i], NULL);
}

static int serve(struct daemon *daemon, struct error *err) {
    struct methods *methods = &daemon->methods;
    static const int numbers[] = {SIGTERM, SIGINT};
    for (size_t i = 0; i < ARRAY_LEN(numbers); i++) {
        uv_signal_init(methods->loop, &daemon->signals[i]);
        daemon->signals[i].data = daemon;
        uv_signal_start(&daemon->signals[i], on_signal, numbers[i]);
    }
    int r = server_new(methods->loop, daemon->socket_path, methods_dispatch, methods,
                       &methods->server, err);
    if (r < 0)
        return r;
    sd_notify(false, "READY=1");
    uv_run(methods->loop, UV_RUN_DEFAULT);
    uv_loop_close(methods->loop);
    return 0;
}

int main(int argc, char **argv) {
    if (argc > 1 && streq(argv[1], INSPECTOR_FLAG))
        return inspector_main(argc, argv);
    struct daemon daemon = {DEFAULT_SOCKET, {.state_dir = DEFAULT_STATE_DIR}};
    int status = read_arguments(argc, argv, &daemon);
    if (status != KEEP_GOING)
        return status;
    set_up_process();

    struct error err;
    daemon.methods.loop = uv_default_loop();
    int r = manager_new(&daemon.options, &daemon.methods.manager, &err);
    if (r >= 0) {
        r = serve(&daemon, &err);
        manager_free(daemon.methods.manager);
    }
    if (r < 0)
        log_error("%s", err.message);
    return r < 0 ? EXIT_FAILURE : EXIT_SUCCESS;
}
