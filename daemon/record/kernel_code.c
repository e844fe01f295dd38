/* The kernel sends no record when a module is loaded, so the list is compared with what it was. The
 * samples between two readings are of a time when either may have held. If modules only came, the
 * new table serves them; if they only went, the old one. If both, one may have taken another's
 * place, so the newcomers' addresses have no names until the second reading. */
#include "record/kernel_code.h"

#include <stdio.h>
#include <xxhash.h>

#include "base/file.h"

/* The upper half of the address space. Frames there are stored by address. */
#define KERNEL_START (UINT64_C(1) << 63)

#define LIST_EVERY_NS (100 * NS_PER_MSEC)
#define LIST_MAX_BYTES (16 * MIB)

/* "NAME SIZE USERS DEPENDENTS STATE ADDRESS". The state counts, as init code is freed. A kernel
 * without modules has no list. */
static void read_list(const char *path, loaded_list *list) {
    AUTO(buffer_free) struct buffer text = {};
    if (file_read(AT_FDCWD, path, LIST_MAX_BYTES, &text) < 0)
        return;
    for (char *rest = buffer_text(&text); rest;) {
        char *line = strsep(&rest, "\n"), *words[6];
        for (size_t i = 0; i < ARRAY_LEN(words); i++)
            words[i] = strsep(&line, " ");
        if (!words[5])
            continue;
        uint64_t start = strtoull(words[5], NULL, 16), size_bytes = strtoull(words[1], NULL, 10);
        AUTO_FREE char *identity = xasprintf("%s %s %s %s", words[0], words[1], words[4], words[5]);
        vec_push(list, {XXH3_64bits(identity, strlen(identity)), start,
                        start + MIN(size_bytes, UINT64_MAX - start)});
    }
}

static bool is_listed(const loaded_list *list, const struct loaded_module *module) {
    vec_foreach(other, list) {
        if (other->key == module->key)
            return true;
    }
    return false;
}

static void lay_over(void *context, const struct mapping *mapping) {
    struct kernel_code *code = context;
    space_unref(TAKE(code->space, space_with(code->space, mapping)));
}

static void map(struct kernel_code *code, uint64_t start, uint64_t end, uint32_t module) {
    if (start >= KERNEL_START && start < end)
        lay_over(code, &(struct mapping){start, end, start, module});
}

static void set_base(struct kernel_code *code, uint32_t module) {
    code->next_base_ns = 0;
    map(code, KERNEL_START, UINT64_MAX, module);
    space_visit(code->announced, lay_over, code);
}

void kernel_code_start(struct kernel_code *code, int64_t time_ns) {
    code->loaded.len = 0;
    code->listed_ns = time_ns;
    read_list(code->list_path, &code->loaded);
    set_base(code, modules_add_kernel(code->modules));
}

void kernel_code_stop(struct kernel_code *code) {
    space_unref(TAKE_PTR(code->space));
    space_unref(TAKE_PTR(code->announced));
    vec_free(&code->loaded);
    code->next_base_ns = 0;
}

void kernel_code_announce(struct kernel_code *code, const struct sideband_record *sideband) {
    struct mapping mapping = {sideband->symbol.start,
                              sideband->symbol.start + sideband->symbol.length};
    if (mapping.start >= mapping.end)
        return;
    struct space *announced;
    if (sideband->symbol.removed) {
        /* The base may still list it. */
        map(code, mapping.start, mapping.end,
            modules_add_nameless(code->modules, "the code that was listed here had been freed"));
        announced = space_without(code->announced, mapping.start, mapping.end);
    } else {
        mapping.module = modules_add_named(code->modules, sideband->text);
        lay_over(code, &mapping);
        announced = space_with(code->announced, &mapping);
    }
    space_unref(TAKE(code->announced, announced));
}

void kernel_code_update(struct kernel_code *code, int64_t time_ns, int64_t now_ns) {
    if (code->next_base_ns && time_ns >= code->next_base_ns)
        set_base(code, code->next_base);
    if (time_ns <= code->listed_ns || now_ns - code->listed_ns < LIST_EVERY_NS)
        return;
    code->listed_ns = now_ns;
    AUTO(vec_free) loaded_list before = TAKE(code->loaded, (loaded_list){});
    read_list(code->list_path, &code->loaded);
    if (before.len == code->loaded.len &&
        (!before.len ||
         !memcmp(before.items, code->loaded.items, before.len * sizeof(*before.items))))
        return;

    bool any_gone = false;
    vec_foreach(module, &before)
        any_gone |= !is_listed(&code->loaded, module);
    uint32_t base = modules_add_kernel(code->modules);
    if (!any_gone) {
        set_base(code, base);
        return;
    }
    code->next_base = base;
    code->next_base_ns = now_ns;
    vec_foreach(module, &code->loaded) {
        if (!is_listed(&before, module))
            map(code, module->start, module->end,
                modules_add_nameless(code->modules, "one module was taking another's place"));
    }
}

void kernel_code_mark(struct kernel_code *code) {
    modules_mark(code->modules, code->space);
    modules_mark(code->modules, code->announced);
    if (code->next_base_ns)
        code->modules->all.items[code->next_base].marked = true;
}
