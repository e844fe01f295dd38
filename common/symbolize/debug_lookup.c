#include "symbolize/debug_lookup.h"

#include <xxhash.h>

#include "base/path.h"
#include "store/layout.h"

#define DAMAGED "the snapshot file is damaged where it held them"

char *debug_lookup_saved_path(const struct debug_lookup_request *request) {
    const struct module *module = request->module;
    return xasprintf(DEBUG_DIR "/%s-%016" PRIx64 ".%s", module->key,
                     (uint64_t)XXH3_64bits(module->path, strlen(module->path)),
                     request->wants_lines ? "lines" : "names");
}

void debug_lookup_save(const struct debug_lookup_request *request,
                       const struct debug_answer *answer, struct buffer *out) {
    AUTO(buffer_free) struct buffer body = {};
    buffer_put_varint(&body, request->count);
    for (size_t i = 0; i < request->count; i++)
        buffer_put_varint(&body, request->addresses[i] - (i ? request->addresses[i - 1] : 0));
    debug_answer_put(answer, &body);
    buffer_put_u32(out, (uint32_t)XXH3_64bits(body.data, body.len));
    buffer_put(out, body.data, body.len);
}

static void refuse(struct debug_answer_source *debug_answer_source, size_t count,
                   const char *obstacle) {
    debug_answer_free(&debug_answer_source->answer);
    debug_answer_source->reply.len = 0;
    buffer_put_string(&debug_answer_source->reply, obstacle);
    debug_answer_source->answer =
        (struct debug_answer){.obstacle = (char *)debug_answer_source->reply.data};
    vec_push(&debug_answer_source->answer.texts, "");
    vec_resize(&debug_answer_source->answer.places, count);
}

/* Keeps the places of the addresses that are asked for. False if any is not among the `saved`. */
static bool narrow(struct debug_answer *answer, struct cursor saved,
                   const struct debug_lookup_request *request) {
    __typeof__(answer->places) all = TAKE(answer->places, (__typeof__(all)){});
    uint64_t address = 0;
    vec_foreach(place, &all) {
        address += cursor_varint(&saved);
        while (request->takes_part && answer->places.len < request->count &&
               request->addresses[answer->places.len] < address)
            vec_push(&answer->places, {});
        while (answer->places.len < request->count &&
               request->addresses[answer->places.len] == address)
            vec_push(&answer->places, *place);
    }
    vec_free(&all);
    if (request->takes_part)
        vec_resize(&answer->places, request->count);
    return answer->places.len == request->count;
}

static void read_saved(struct tree *tree, const struct debug_lookup_request *request,
                       struct debug_answer_source *ret) {
    AUTO_FREE char *path = debug_lookup_saved_path(request);
    if (tree->ops->open(tree, path, &ret->saved) < 0)
        return;
    struct cursor in = ret->saved.bytes;
    uint32_t checksum = cursor_u32(&in);
    if (!in.at || (uint32_t)XXH3_64bits(in.at, in.left) != checksum) {
        refuse(ret, request->count, DAMAGED);
        return;
    }
    uint64_t count = cursor_varint(&in);
    struct cursor addresses = in;
    for (uint64_t i = 0; i < count && !in.failed; i++)
        cursor_varint(&in);
    if (in.failed || debug_answer_parse(&ret->answer, in.at, in.left, count, NULL) < 0 ||
        !narrow(&ret->answer, addresses, request))
        refuse(ret, request->count, DAMAGED);
}

static char *undeleted_path(const struct module *module) {
    return xasprintf("%.*s", (int)path_length_undeleted(module->path), module->path);
}

struct debug_search debug_lookup_search(const struct debug_resolver *resolver,
                                        const struct debug_lookup_request *request,
                                        const char *path) {
    const struct module *module = request->module;
    return (struct debug_search){
        .path = path,
        .build_id = *image_build_id(request->image),
        .link = *image_debug_link(request->image),
        .wants_lines = request->wants_lines,
        .code_fd = -1,
        .table_key = module->key,
        /* Without a table, the image itself came from whatever file of that build was found. */
        .trusts_anyone = !module->key[0],
        .is_restricted = resolver->is_restricted,
        .uid = resolver->uid,
        .root_fd = -1,
        .symfs = resolver->symfs,
        .cache = resolver->cache,
        .debuginfod = resolver->debuginfod,
        .skips_symbols = request->skips_symbols,
    };
}

static void ask_resolver(const struct debug_resolver *resolver,
                         const struct debug_lookup_request *request,
                         struct debug_answer_source *ret) {
    AUTO_FREE char *path = undeleted_path(request->module);
    struct debug_search search = debug_lookup_search(resolver, request, path);
    if (!resolver->resolve || !debug_may_find(&search))
        return;
    struct resolver_batch batch = {search, request->addresses, request->count, request->observer};
    struct error err;
    if (resolver->resolve(resolver->context, &batch, &ret->reply, &err) < 0 ||
        debug_answer_parse(&ret->answer, ret->reply.data, ret->reply.len, batch.count, &err) < 0)
        refuse(ret, batch.count, err.message);
}

enum worth {
    NO_ANSWER,
    NOTHING_FOUND,
    NAMES,
    LINES
};

static enum worth worth_of(const struct debug_answer *answer) {
    if (answer->places.len == 0)
        return NO_ANSWER;
    return answer->has_lines ? LINES : answer->texts.len > 1 ? NAMES : NOTHING_FOUND;
}

static bool image_says_all(const struct debug_lookup_request *request) {
    return !request->wants_lines && image_has_debug_symbols(request->image);
}

bool debug_lookup_may_help(const struct source *source,
                           const struct debug_lookup_request *request) {
    if (image_says_all(request))
        return false;
    AUTO_FREE char *path = undeleted_path(request->module);
    struct debug_search search = debug_lookup_search(&source->resolver, request, path);
    return source->origin || (source->resolver.resolve && debug_may_find(&search));
}

void debug_lookup(struct source *source, const struct debug_lookup_request *request,
                  struct debug_answer_source *ret) {
    if (image_says_all(request))
        return;
    if (source->origin)
        read_saved(source->tree, request, ret);
    if (worth_of(&ret->answer) >= (request->wants_lines ? LINES : NAMES))
        return;
    struct debug_answer_source fresh = {};
    ask_resolver(&source->resolver, request, &fresh);
    if (worth_of(&fresh.answer) > worth_of(&ret->answer))
        fresh = TAKE(*ret, fresh);
    debug_answer_source_free(&fresh);
}

void debug_answer_source_free(struct debug_answer_source *debug_answer_source) {
    debug_answer_free(&debug_answer_source->answer);
    tree_file_release(&debug_answer_source->saved);
    buffer_free(&debug_answer_source->reply);
}
