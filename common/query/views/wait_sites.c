/* From its leaf on, a stack has the kernel's frames, then the C library's, then the program's. */
#include "query/views/wait_sites.h"

#include <fnmatch.h>

#include "analysis/wait_words.h"
#include "store/spans.h"

/* Beside those of a name. */
enum {
    FRAME_KERNEL = 1 << 16,
    FRAME_LIBRARY = 1 << 17,
    FRAME_UNNAMED = 1 << 18,
    FRAME_ADDRESS = 1 << 19, /* unnamed, and no generated code: its name says nothing at all */
    FRAME_JUDGED = 1 << 20,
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

static uint32_t judge(const struct profile *profile, const struct code_location *location) {
    const char *sym = profile_text(profile, location->sym);
    uint32_t unnamed = location->flags & LOCATION_UNNAMED ? FRAME_UNNAMED : 0;
    if (unnamed && !(location->flags & LOCATION_JIT))
        unnamed |= FRAME_ADDRESS;
    if (location->flags & LOCATION_KERNEL)
        return FRAME_KERNEL | unnamed | (kernel_name_stalls(sym) ? NAME_STALLS : 0);
    return (is_in_library(profile_text(profile, location->dso), sym) ? FRAME_LIBRARY : 0) |
           (unnamed ?: name_traits(sym));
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
    for (; call.callers + 1 < walk->end && traits_at(walk, call.callers) & NAME_WRAPS;
         call.callers++)
        call.name = name_at(walk, call.callers);
    return call;
}

static void name_callers(const struct walk *walk, size_t first, struct site_name *name) {
    const struct profile *profile = walk->sites->profile;
    struct strings *text = &walk->sites->text;
    /* Only if no better frame is left does a wrapper or an address serve. */
    static const uint32_t passed_over[] = {FRAME_ADDRESS | NAME_WRAPS, FRAME_ADDRESS, 0};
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

static struct wait_site describe(struct wait_sites *sites, uint32_t path) {
    struct walk walk = walk_make(sites, path);
    struct call call = find_call(&walk);
    struct wait_site site = {{strings_intern(&sites->text, call.name ?: "")}};
    name_callers(&walk, call.callers, &site.name);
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
