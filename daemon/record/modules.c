#include "record/modules.h"

#include "runtime/jit_log.h"

#define SWEEP_AFTER 1024

static void release(struct live_module *module) {
    if (module->ticket)
        ticket_unref(module->ticket);
    followed_unref(module->map);
    load_check_unref(module->check);
    free(module->text);
    free(module->unopened);
    *module = (struct live_module){};
}

void modules_free(struct modules *modules) {
    vec_foreach(module, &modules->all)
        release(module);
    vec_free(&modules->all);
    vec_free(&modules->unused);
}

static uint32_t add(struct modules *modules, enum module_kind kind, const char *text,
                    struct ticket *ticket) {
    if (modules->unused.len == 0) {
        vec_push(&modules->unused, (uint32_t)modules->all.len);
        vec_push(&modules->all, {});
    }
    uint32_t id = modules->unused.items[--modules->unused.len];
    modules->all.items[id] =
        (struct live_module){++modules->last_serial, kind, xstrdup(text), ticket};
    modules->added++;
    return id;
}

uint32_t modules_add_mapping(struct modules *modules, const struct change *change, bool from_proc,
                             bool lazy) {
    enum module_kind kind = module_kind_of_path(change->text);
    struct mapped_file file = {
        .pid = change->pid,
        .tid = change->tid,
        .start = change->map.start,
        .end = change->map.start + change->map.length,
        .major = change->map.major,
        .minor = change->map.minor,
        .inode = change->map.inode,
        .mapped_ns = change->time_ns,
        .from_proc = from_proc,
        .path = change->text,
    };
    uint32_t id =
        add(modules, kind, change->text,
            kind == MODULE_FILE && !lazy ? library_request(modules->library, &file) : NULL);
    modules->all.items[id].bias = change->map.start - change->map.offset;
    modules->all.items[id].inode = change->map.inode;
    if (kind == MODULE_FILE && lazy) {
        file.path = modules->all.items[id].text;
        modules->all.items[id].unopened = xmemdup(&file, sizeof(file));
    }
    return id;
}

uint32_t modules_add_copy(struct modules *modules, struct follower *follower, uint32_t id,
                          int32_t pid, uint64_t address) {
    struct live_module original = modules->all.items[id];
    uint32_t copy_id = add(modules, MODULE_FILE, original.text,
                           original.ticket ? ticket_ref(original.ticket) : NULL);
    struct live_module *copy = &modules->all.items[copy_id];
    copy->bias = original.bias;
    copy->inode = original.inode;
    copy->check =
        load_check_start(follower, (struct library_place){pid, address, copy->inode, copy->bias});
    if (original.unopened) {
        copy->unopened = xmemdup(original.unopened, sizeof(*original.unopened));
        copy->unopened->path = copy->text;
    }
    return copy_id;
}

static enum load_state load_state_of(const struct live_module *module) {
    return unlikely(module->check) ? load_check_state(module->check) : LOAD_PRESENT;
}

uint32_t modules_add_kernel(struct modules *modules) {
    return add(modules, MODULE_KERNEL, KERNEL_PATH, library_request_kernel(modules->library));
}

uint32_t modules_add_named(struct modules *modules, const char *name) {
    return add(modules, MODULE_NAMED, name, NULL);
}

uint32_t modules_add_nameless(struct modules *modules, const char *why) {
    uint32_t id = add(modules, MODULE_KERNEL, KERNEL_PATH, NULL);
    modules->all.items[id].failure = why;
    return id;
}

uint32_t modules_add_generated(struct modules *modules, int32_t pid, struct followed *map,
                               int64_t epoch_ns, const char *failure) {
    AUTO_FREE char *path = xasprintf(JIT_PATH_FORMAT, pid);
    uint32_t id = add(modules, MODULE_ANONYMOUS, path, NULL);
    struct live_module *module = &modules->all.items[id];
    module->map = followed_ref(map);
    module->epoch_ns = epoch_ns;
    module->failure = failure;
    return id;
}

bool modules_is_generated(const struct modules *modules, uint32_t id) {
    const struct live_module *module = &modules->all.items[id];
    if (load_state_of(module) != LOAD_PRESENT)
        return true;
    if (module->kind != MODULE_FILE || !module->ticket ||
        ticket_state(module->ticket) != TICKET_FAILED)
        return module->kind == MODULE_ANONYMOUS;
    /* Memory that is written to while it is mapped is turned down before its contents are seen. */
    const char *failure = ticket_failure(module->ticket);
    return strstr(failure, "not an ELF file") ||
           ((after_prefix(module->text, "/memfd:") || after_prefix(module->text, "/dev/shm/")) &&
            strstr(failure, "changed"));
}

bool modules_pending(struct modules *modules, uint32_t id) {
    struct live_module *module = &modules->all.items[id];
    enum load_state state = load_state_of(module);
    if (state != LOAD_PRESENT)
        return state == LOAD_PENDING;
    if (unlikely(module->unopened)) {
        module->ticket = library_request(modules->library, module->unopened);
        free(TAKE_PTR(module->unopened));
    }
    if (!module->ticket || ticket_state(module->ticket) != TICKET_PENDING)
        return false;
    if (!TAKE(module->urged, true))
        library_urge(modules->library, module->ticket);
    return true;
}

struct image *modules_image(const struct modules *modules, uint32_t id) {
    const struct live_module *module = &modules->all.items[id];
    const struct ticket *ticket = load_state_of(module) == LOAD_PRESENT ? module->ticket : NULL;
    return ticket && ticket_state(ticket) == TICKET_READY ? ticket_image(ticket) : NULL;
}

struct module modules_describe(const struct modules *modules, uint32_t id) {
    const struct live_module *live = &modules->all.items[id];
    struct module module = {live->kind, live->text, live->map ? followed_key(live->map) : "",
                            live->failure ?: "", live->epoch_ns};
    if (live->kind == MODULE_NAMED)
        return (struct module){MODULE_NAMED, KERNEL_PATH, live->text, ""};
    if (!live->ticket)
        return module;
    enum ticket_state state = ticket_state(live->ticket);
    if (state == TICKET_READY)
        module.key = ticket_key(live->ticket);
    else
        module.failure =
            state == TICKET_FAILED ? ticket_failure(live->ticket) : "the file was still being read";
    return module;
}

bool modules_want_sweep(const struct modules *modules) {
    return modules->added > SWEEP_AFTER + modules->visited / 8;
}

static void mark(void *context, const struct mapping *mapping) {
    struct modules *modules = context;
    modules->all.items[mapping->module].marked = true;
    modules->visited++;
}

void modules_mark(struct modules *modules, const struct space *space) {
    if (TAKE(modules->added, 0))
        modules->visited = 0;
    space_visit(space, mark, modules);
}

void modules_mark_frames(struct modules *modules, const struct unwind_frame *frames, size_t count) {
    for (size_t i = 0; i < count; i++)
        if (frames[i].module != UNWIND_NO_MODULE)
            modules->all.items[frames[i].module].marked = true;
    modules->visited += count;
}

void modules_sweep(struct modules *modules) {
    vec_foreach(module, &modules->all) {
        if (!TAKE(module->marked, false) && module->serial) {
            release(module);
            vec_push(&modules->unused, (uint32_t)(module - modules->all.items));
        }
    }
}
