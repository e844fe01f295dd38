#include "quota/quota.h"

#include "base/human.h"

#define UNLIMITED INT64_MAX

/* perfd.conf(5) has the same table. A limit without a setting is fixed. */
static const struct resource {
    const char *noun; /* follows an amount */
    struct human (*format)(int64_t amount);
    int64_t defaults[QUOTA_SCOPES];
    const char *cure;
    const char *settings[QUOTA_SCOPES];
} resources[QUOTA_RESOURCES] = {
    [QUOTA_SESSIONS] = {"sessions",
                        human_count,
                        {8, 1000, 1000},
                        "delete one with `perfctl remove`",
                        {"user-sessions"}},
    /* Capture has 64 slots, and what ordinary users cannot take of them is the reserve. */
    [QUOTA_RECORDINGS] = {"sessions that record",
                          human_count,
                          {UNLIMITED, 48, UNLIMITED},
                          "stop one",
                          {NULL, "all-users-recording"}},
    [QUOTA_RING_BYTES] = {"of ring buffers on each CPU",
                          human_size,
                          {96 * MIB, 256 * MIB, UNLIMITED},
                          "stop a session, or ask for fewer events, a lower -F or a smaller "
                          "--stack-size",
                          {"user-ring-memory", "all-users-ring-memory"}},
    [QUOTA_SAMPLING_HZ] = {"Hz over all sampled events",
                           human_count,
                           {8000, 16000, UNLIMITED},
                           "stop a session, or ask for fewer events or a lower -F",
                           {"user-total-frequency", "all-users-total-frequency"}},
    [QUOTA_TRIGGERS] = {"triggers",
                        human_count,
                        {8, 1024, 256},
                        "delete one with `perfctl trigger remove`",
                        {"user-triggers"}},
    [QUOTA_WATCHERS] = {"watchers", human_count, {16, 64, 64}, "end one"},
    [QUOTA_CONNECTIONS] = {"connections to the daemon",
                           human_count,
                           {256, 1024, 1024},
                           "close some"},
    [QUOTA_CALL_BYTES] = {"of memory for unanswered calls",
                          human_size,
                          {64 * MIB, 128 * MIB, UNLIMITED},
                          "send large calls one at a time"},
    [QUOTA_WAITING_QUERIES] = {"queries waiting",
                               human_count,
                               {128, UNLIMITED, 512},
                               "try again when some are answered"},
    [QUOTA_QUERY_BYTES] = {"of memory for queries",
                           human_size,
                           {2 * GIB, 4 * GIB, 2 * GIB},
                           "ask for a shorter window, fewer keys or rows, or fewer --jobs",
                           {"query-memory", "all-users-query-memory", "query-memory"}},
};

struct limits limits_default(void) {
    struct limits limits = {
        .total_bytes = 10 * (int64_t)GIB,
        .user_bytes = GIB,
        .user_frequency_hz = 1000,
        .admin_gid = -1,
        .read_gid = -1,
        .runtimes = true,
        .kept = {100, 2 * (int64_t)GIB},
        .user_kept = {20, 256 * (int64_t)MIB},
    };
    for (size_t i = 0; i < QUOTA_RESOURCES; i++)
        memcpy(limits.quota[i], resources[i].defaults, sizeof(limits.quota[i]));
    return limits;
}

int quota_check(const struct limits *limits, enum quota_resource resource,
                const struct quota_usage *usage, int64_t more, struct error *err) {
    static const char *const holders[] = {"a user", "all ordinary users together",
                                          "the administrators"};
    const int64_t *most = limits->quota[resource];
    enum quota_scope scope = !usage->who.is_ordinary                ? QUOTA_ADMINS
                             : usage->own + more > most[QUOTA_USER] ? QUOTA_USER
                                                                    : QUOTA_ALL_USERS;
    int64_t total = more + (scope == QUOTA_USER ? usage->own : usage->of_class);
    if (total <= most[scope])
        return 0;
    const struct resource *row = &resources[resource];
    const char *setting = row->settings[scope];
    return error_set(err, ERROR_LIMIT, "%s may have %s %s%s%s%s, and this would make it %s; %s",
                     holders[scope], row->format(most[scope]).text, row->noun,
                     setting ? ", by " : "", setting ?: "", setting ? " in perfd.conf" : "",
                     row->format(total).text, row->cure);
}
