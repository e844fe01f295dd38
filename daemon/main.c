#include <fcntl.h>
#include <getopt.h>
#include <signal.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <systemd/sd-daemon.h>

#include "base/log.h"
#include "base/text.h"
#include "images/inspector.h"
#include "protocol/address.h"
#include "rpc/methods.h"
#include "session/compactor.h"
#include "session/config_events.h"

#define EXIT_USAGE 2
#define KEEP_GOING (-1)

/* After this long, work that never waits for the disk counts as stuck. */
#define STUCK_NS (10 * NS_PER_SEC)

/* How long the calls in progress have to end, after a signal to stop. */
#define DRAIN_MS 5000

#define DEFAULT_STATE_DIR "/var/lib/perfd"
#define DEFAULT_CONFIG "/etc/perfd/perfd.conf"

static const char usage[] =
    "Usage: perfd [--socket PATH] [--state-dir DIR] [--config FILE]\n"
    "\n"
    "Records what processes do with the CPU, for perfctl to ask about.\n"
    "It stays in the foreground, reloads on SIGHUP and stops on SIGTERM.\n"
    "\n"
    "  --socket PATH     where to listen (" DEFAULT_SOCKET_PATH ")\n"
    "  --state-dir DIR   where to keep recordings (" DEFAULT_STATE_DIR ")\n"
    "  --config FILE     limits, standing sessions and triggers (" DEFAULT_CONFIG ")\n"
    "  --check-config    only say whether that file is right\n"
    "  --version         print the version\n"
    "  --help            print this\n";

struct daemon {
    const char *socket_path;
    struct manager_options options;
    struct methods methods;
    const char *config_path; /* NULL for the usual one, which may be missing */
    bool only_checks, has_stuck_calls;
    uv_signal_t signals[3];
    uv_check_t busy;
    uv_timer_t watchdog, drain;
    struct timer_job reload;
};

static int read_config(const struct daemon *daemon, struct config *config, struct error *err) {
    config_init(config);
    if (!daemon->config_path && access(DEFAULT_CONFIG, F_OK) < 0 && errno == ENOENT)
        return 0;
    const char *path = daemon->config_path ?: DEFAULT_CONFIG;
    int r = config_read(config, path, err);
    return r >= 0 && daemon->only_checks ? config_check_events(config, path, err) : r;
}

static int read_arguments(int argc, char **argv, struct daemon *daemon) {
    static const struct option options[] = {
        {"socket", required_argument, NULL, 's'},
        {"state-dir", required_argument, NULL, 'd'},
        {"config", required_argument, NULL, 'c'},
        {"check-config", no_argument, NULL, 'C'},
        {"version", no_argument, NULL, 'V'},
        {"help", no_argument, NULL, 'h'},
        {},
    };
    for (int option; (option = getopt_long(argc, argv, "h", options, NULL)) != -1;) {
        if (option == 's') {
            daemon->socket_path = optarg;
        } else if (option == 'c') {
            daemon->config_path = optarg;
        } else if (option == 'C') {
            daemon->only_checks = true;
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
    /* Otherwise one of our files would take the log's place, and libuv aborts on closing one. */
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
        if (fcntl(fd, F_GETFD) < 0)
            open("/dev/null", O_RDWR);

    /* Our memory holds copies of other processes' stacks, which must never reach the disk. */
    setrlimit(RLIMIT_CORE, &(struct rlimit){});
    /* Where huge pages are always on, each thread's stack and heap would grow by 2 MiB at a time.
     */
    prctl(PR_SET_THP_DISABLE, 1, 0, 0, 0);
    struct rlimit files;
    if (getrlimit(RLIMIT_NOFILE, &files) == 0) {
        files.rlim_cur = files.rlim_max; /* each event takes one for every CPU */
        setrlimit(RLIMIT_NOFILE, &files);
    }
    signal(SIGPIPE, SIG_IGN);
    signal(SIGXFSZ, SIG_IGN);
    signal(SIGCHLD, SIG_DFL); /* if it came ignored, no inspector could be waited for */
}

static int64_t reload(struct timer_job *job) {
    struct daemon *daemon = container_of(job, struct daemon, reload);
    AUTO(config_free) struct config config;
    struct error err;
    if (read_config(daemon, &config, &err) < 0) {
        log_error("%s; the settings stay as they were", err.message);
    } else {
        manager_configure(daemon->methods.manager, &config);
        triggers_configure(daemon->methods.triggers, &config);
        log_info("reloaded the configuration");
    }
    return TIMER_JOB_NEVER;
}

static void set_budgets(struct timer_job *job) {
    struct methods *methods = &container_of(job, struct daemon, reload)->methods;
    server_limits(methods->server)->budgets = manager_limits(methods->manager);
}

/* A disk that hangs is no reason to keep silent: a restart would not cure it, and would lose what
 * waits in memory. */
static void on_watchdog(uv_timer_t *timer) {
    struct methods *methods = &container_of(timer, struct daemon, watchdog)->methods;
    struct manager *manager = methods->manager;
    const struct {
        const char *name;
        int64_t since_ns;
    } parts[] = {
        {"unwinding", manager->processed_ns},
        {"a call", methods->serial.running_ns},
        {"the upkeep of sessions", manager->maintenance.queued_ns},
        {"the evaluation of triggers", triggers_job(methods->triggers)->queued_ns},
    };
    const char *stuck = capture_is_alive(manager->capture) ? NULL : "the reading of records";
    for (size_t i = 0; !stuck && i < ARRAY_LEN(parts); i++) {
        if (parts[i].since_ns && monotonic_ns() - parts[i].since_ns >= STUCK_NS)
            stuck = parts[i].name;
    }
    if (stuck)
        log_error("%s is stuck, so the watchdog is not notified", stuck);
    else
        sd_notify(false, "WATCHDOG=1");
}

static void on_drain_timeout(uv_timer_t *timer) {
    uv_stop(timer->loop);
}

/* Calls use CPU time at the raised priority too, also while nothing records. */
static void on_busy(uv_check_t *check) {
    struct daemon *daemon = container_of(check, struct daemon, busy);
    priority_review(capture_priority(daemon->methods.manager->capture));
}

/* After a signal to stop, the loop ends once the calls in progress have, or their time is up. */
static void on_signal(uv_signal_t *handle, int number) {
    struct daemon *daemon = handle->data;
    if (number == SIGHUP) {
        timer_job_wake(&daemon->reload);
        return;
    }
    uv_close((uv_handle_t *)&daemon->watchdog, NULL);
    uv_close((uv_handle_t *)&daemon->busy, NULL);
    timer_job_close(&daemon->reload);
    timer_job_close(&daemon->methods.manager->maintenance);
    timer_job_close(triggers_job(daemon->methods.triggers));
    uv_timer_init(handle->loop, &daemon->drain);
    uv_timer_start(&daemon->drain, on_drain_timeout, DRAIN_MS, 0);
    uv_unref((uv_handle_t *)&daemon->drain);
    sd_notify(false, "STOPPING=1");
    server_close(daemon->methods.server);
    for (size_t i = 0; i < ARRAY_LEN(daemon->signals); i++)
        uv_close((uv_handle_t *)&daemon->signals[i], NULL);
    signal(SIGHUP, SIG_IGN); /* libuv has made it fatal again, and the sessions are yet to end */
}

static int serve(struct daemon *daemon, const struct config *config, struct error *err) {
    struct methods *methods = &daemon->methods;
    static const int numbers[] = {SIGTERM, SIGINT, SIGHUP};
    for (size_t i = 0; i < ARRAY_LEN(numbers); i++) {
        uv_signal_init(methods->loop, &daemon->signals[i]);
        daemon->signals[i].data = daemon;
        uv_signal_start(&daemon->signals[i], on_signal, numbers[i]);
    }
    int r = server_new(methods->loop, daemon->socket_path, methods_dispatch, methods,
                       &methods->server, err);
    if (r < 0)
        return r;
    manager_configure(methods->manager, config); /* before the loop takes the first call */
    triggers_configure(methods->triggers, config);
    set_budgets(&daemon->reload);
    timer_job_open(&daemon->reload, methods->loop);
    timer_job_open(&methods->manager->maintenance, methods->loop);
    timer_job_open(triggers_job(methods->triggers), methods->loop);
    timer_job_wake(&methods->manager->maintenance);
    timer_job_wake(triggers_job(methods->triggers));

    uint64_t watchdog_usec;
    uv_timer_init(methods->loop, &daemon->watchdog);
    if (sd_watchdog_enabled(false, &watchdog_usec) > 0)
        uv_timer_start(&daemon->watchdog, on_watchdog, 0, MAX(watchdog_usec / 3000, 1));
    uv_check_init(methods->loop, &daemon->busy);
    uv_check_start(&daemon->busy, on_busy);
    sd_notify(false, "READY=1");
    daemon->has_stuck_calls = uv_run(methods->loop, UV_RUN_DEFAULT) != 0;
    uv_close((uv_handle_t *)&daemon->drain, NULL);
    uv_run(methods->loop, UV_RUN_NOWAIT);
    return 0;
}

/* A thread that is stuck cannot be joined, and what it uses cannot be freed. */
static void shut_down(struct daemon *daemon) {
    struct methods *methods = &daemon->methods;
    bool is_idle =
        (!methods->triggers || triggers_close(methods->triggers)) && !daemon->has_stuck_calls;
    bool is_flushed = manager_close(methods->manager);
    struct error err;
    if (manager_check_disk(methods->manager, &err) < 0)
        log_error("%s; what it has not taken is lost, and will read as a gap", err.message);
    if (!is_idle || !is_flushed)
        _exit(is_flushed ? EXIT_SUCCESS : EXIT_FAILURE);
    manager_free(methods->manager);
    if (methods->triggers)
        triggers_free(methods->triggers);
    vec_free(&methods->watchers);
    /* Last, as ThreadSanitizer does not see libuv close, and takes a reuse for a race. */
    uv_loop_close(methods->loop);
}

int main(int argc, char **argv) {
    if (argc > 1 && streq(argv[1], INSPECTOR_FLAG))
        return inspector_main(argc, argv);
    if (argc == 2 && streq(argv[1], RUNTIME_READER_FLAG))
        return runtime_reader_main();
    if (argc == 2 && streq(argv[1], QUERY_PROCESS_FLAG))
        return query_process_main();
    if (argc == 3 && streq(argv[1], COMPACTOR_FLAG))
        return compactor_main(argv[2]);
    struct daemon daemon = {
        DEFAULT_SOCKET_PATH, {.state_dir = DEFAULT_STATE_DIR}, .reload = {reload, set_budgets}};
    int status = read_arguments(argc, argv, &daemon);
    if (status != KEEP_GOING)
        return status;
    set_up_process();
    AUTO_FREE char *cache = xasprintf("%s/debuginfod", daemon.options.state_dir);
    setenv("DEBUGINFOD_CACHE_PATH", cache, false); /* the service has no home */

    struct error err;
    methods_init(&daemon.methods);
    AUTO(config_free) struct config config;
    int r = read_config(&daemon, &config, &err);
    daemon.options.bpf = config.limits.bpf;
    daemon.options.without_runtimes = !config.limits.runtimes;
    if (r >= 0 && daemon.only_checks)
        printf("the configuration is valid, and declares %zu sessions and %zu triggers\n",
               config.standing.len, config.triggers.len);
    else if (r >= 0)
        r = manager_new(&daemon.options, &daemon.methods.manager, &err);
    if (daemon.methods.manager) {
        r = triggers_new(daemon.methods.manager, &daemon.methods.queries, &daemon.methods.triggers,
                         &err);
        if (r >= 0)
            r = serve(&daemon, &config, &err);
        shut_down(&daemon);
    }
    if (r < 0)
        log_error("%s", err.message);
    return r < 0 ? EXIT_FAILURE : EXIT_SUCCESS;
}
