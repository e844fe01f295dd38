/* From its leaf on, a stack has the kernel's frames, then the C library's, then the program's. */
#include "query/views/wait_sites.h"

#include <fnmatch.h>

#include "analysis/wait_words.h"
#include "query/views/language_waits.h"
#include "runtime/reader/runtimes.h"
#include "store/spans.h"

/* Beside those of a name. */
enum {
    FRAME_KERNEL = 1 << 16,
    FRAME_LIBRARY = 1 << 17,
    FRAME_UNNAMED = 1 << 18,
    FRAME_ADDRESS = 1 << 19, /* unnamed, and no generated code: its name says nothing at all */
    FRAME_JUDGED = 1 << 20,
    FRAME_RUNTIME = 1 << 21, /* native, in the file of a language's runtime */
    /* Of a language's frames; the last three are its role. */
    FRAME_LANGUAGE = 1 << 22,
    FRAME_STANDARD = 1 << 23,
    FRAME_WAITS = 1 << 24,
    FRAME_IDLES = 1 << 25,
    FRAME_DRIVES = 1 << 26,
};

/* One stack, leaf first. */
struct walk {
    struct wait_sites *sites;
    size_t library, own, end; /* where the frames of each kind start, and where all end */
    bool is_whole;
};

struct wait_sites wait_sites_make(const struct profile *profile) {
    struct wait_sites sites = {profile, .traits = xnew(uint32_t, profile->locations.len)};
    strings_intern(&sites.text, "");
    return sites;
}

void wait_sites_free(struct wait_sites *sites) {
    strings_free(&sites->text);
    free(sites->traits);
    table_free(&sites->of_path);
    vec_free(&sites->frames);
}

static bool matches_any(const char *text, const char *const *patterns) {
    while (*patterns && fnmatch(*patterns, text, 0) != 0)
        patterns++;
    return *patterns;
}

/* In a static program, only its name tells. */
static bool is_in_library(const char *dso, const char *sym) {
    static const char *const files[] = {"libc.*",     "libc-[0-9]*", "libpthread[.-]*",
                                        "librt[.-]*", "ld-musl-*",   "libstdc++.*",
                                        "libc++.*",   "[[]vdso]",    NULL};
    static const char *const names[] = {"pthread_*",      "_*_pthread_*",  "__lll_*",
                                        "__futex_*",      "__libc_*",      "__new_sem_*",
                                        "do_futex_wait*", "__*syscall_c*", NULL};
    return matches_any(basename(dso), files) || matches_any(sym, names);
}

static uint32_t judge_language(const struct profile *profile,
                               const struct code_location *location) {
    static const uint32_t of_role[] = {
        [LANGUAGE_WAITS] = FRAME_WAITS | NAME_WRAPS,
        [LANGUAGE_IDLES] = FRAME_IDLES,
        [LANGUAGE_LOCKS] = NAME_LOCKS | NAME_STALLS,
        [LANGUAGE_DRIVES] = FRAME_DRIVES,
    };
    const char *file = profile_text(profile, location->dso);
    AUTO_FREE char *name = xstrdup(profile_text(profile, location->sym));
    if (name[0] == '[')
        return FRAME_LANGUAGE | FRAME_UNNAMED | FRAME_ADDRESS;
    char *colon = strrchr(name, ':');
    if (colon && location->first_line && strtoul(colon + 1, NULL, 10) == location->first_line)
        *colon = '\0'; /* it has a namesake */
    enum language_role role = language_role_of(location->language, file, name);
    uint32_t traits =
        role ? of_role[role] : name_traits(name) & ~(uint32_t)(NAME_WRAPS | NAME_STARTS);
    return FRAME_LANGUAGE | traits |
           (language_is_standard(location->language, file, name) ? FRAME_STANDARD : 0);
}

static uint32_t judge(const struct profile *profile, const struct code_location *location) {
    if (location->flags & LOCATION_LANGUAGE)
        return judge_language(profile, location);
    const char *sym = profile_text(profile, location->sym);
    uint32_t unnamed = location->flags & LOCATION_UNNAMED ? FRAME_UNNAMED : 0;
    if (unnamed && !(location->flags & LOCATION_JIT))
        unnamed |= FRAME_ADDRESS;
    if (location->flags & LOCATION_KERNEL)
        return FRAME_KERNEL | unnamed | (kernel_name_stalls(sym) ? NAME_STALLS : 0);
    return (is_in_library(profile_text(profile, location->dso), sym) ? FRAME_LIBRARY : 0) |
           (language_of_path(profile_text(profile, location->dso)) ? FRAME_RUNTIME : 0) |
           (unnamed ?: name_traits(sym));
}

bool location_is_own_code(const struct profile *profile, const struct code_location *location,
                          unsigned *ret_traits) {
    *ret_traits = judge(profile, location);
    return !(*ret_traits & (FRAME_KERNEL | FRAME_LIBRARY | FRAME_UNNAMED | FRAME_RUNTIME |
                            FRAME_STANDARD | NAME_STARTS));
}

const char *location_name(const struct profile *profile, const struct code_location *location) {
    const char *dso = profile_text(profile, location->dso);
    return streq(dso, NO_STACK_MODULE.path) ? dso : profile_text(profile, location->sym);
}

static const struct code_location *location_at(const struct walk *walk, size_t at) {
    return profile_location(walk->sites->profile, walk->sites->frames.items[at]);
}

static const char *name_at(const struct walk *walk, size_t at) {
    return location_name(walk->sites->profile, location_at(walk, at));
}

static uint32_t traits_at(const struct walk *walk, size_t at) {
    uint32_t *traits = &walk->sites->traits[walk->sites->frames.items[at]];
    if (!*traits)
        *traits = FRAME_JUDGED | judge(walk->sites->profile, location_at(walk, at));
    return *traits;
}

static struct walk walk_make(struct wait_sites *sites, uint32_t path) {
    const struct profile *profile = sites->profile;
    for (sites->frames.len = 0;
         path != PATH_ROOT && !(profile_path_flags(profile, path) & LOCATION_MARKER);
         path = profile_path(profile, path)->parent)
        vec_push(&sites->frames, profile_path(profile, path)->location);
    struct walk walk = {sites, .end = sites->frames.len, .is_whole = path == PATH_ROOT};
    while (walk.library < walk.end && traits_at(&walk, walk.library) & FRAME_KERNEL)
        walk.library++;
    walk.own = walk.library;
    while (walk.own < walk.end &&
           (traits_at(&walk, walk.own) & (FRAME_LIBRARY | NAME_STARTS)) == FRAME_LIBRARY)
        walk.own++;
    return walk;
}

static const char *find_kernel_call(const struct walk *walk) {
    for (size_t at = walk->library; at-- > 0;) {
        const char *name = name_at(walk, at), *call = kernel_call_name(name);
        if (call || strstr(name, "page_fault") || streq(name, "do_mem_abort"))
            return call ?: "[page fault]";
    }
    return NULL;
}

struct call {
    const char *name;
    uint32_t traits;
    size_t callers; /* the first frame that is not part of it */
};

static struct call find_call(const struct walk *walk) {
    const char *kernel_call = find_kernel_call(walk);
    bool is_fault = kernel_call && kernel_call[0] == '[';
    for (size_t at = walk->own; !is_fault && at-- > walk->library;)
        if (!(traits_at(walk, at) & FRAME_UNNAMED) && !streq(name_at(walk, at), "syscall"))
            return (struct call){library_call_name(name_at(walk, at)), traits_at(walk, at),
                                 walk->own};
    if (is_fault)
        return (struct call){kernel_call, NAME_LOCKS, walk->own};

    /* The program made the system call itself, or the library's function has no name. */
    bool is_hidden = walk->own > walk->library && traits_at(walk, walk->own - 1) & FRAME_UNNAMED;
    struct call call = {kernel_call, kernel_call ? name_traits(kernel_call) : 0, walk->own};
    if (!kernel_call && walk->end) {
        size_t at = walk->own > walk->library ? walk->own - 1
                    : walk->own < walk->end   ? walk->own
                                              : 0;
        bool is_call = at < walk->own || traits_at(walk, at) & NAME_WRAPS;
        call = (struct call){name_at(walk, at), is_call ? traits_at(walk, at) : 0,
                             MAX(walk->own, at + 1)};
    }
    if (kernel_call && !streq(kernel_call, "futex"))
        return call;
    /* A futex can be anything, so what wraps it says more. Unnamed, it may be a semaphore. */
    call.traits = is_hidden ? 0 : call.traits;
    for (; call.callers + 1 < walk->end &&
           (traits_at(walk, call.callers) & (NAME_WRAPS | FRAME_LANGUAGE)) == NAME_WRAPS;
         call.callers++)
        call.name = name_at(walk, call.callers);
    return call;
}

/* Frames with any of `lesser` are passed over before wrappers are. */
static void name_callers(const struct walk *walk, size_t first, uint32_t lesser,
                         struct site_name *name) {
    const struct profile *profile = walk->sites->profile;
    struct strings *text = &walk->sites->text;
    /* Only if no better frame is left does a wrapper or an address serve. */
    const uint32_t passed_over[] = {lesser | FRAME_ADDRESS | NAME_WRAPS,
                                    (lesser & FRAME_RUNTIME) | FRAME_ADDRESS | NAME_WRAPS,
                                    FRAME_ADDRESS, 0};
    size_t count = 0;
    for (size_t i = 0; count == 0 && i < ARRAY_LEN(passed_over); i++)
        for (size_t at = first; at < walk->end && count < SITE_CALLERS; at++) {
            if (traits_at(walk, at) & (passed_over[i] | FRAME_LIBRARY | NAME_STARTS) ||
                streq(name_at(walk, at),
                      strings_text(text, count ? name->callers[count - 1] : name->call)))
                continue;
            if (count == 0)
                name->dso = strings_intern(text, profile_text(profile, location_at(walk, at)->dso));
            name->callers[count++] = strings_intern(text, name_at(walk, at));
        }
}

static bool any_stalls(const struct walk *walk, size_t first, size_t end) {
    for (size_t at = first; at < end; at++)
        if ((traits_at(walk, at) & (NAME_STALLS | FRAME_LIBRARY)) == NAME_STALLS)
            return true;
    return false;
}

/* Whether a frame is the function that its thread was started with. The program's entry point has
 * no name in a stripped file. */
static bool is_outermost(const struct walk *walk, size_t at) {
    while (++at < walk->end)
        if (!(traits_at(walk, at) & (FRAME_LIBRARY | NAME_STARTS)) &&
            !(at == walk->end - 1 && traits_at(walk, at - 1) & FRAME_LIBRARY))
            return false;
    return walk->is_whole;
}

/* The nearest caller that is no wrapper decides. One that has no name is looked past. */
static bool caller_seeks_work(const struct walk *walk) {
    bool passed_unnamed = false;
    for (size_t at = walk->own; at < walk->end; at++) {
        uint32_t traits = traits_at(walk, at);
        if (traits & NAME_SEEKS_WORK || (!passed_unnamed && is_outermost(walk, at)))
            return true;
        if (traits & FRAME_UNNAMED ? TAKE(passed_unnamed, true) : !(traits & NAME_WRAPS))
            return false;
    }
    return false;
}

/* The first of a language's frames from `at` on, or the end. */
static size_t next_language_frame(const struct walk *walk, size_t at) {
    while (at < walk->end && !(traits_at(walk, at) & FRAME_LANGUAGE))
        at++;
    return at;
}

/* A runtime takes its locks, and the one that lets a thread run at all, with these calls, under any
 * function. So only a function that is known to wait makes one of them anything else. */
static bool is_futex_call(const struct walk *walk, const struct call *call) {
    const char *kernel_call = find_kernel_call(walk);
    if (kernel_call)
        return after_prefix(kernel_call, "futex");
    return walk->own == walk->library || traits_at(walk, walk->own - 1) & FRAME_UNNAMED ||
           after_prefix(call->name, "pthread_") || after_prefix(call->name, "sem_") ||
           streq(call->name, "syscall");
}

/* The frame that shows the wait to be for work, or the end if none does. */
static size_t find_idler(const struct walk *walk, size_t first, const struct call *call) {
    bool is_deliberate = !is_futex_call(walk, call), has_waited = false;
    size_t at = first;
    for (; at < walk->end; at = next_language_frame(walk, at + 1)) {
        uint32_t traits = traits_at(walk, at);
        if (!(traits & FRAME_WAITS) && !(traits & FRAME_DRIVES && has_waited))
            break;
        has_waited = true;
    }
    is_deliberate = is_deliberate ? call->traits & (NAME_LISTENS | NAME_MAY_IDLE) : has_waited;
    uint32_t traits = at < walk->end ? traits_at(walk, at) : 0;
    bool seeks = traits & NAME_SEEKS_WORK || (call->name && after_prefix(call->name, "accept"));
    return traits & FRAME_IDLES || (is_deliberate && seeks) ? at : walk->end;
}

/* As with the C library, what was called is the outermost function of the language's library. In a
 * thread that runs nothing else, it is the one that waits. */
static struct call find_language_call(const struct walk *walk, size_t first, size_t idler,
                                      struct call call) {
    size_t own = first;
    while (own < walk->end && traits_at(walk, own) & (FRAME_STANDARD | FRAME_WAITS))
        own = next_language_frame(walk, own + 1);
    bool is_bounded = own < walk->end || idler < walk->end;
    for (size_t at = first, next; at < own && at <= idler; at = next) {
        next = next_language_frame(walk, at + 1);
        if (next == walk->end || !(is_bounded || traits_at(walk, at) & (FRAME_WAITS | NAME_LOCKS)))
            break;
        call = (struct call){name_at(walk, at), .callers = at + 1};
    }
    return call;
}

/* For a stack whose innermost frame of a language is at `first`. */
static struct wait_site describe_language(const struct walk *walk, size_t first, struct call call) {
    bool is_direct = true, stalls = any_stalls(walk, 0, walk->library);
    struct wait_site site = {.is_lock = call.traits & NAME_LOCKS || stalls};
    for (size_t at = walk->own; at < walk->end; at++) {
        uint32_t traits = traits_at(walk, at);
        if (traits & (FRAME_RUNTIME | FRAME_LIBRARY))
            continue;
        is_direct &= at >= first;
        stalls |= traits & NAME_STALLS;
        site.is_lock |= (traits & (NAME_LOCKS | NAME_STALLS)) == (NAME_LOCKS | NAME_STALLS);
    }
    /* CPython's own locks are semaphores, and only its GIL has a condition variable. */
    bool may_be_gil = location_at(walk, first)->language == LANGUAGE_PYTHON && call.name &&
                      after_prefix(call.name, "pthread_cond_");
    site.is_lock |= may_be_gil;
    size_t idler = site.is_lock || stalls ? walk->end : find_idler(walk, first, &call);
    site.is_idle = idler < walk->end;

    if (may_be_gil && is_direct)
        call = (struct call){"[GIL]", .callers = first};
    else if (is_direct && is_futex_call(walk, &call))
        call = find_language_call(walk, first, idler, call);
    /* The native code under a function of the language's library is that library's too. */
    if (traits_at(walk, first) & FRAME_STANDARD)
        call.callers = MAX(call.callers, first);
    site.name.call = strings_intern(&walk->sites->text, call.name ?: "");
    name_callers(walk, call.callers, FRAME_RUNTIME | FRAME_STANDARD, &site.name);
    return site;
}

static struct wait_site describe(struct wait_sites *sites, uint32_t path) {
    struct walk walk = walk_make(sites, path);
    struct call call = find_call(&walk);
    size_t first = next_language_frame(&walk, walk.own);
    if (first < walk.end) {
        call.callers = MIN(call.callers, first);
        return describe_language(&walk, first, call);
    }
    struct wait_site site = {{strings_intern(&sites->text, call.name ?: "")}};
    name_callers(&walk, call.callers, 0, &site.name);
    bool stalls = any_stalls(&walk, 0, walk.end);
    site.is_lock = call.traits & NAME_LOCKS || any_stalls(&walk, 0, walk.library);
    bool sleeps = false;
    for (size_t at = walk.own; at < walk.end; at++)
        sleeps |= traits_at(&walk, at) & NAME_SLEEPS;
    for (size_t at = walk.own; at < walk.end; at++)
        site.is_lock |=
            (traits_at(&walk, at) & (NAME_LOCKS | NAME_STALLS)) == (NAME_LOCKS | NAME_STALLS);
    /* The callers that a truncated stack has lost might have spoken of a lock. */
    if (call.traits & NAME_LISTENS)
        site.is_idle = !stalls && ((walk.is_whole && !sleeps) || caller_seeks_work(&walk));
    else if (call.traits & NAME_MAY_IDLE)
        site.is_idle = !stalls && caller_seeks_work(&walk);
    site.lacks_callers = call.traits & NAME_LISTENS && !walk.is_whole && !stalls && !site.is_idle;
    return site;
}

struct wait_site wait_sites_find(struct wait_sites *sites, uint32_t path) {
    bool added;
    __auto_type known = table_put(&sites->of_path, &path, &added);
    if (added)
        known->site = describe(sites, path);
    return known->site;
}

int site_names_compare(const struct wait_sites *sites, const struct site_name *left,
                       const struct site_name *right) {
    int order = strcmp(wait_sites_text(sites, left->call), wait_sites_text(sites, right->call));
    for (size_t i = 0; order == 0 && i < SITE_CALLERS; i++)
        order = strcmp(wait_sites_text(sites, left->callers[i]),
                       wait_sites_text(sites, right->callers[i]));
    return order ?: strcmp(wait_sites_text(sites, left->dso), wait_sites_text(sites, right->dso));
}

struct wall_times wall_times_of(struct wait_sites *sites, struct stack_state wait,
                                uint64_t time_ns) {
    return (struct wall_times){
        .running = wait.state == WALL_RUNNING ? time_ns : 0,
        .runnable = wait.state == WALL_RUNNABLE ? time_ns : 0,
        .blocked = wait.state == WALL_BLOCKED ? time_ns : 0,
        .throttled = wait.cause == WAIT_THROTTLED ? time_ns : 0,
        .disk = wait.cause == WAIT_DISK ? time_ns : 0,
        .idle = wait_is_idle(sites, wait) ? time_ns : 0,
    };
}

void wall_times_add(struct wall_times *sum, const struct wall_times *part) {
    sum->running += part->running;
    sum->runnable += part->runnable;
    sum->blocked += part->blocked;
    sum->throttled += part->throttled;
    sum->disk += part->disk;
    sum->idle += part->idle;
}
