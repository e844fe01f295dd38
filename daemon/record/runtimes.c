#include "record/runtimes.h"

#include "base/log.h"
#include "runtime/runtime_store.h"

/* Of all users but root. */
#define MAX_READERS 64
#define MAX_READER_PROCESSES 16384

#define USER_CHECK_NS NS_PER_SEC

/* An exchange costs three wake-ups, which is more than its samples do at 99 Hz. */
#define BATCH_BYTES (256 * KIB)

/* A reader starts its ids again well before either. */
#define MAX_FUNCTIONS (STORE_MAX_FUNCTIONS + 2 * RUNTIME_MAX_FRAMES)
#define MAX_FUNCTION_BYTES (2 * STORE_MAX_BYTES)

typedef VEC(struct runtime_answer *) answer_list;

struct user_reader {
    uint32_t user;
    struct runtime_reader *process;
    size_t runtimes;
    int64_t used_ns;
    answer_list asked, sent;
    VEC(uint32_t) functions; /* their modules, by their ids */
    size_t function_bytes;
    struct reader_usage usage;
};

void runtime_answer_unref(struct runtime_answer *answer) {
    if (!answer || --answer->refs > 0)
        return;
    vec_free(&answer->entries);
    free(answer);
}

static void end_answers(answer_list *answers, const char *failure) {
    vec_foreach(answer, answers) {
        if (!TAKE((*answer)->has_come, true))
            (*answer)->failure = failure;
        runtime_answer_unref(*answer);
    }
    vec_free(answers);
}

static void settle(struct runtimes *runtimes, struct runtime *runtime, enum runtime_state state) {
    runtimes->unsettled -= !TAKE(runtime->is_settled, true);
    runtime->state = state;
}

static void fail(struct runtimes *runtimes, struct runtime *runtime, const char *failure) {
    runtime->failure = failure;
    runtime->reader = NULL;
    if (!runtime->is_settled || runtime->state != RUNTIME_ABSENT)
        settle(runtimes, runtime, RUNTIME_UNSUPPORTED);
}

static void end_reader(struct runtimes *runtimes, struct user_reader *reader) {
    vec_remove(&runtimes->readers, reader);
    runtimes->resident_bytes -= reader->usage.resident_bytes;
    runtime_reader_free(reader->process);
    vec_free(&reader->functions);
    free(reader);
}

static void fail_reader(struct runtimes *runtimes, struct user_reader *reader, int code,
                        uint64_t culprit) {
    const char *failure = code == -ETIMEDOUT ? "a process blocked the reading of its memory"
                                             : "perfd's reader of runtimes failed";
    log_warning("%s, for user %" PRIu32, failure, reader->user);
    /* A process is tried again unless it was being read, or the reader never got to work. */
    bool has_worked = reader->usage.cpu_ns || table_find(&runtimes->all, &culprit);
    vec_foreach(entry, &runtimes->all) {
        if (entry->runtime->reader != reader)
            continue;
        fail(runtimes, entry->runtime, failure);
        entry->runtime->is_stale = has_worked && entry->key != culprit;
    }
    end_answers(&reader->sent, failure);
    end_answers(&reader->asked, failure);
    end_reader(runtimes, reader);
}

void runtimes_end_idle(struct runtimes *runtimes, int64_t since_ns) {
    for (size_t i = runtimes->readers.len; i-- > 0;) {
        struct user_reader *reader = runtimes->readers.items[i];
        if (reader->runtimes || reader->used_ns >= since_ns)
            continue;
        end_answers(&reader->sent, NULL);
        end_answers(&reader->asked, NULL);
        end_reader(runtimes, reader);
    }
}

void runtimes_free(struct runtimes *runtimes) {
    runtimes_end_idle(runtimes, INT64_MAX);
    if (runtimes->opener)
        runtime_opener_free(runtimes->opener);
    table_free(&runtimes->all);
    vec_free(&runtimes->opening);
    vec_free(&runtimes->readers);
}

struct runtime *runtimes_start(struct runtimes *runtimes, int32_t pid, int32_t tid,
                               const struct mapping *mapping, enum language language) {
    const struct live_module *module = &runtimes->modules->all.items[mapping->module];
    struct mapped_file file = {
        pid,           tid,           mapping->start,    mapping->end, module->major,
        module->minor, module->inode, module->mapped_ns, module->text, module->from_proc};
    if (!runtimes->opener)
        runtimes->opener = runtime_opener_new(runtimes->pool, runtimes->settled, runtimes->context);
    struct runtime *runtime = xnew(struct runtime, 1);
    *runtime = (struct runtime){1, ++runtimes->last_serial, pid, language, *mapping, module->inode};
    table_put(&runtimes->all, &runtime->serial, NULL)->runtime = runtime;
    runtimes->unsettled++;
    if (runtimes->is_off) {
        fail(runtimes, runtime, "perfd.conf says \"runtimes = no\"");
        return runtime;
    }
    runtime->opening = runtime_opening_start(runtimes->opener, &file);
    vec_push(&runtimes->opening, runtime);
    return runtime;
}

struct runtime *runtime_ref(struct runtime *runtime) {
    if (runtime)
        runtime->refs++;
    return runtime;
}

static void put_request(struct runtime *runtime, enum request_kind kind) {
    struct buffer *out = runtime_reader_requests(runtime->reader->process);
    buffer_put_u8(out, kind);
    buffer_put_varint(out, runtime->serial);
}

static void leave_reader(struct runtime *runtime) {
    if (!runtime->reader)
        return;
    put_request(runtime, REQUEST_FORGET);
    runtime->reader->runtimes--;
    TAKE_PTR(runtime->reader)->used_ns = monotonic_ns();
}

void runtime_unref(struct runtimes *runtimes, struct runtime *runtime) {
    if (!runtime || --runtime->refs > 0)
        return;
    leave_reader(runtime);
    settle(runtimes, runtime, RUNTIME_ABSENT);
    if (runtime->opening)
        vec_remove(&runtimes->opening, runtime);
    runtime_opening_free(runtime->opening);
    table_remove(&runtimes->all, table_find(&runtimes->all, &runtime->serial));
    free(runtime);
}

void runtime_retry(struct runtime *runtime) {
    if (runtime->reader && (!runtime->is_settled || runtime->state == RUNTIME_STARTING))
        put_request(runtime, REQUEST_RETRY);
}

bool runtime_has_moved(struct runtime *runtime, int64_t time_ns) {
    if (!runtime->reader || time_ns < runtime->checked_ns + USER_CHECK_NS)
        return false;
    runtime->checked_ns = time_ns;
    uint32_t user = process_user(runtime->pid);
    return user != UNKNOWN_USER && user != runtime->reader->user;
}

struct buffer *runtime_ask(struct runtime *runtime, struct runtime_answer **ret) {
    struct user_reader *reader = runtime->reader;
    struct buffer *out = reader ? runtime_reader_requests(reader->process) : NULL;
    struct runtime_answer *answer = *ret = xnew(struct runtime_answer, 1);
    if (!out || out->len > RUNTIME_READER_MAX_BYTES) {
        *answer = (struct runtime_answer){1, true, runtime->failure ?: "perfd could not keep up"};
        return NULL;
    }
    answer->refs = 2;
    vec_push(&reader->asked, answer);
    buffer_put_u8(out, REQUEST_SAMPLE);
    return out;
}

static struct user_reader *reader_of(struct runtimes *runtimes, uint32_t user) {
    vec_foreach(reader, &runtimes->readers) {
        if ((*reader)->user == user)
            return (*reader)->runtimes < MAX_READER_PROCESSES ? *reader : NULL;
    }
    if (user && runtimes->readers.len >= MAX_READERS)
        return NULL;
    struct user_reader *reader = *vec_push(&runtimes->readers, xnew(struct user_reader, 1));
    reader->user = user;
    reader->process =
        runtime_reader_new(runtimes->pool, user, runtimes->settled, runtimes->context);
    return reader;
}

static void attach(struct runtimes *runtimes, struct runtime *runtime,
                   struct opened_runtime opened) {
    struct user_reader *reader = runtime->reader = reader_of(runtimes, opened.user);
    if (!reader) {
        closep(&opened.file_fd);
        closep(&opened.memory_fd);
        fail(runtimes, runtime, "perfd was reading the runtimes of too many users or processes");
        return;
    }
    struct attach_request request = {runtime->serial, runtime->mapping.start,
                                     runtime->mapping.offset, runtime->language,
                                     opened.memory_fd >= 0};
    reader->runtimes++;
    runtime->owner = request.has_memory ? opened.owner : UNKNOWN_USER;
    runtime->checked_ns = monotonic_ns();
    struct buffer *out = runtime_reader_requests(reader->process);
    buffer_put_u8(out, REQUEST_ATTACH);
    buffer_put(out, &request, sizeof(request));
    runtime_reader_add_fd(reader->process, opened.file_fd);
    if (request.has_memory)
        runtime_reader_add_fd(reader->process, opened.memory_fd);
}

static void collect_openings(struct runtimes *runtimes) {
    size_t kept = 0;
    vec_foreach(entry, &runtimes->opening) {
        struct runtime *runtime = *entry;
        struct opened_runtime opened;
        int r = runtime_opening_take(runtime->opening, &opened);
        if (r == -EINPROGRESS) {
            runtimes->opening.items[kept++] = runtime;
            continue;
        }
        runtime_opening_free(TAKE_PTR(runtime->opening));
        if (r >= 0)
            attach(runtimes, runtime, opened);
        else
            fail(runtimes, runtime, "the runtime's file could not be opened");
    }
    runtimes->opening.len = kept;
}

static bool take_status(struct runtimes *runtimes, const struct user_reader *reader,
                        struct cursor *reply) {
    uint64_t serial = cursor_varint(reply), state = cursor_varint(reply);
    struct probe probe = {};
    if (state == RUNTIME_READY)
        cursor_read(reply, &probe, sizeof(probe));
    __auto_type entry = table_find(&runtimes->all, &serial);
    if (reply->failed || state > RUNTIME_UNSUPPORTED || !entry || entry->runtime->reader != reader)
        return state <= RUNTIME_UNSUPPORTED;
    struct runtime *runtime = entry->runtime;
    settle(runtimes, runtime, (enum runtime_state)state);
    runtime->has_probe = probe.id;
    if (probe.id && runtimes->installer.install && runtime->owner != UNKNOWN_USER)
        runtimes->installer.install(runtimes->installer.fd, runtime->pid, &probe);
    if (state == RUNTIME_ABSENT)
        leave_reader(runtime);
    return true;
}

static bool take_function(struct runtimes *runtimes, struct user_reader *reader,
                          struct cursor *reply) {
    uint64_t language = cursor_varint(reply);
    const char *name = cursor_string(reply), *file = cursor_string(reply);
    uint32_t first_line = (uint32_t)cursor_varint(reply);
    if (reply->failed || language >= LANGUAGES || strlen(name) > RUNTIME_NAME_BYTES ||
        strlen(file) > RUNTIME_PATH_BYTES)
        return false;
    vec_push(&reader->functions, modules_add_function(runtimes->modules, (enum language)language,
                                                      name, file, first_line));
    reader->function_bytes += strlen(name) + strlen(file);
    return reader->functions.len <= MAX_FUNCTIONS && reader->function_bytes <= MAX_FUNCTION_BYTES;
}

static bool names_function(const struct stack_entry *entry) {
    return entry->kind == ENTRY_FUNCTION || entry->kind == ENTRY_MISSING ||
           entry->kind == ENTRY_THREAD_NAME;
}

static bool take_stack(const struct user_reader *reader, struct runtime_answer *answer,
                       struct cursor *reply) {
    struct cursor entries = cursor_split(reply, cursor_varint(reply));
    for (struct stack_entry entry; stack_entry_take(&entries, &entry);) {
        if (answer->entries.len > RUNTIME_MAX_FRAMES + 1 || /* its end, and its thread's name */
            (names_function(&entry) && entry.numbers[0] >= reader->functions.len))
            return false;
        if (names_function(&entry))
            entry.numbers[0] = reader->functions.items[entry.numbers[0]];
        vec_push(&answer->entries, entry);
    }
    return answer->has_come = !entries.failed;
}

static bool take_reply(struct runtimes *runtimes, struct user_reader *reader, struct cursor reply) {
    size_t answered = 0;
    bool is_sound = true;
    while (is_sound && reply.left) {
        uint64_t kind = cursor_varint(&reply);
        if (kind == REPLY_STATUS)
            is_sound = take_status(runtimes, reader, &reply);
        else if (kind == REPLY_RESET)
            reader->function_bytes = reader->functions.len = 0;
        else if (kind == REPLY_FUNCTION)
            is_sound = take_function(runtimes, reader, &reply);
        else
            is_sound = kind == REPLY_STACK && answered < reader->sent.len &&
                       take_stack(reader, reader->sent.items[answered++], &reply);
    }
    return is_sound && !reply.failed && answered == reader->sent.len;
}

static void add_usage(struct runtimes *runtimes, struct user_reader *reader) {
    struct reader_usage before = TAKE(reader->usage, runtime_reader_usage(reader->process));
    runtimes->cpu_ns += reader->usage.cpu_ns - before.cpu_ns;
    runtimes->resident_bytes += reader->usage.resident_bytes - before.resident_bytes;
}

void runtimes_collect(struct runtimes *runtimes) {
    collect_openings(runtimes);
    for (size_t i = runtimes->readers.len; i-- > 0;) {
        struct user_reader *reader = runtimes->readers.items[i];
        struct cursor reply;
        uint64_t culprit = 0;
        int r = runtime_reader_take(reader->process, &reply, &culprit);
        if (r > 0)
            add_usage(runtimes, reader);
        if (r > 0 && take_reply(runtimes, reader, reply))
            end_answers(&reader->sent, NULL);
        else if (r != 0)
            fail_reader(runtimes, reader, r, r < 0 ? culprit : 0);
    }
}

void runtimes_send(struct runtimes *runtimes, bool is_due) {
    vec_foreach(reader, &runtimes->readers) {
        struct runtime_reader *process = (*reader)->process;
        if ((is_due || runtime_reader_requests(process)->len >= BATCH_BYTES) &&
            runtime_reader_send(process))
            (*reader)->sent = TAKE((*reader)->asked, (answer_list){});
    }
}

void runtimes_mark(const struct runtimes *runtimes) {
    vec_foreach(reader, &runtimes->readers) {
        vec_foreach(module, &(*reader)->functions)
            modules_mark_frames(runtimes->modules, &(struct unwind_frame){0, *module}, 1);
    }
}

void runtime_answer_mark(const struct runtime_answer *answer, struct modules *modules) {
    vec_foreach(entry, &answer->entries) {
        if (names_function(entry))
            modules_mark_frames(modules, &(struct unwind_frame){0, (uint32_t)entry->numbers[0]}, 1);
    }
}
