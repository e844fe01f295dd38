#include "record/modules.h"

#include "runtime/jit_log.h"

#define SWEEP_AFTER 1024

static void release(struct live_module *module) {
    image_request_unref(module->image_request);
    image_request_unref(module->retry);
    perf_map_unref(module->map);
    load_check_unref(module->check);
    free(module->text);
    free(module->name);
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
                    struct image_request *image_request) {
    if (modules->unused.len == 0) {
        vec_push(&modules->unused, (uint32_t)modules->all.len);
        vec_push(&modules->all, {});
    }
    uint32_t id = modules->unused.items[--modules->unused.len];
    modules->all.items[id] =
        (struct live_module){++modules->last_serial, NULL, kind, xstrdup(text), image_request};
    modules->added++;
    return id;
}

uint32_t modules_add_mapping(struct modules *modules, const struct sideband_record *sideband,
                             bool from_proc, bool lazy) {
    enum module_kind kind = module_kind_of_path(sideband->text);
    struct mapped_file file = {
        .pid = sideband->pid,
        .tid = sideband->tid,
        .start = sideband->map.start,
        .end = sideband->map.start + sideband->map.length,
        .major = sideband->map.major,
        .minor = sideband->map.minor,
        .inode = sideband->map.inode,
        .mapped_ns = sideband->time_ns,
        .from_proc = from_proc,
        .path = sideband->text,
    };
    lazy = lazy || (kind == MODULE_FILE && image_cache_may_postpone(modules->cache, &file));
    uint32_t id = add(modules, kind, sideband->text,
                      kind == MODULE_FILE && !lazy ? image_cache_get(modules->cache, &file) : NULL);
    struct live_module *module = &modules->all.items[id];
    module->bias = sideband->map.start - sideband->map.offset;
    module->inode = file.inode;
    module->major = file.major;
    module->minor = file.minor;
    module->mapped_ns = file.mapped_ns;
    module->from_proc = from_proc;
    if (kind == MODULE_FILE && lazy) {
        file.path = modules->all.items[id].text;
        modules->all.items[id].unopened = xmemdup(&file, sizeof(file));
    }
    return id;
}

uint32_t modules_add_copy(struct modules *modules, struct perf_maps *perf_maps, uint32_t id,
                          int32_t pid, uint64_t address) {
    struct live_module original = modules->all.items[id];
    uint32_t copy_id =
        add(modules, MODULE_FILE, original.text,
            original.image_request ? image_request_ref(original.image_request) : NULL);
    struct live_module *copy = &modules->all.items[copy_id];
    copy->bias = original.bias;
    copy->inode = original.inode;
    copy->major = original.major;
    copy->minor = original.minor;
    copy->mapped_ns = original.mapped_ns;
    copy->from_proc = original.from_proc;
    copy->check =
        load_check_start(perf_maps, (struct library_place){pid, address, copy->inode, copy->bias});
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
    return add(modules, MODULE_KERNEL, KERNEL_PATH, image_cache_get_kernel(modules->cache));
}

uint32_t modules_add_named(struct modules *modules, const char *name) {
    return add(modules, MODULE_NAMED, name, NULL);
}

uint32_t modules_add_function(struct modules *modules, enum language language, const char *name,
                              const char *file, uint32_t first_line) {
    uint32_t id = add(modules, MODULE_LANGUAGE, file, NULL);
    struct live_module *module = &modules->all.items[id];
    module->language = language;
    module->name = xstrdup(name);
    module->first_line = first_line;
    return id;
}

uint32_t modules_add_nameless(struct modules *modules, const char *why) {
    uint32_t id = add(modules, MODULE_KERNEL, KERNEL_PATH, NULL);
    modules->all.items[id].failure = why;
    return id;
}

uint32_t modules_add_generated(struct modules *modules, int32_t pid, struct perf_map *map,
                               int64_t epoch_ns, const char *failure) {
    AUTO_FREE char *path = xasprintf(JIT_PATH_FORMAT, pid);
    uint32_t id = add(modules, MODULE_ANONYMOUS, path, NULL);
    struct live_module *module = &modules->all.items[id];
    module->map = perf_map_ref(map);
    module->epoch_ns = epoch_ns;
    module->failure = failure;
    return id;
}

bool modules_is_generated(const struct modules *modules, uint32_t id) {
    const struct live_module *module = &modules->all.items[id];
    if (likely(module->image))
        return false;
    if (load_state_of(module) != LOAD_PRESENT)
        return true;
    if (module->kind != MODULE_FILE || !module->image_request ||
        image_request_state(module->image_request) != IMAGE_FAILED)
        return module->kind == MODULE_ANONYMOUS;
    /* Memory that is written to while it is mapped is turned down before its contents are seen. */
    int error = image_request_error(module->image_request);
    return error == -ENOEXEC || (error == -ESTALE && (after_prefix(module->text, "/memfd:") ||
                                                      after_prefix(module->text, "/dev/shm/")));
}

/* Samples do not wait for a second try. With a new serial, the module is then described afresh. */
static void retry(struct modules *modules, struct live_module *module) {
    if (!module->retry) {
        module->retry = image_cache_retry(modules->cache, module->image_request);
    } else if (image_request_state(module->retry) != IMAGE_PENDING) {
        image_request_unref(module->image_request);
        module->image_request = TAKE_PTR(module->retry);
        module->serial = ++modules->last_serial;
    }
}

bool modules_pending(struct modules *modules, uint32_t id) {
    struct live_module *module = &modules->all.items[id];
    if (likely(module->image))
        return false;
    enum load_state state = load_state_of(module);
    if (state != LOAD_PRESENT)
        return state == LOAD_PENDING;
    if (unlikely(module->unopened)) {
        module->image_request = image_cache_get(modules->cache, module->unopened);
        free(TAKE_PTR(module->unopened));
    }
    enum image_request_state image_state =
        module->image_request ? image_request_state(module->image_request) : IMAGE_READY;
    if (image_state == IMAGE_READY && module->image_request)
        module->image = image_request_image(module->image_request);
    if (unlikely(image_state == IMAGE_FAILED))
        retry(modules, module);
    if (image_state != IMAGE_PENDING)
        return false;
    if (!TAKE(module->urged, true))
        image_cache_urge(modules->cache, module->image_request);
    return true;
}

struct module modules_describe(const struct modules *modules, uint32_t id) {
    const struct live_module *live = &modules->all.items[id];
    struct module module = {live->kind, live->text, live->map ? perf_map_key(live->map) : "",
                            live->failure ?: "", live->epoch_ns};
    if (live->kind == MODULE_NAMED)
        return (struct module){MODULE_NAMED, KERNEL_PATH, live->text, ""};
    if (live->kind == MODULE_LANGUAGE)
        return (struct module){MODULE_LANGUAGE,
                               live->name[0] ? live->text : "",
                               live->name,
                               live->name[0] ? "" : live->text,
                               .language = live->language,
                               .first_line = live->first_line};
    if (!live->image_request)
        return module;
    enum image_request_state state = image_request_state(live->image_request);
    if (state == IMAGE_READY)
        module.key = image_request_key(live->image_request);
    else
        module.failure = state == IMAGE_FAILED ? image_request_failure(live->image_request)
                                               : "the file was still being read";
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
            modules->all.items[frames[i].module & ~MODULE_ID_IS_OWN].marked = true;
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
