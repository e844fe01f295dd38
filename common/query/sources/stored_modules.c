#include "query/sources/stored_modules.h"

#include <xxhash.h>

/* Once it is known to be shown, the runtime's own code is the same as any other in its file. */
static void put_identity(struct buffer *out, const struct module *module) {
    struct module plain = *module;
    plain.is_own &= module->kind == MODULE_LANGUAGE;
    out->len = 0;
    module_put_identity(out, &plain);
}

uint32_t stored_modules_add(struct stored_modules *modules, const struct module *module) {
    if (!module->path)
        return UNWIND_NO_MODULE;
    AUTO(buffer_free) struct buffer identity = {};
    put_identity(&identity, module);
    uint32_t id = strings_intern_bytes(&modules->identities, identity.data, identity.len);
    if (id == modules->all.len) {
        struct module *copy = &vec_push(&modules->all, {.code.module = *module})->code.module;
        copy->path = strings_keep(&modules->text, module->path);
        copy->key = strings_keep(&modules->text, module->key);
        copy->failure = strings_keep(&modules->text, module->failure);
    }
    return id;
}

static struct module_use choose_use(const struct module *module, enum frames_mode mode) {
    struct module_use use = {UNWIND_NO_MODULE};
    if (!module->path || module->kind != MODULE_LANGUAGE) {
        use.is_shown = mode != FRAMES_MIXED || !module->is_own;
    } else if (mode != FRAMES_NATIVE) {
        use.is_shown = !module->is_own;
        use.is_noted = module->is_own || !module->key[0];
    }
    return use;
}

void module_uses_find(struct module_uses *uses, const struct stored_modules *modules,
                      const struct catalog *catalog, enum frames_mode mode) {
    AUTO(buffer_free) struct buffer identity = {};
    vec_foreach(module, &catalog->modules) {
        struct module_use use = choose_use(module, mode);
        if (module->path && (use.is_shown || use.is_noted)) {
            put_identity(&identity, module);
            uint32_t id = strings_find_bytes(&modules->identities, identity.data, identity.len);
            use.id = id == UINT32_MAX ? UNWIND_NO_MODULE : id;
            use.digest = XXH3_64bits_withSeed(identity.data, identity.len, modules->seed);
        }
        uses->languages |= module->kind == MODULE_LANGUAGE ? 1U << module->language : 0;
        vec_push(&uses->of_module, use);
    }
}

void module_uses_finish(struct module_uses *uses, struct stored_modules *modules,
                        const struct catalog *catalog) {
    for (size_t i = 0; i < uses->of_module.len; i++) {
        struct module_use *use = &uses->of_module.items[i];
        if (use->id == UNWIND_NO_MODULE && (use->is_shown || use->is_noted))
            use->id = stored_modules_add(modules, &catalog->modules.items[i]);
    }
}

void stored_modules_free(struct stored_modules *modules) {
    vec_foreach(module, &modules->all) {
        image_unrefp(&module->code.image);
        tree_file_release(&module->table);
        free(module->failure);
    }
    vec_free(&modules->all);
    strings_free(&modules->identities);
    strings_free(&modules->text);
}
