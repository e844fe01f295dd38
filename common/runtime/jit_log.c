#include "runtime/jit_log.h"

#include <ctype.h>
#include <xxhash.h>

#include "base/path.h"

#define BLANKS " \t"

#define NODE_ADVICE "run node with --perf-basic-prof"

const char *jit_advice_for(const char *path) {
    static const struct {
        const char *name, *advice;
    } runtimes[] = {
        {"/node", NODE_ADVICE},
        {"/nodejs", NODE_ADVICE},
        {"/libnode.so", NODE_ADVICE},
        {"/libjvm.so", JIT_JAVA_ADVICE},
        {"/libcoreclr.so", "run .NET with DOTNET_PerfMapEnabled=1"},
        {"/beam.smp", "run Erlang with +JPperf true"},
    };
    const char *name = strrchr(path, '/');
    for (size_t i = 0; name && i < ARRAY_LEN(runtimes); i++) {
        const char *rest = after_prefix(name, runtimes[i].name);
        /* Only a version may follow. */
        if (rest && strspn(rest, "-.0123456789") == path_length_undeleted(rest))
            return runtimes[i].advice;
    }
    return NULL;
}

/* A number and the blanks after it. strtoull() itself takes a 0x. */
static bool take_hex(char **at, uint64_t *ret) {
    if (!isxdigit((unsigned char)**at))
        return false;
    errno = 0;
    *ret = strtoull(*at, at, 16);
    size_t blanks = strspn(*at, BLANKS);
    *at += blanks;
    return errno == 0 && blanks > 0;
}

static bool is_sound(const struct jit_line *line) {
    return line->name[0] && line->start + line->size_bytes > line->start;
}

bool jit_line_next(char **text, const char *end, struct jit_line *ret) {
    for (char *stop; (stop = memchr(*text, '\n', (size_t)(end - *text)));) {
        char *at = TAKE(*text, stop + 1);
        if ((size_t)(stop - at) > JIT_LINE_MAX_BYTES)
            continue;
        while (stop > at && isspace((unsigned char)stop[-1]))
            stop--;
        *stop = '\0';
        at += strspn(at, BLANKS);
        struct jit_line line;
        if (!take_hex(&at, &line.start) || !take_hex(&at, &line.size_bytes))
            continue;
        line.name = at;
        if (is_sound(&line)) {
            *ret = line;
            return true;
        }
    }
    return false;
}

void jit_line_put(struct buffer *body, const struct jit_line *line) {
    buffer_put_varint(body, line->start);
    buffer_put_varint(body, line->size_bytes);
    buffer_put_string(body, line->name);
}

bool jit_line_take(struct cursor *body, struct jit_line *ret) {
    ret->start = cursor_varint(body);
    ret->size_bytes = cursor_varint(body);
    ret->name = cursor_string(body);
    return is_sound(ret);
}

void jit_record_put(struct buffer *log, const struct jit_record *record) {
    AUTO(buffer_free) struct buffer payload = {};
    buffer_put_varint(&payload, record->type);
    buffer_put_zigzag(&payload, record->since_ns);
    buffer_put_zigzag(&payload, record->until_ns);
    buffer_put(&payload, record->body.at, record->body.left);
    buffer_put_u32(log, (uint32_t)payload.len);
    buffer_put_u32(log, (uint32_t)XXH3_64bits(payload.data, payload.len));
    buffer_put(log, payload.data, payload.len);
}

bool jit_record_take(struct cursor *log, struct jit_record *ret) {
    uint32_t size_bytes = cursor_u32(log), checksum = cursor_u32(log);
    struct cursor payload = cursor_split(log, size_bytes);
    if (!payload.left || (uint32_t)XXH3_64bits(payload.at, payload.left) != checksum)
        return false;
    ret->type = (enum jit_record_type)cursor_varint(&payload);
    ret->since_ns = cursor_zigzag(&payload);
    ret->until_ns = cursor_zigzag(&payload);
    ret->body = payload;
    return !payload.failed;
}
