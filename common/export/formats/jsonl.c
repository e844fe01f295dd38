/* JSON Lines: one object for each sample, with its stack from the leaf on. */
#include "base/json.h"
#include "base/text.h"
#include "export/formats/formats.h"
#include "export/formats/listing.h"

/* Fit for a terminal and for a page's script too, so a slash is escaped if it could end a tag. */
static void put_string(struct buffer *out, const char *text) {
    AUTO_JSON json_object *string = json_text(text);
    text_append_printable_json(out, strstr(text, "</") ? json_object_to_json_string(string)
                                                       : json_format(string));
}

static void put_member(struct buffer *out, const char *lead, const char *text) {
    buffer_put_text(out, lead);
    put_string(out, text);
}

static void put_task(struct buffer *out, const struct profile *profile, const struct label *label) {
    const char *cgroup = profile_text(profile, label->cgroup);
    if (profile->metadata.hosts.len)
        put_member(out, ",\"host\":", profile_text(profile, label->host));
    put_member(out, ",\"comm\":", profile_text(profile, label->comm));
    buffer_printf(out, ",\"pid\":%" PRId32 ",\"tid\":%" PRId32, label->pid, label->tid);
    if (!streq(cgroup, "[unknown]"))
        put_member(out, ",\"cgroup\":", cgroup);
    if (profile->needs & NEED_TITLE && !streq(profile_text(profile, label->title), NO_TITLE))
        put_member(out, ",\"title\":", profile_text(profile, label->title));
    if (!(profile->needs & NEED_WAKER) || label->waker.kind == WAKER_NONE)
        return;
    put_member(out, ",\"waker_kind\":", waker_kind_word(label->waker.kind));
    if (!waker_has_task(label->waker.kind))
        return;
    put_member(out, ",\"waker_comm\":", profile_text(profile, label->waker.comm));
    buffer_printf(out, ",\"waker_pid\":%" PRId32, label->waker.pid);
    if (label->waker.kind == WAKER_THREAD)
        buffer_printf(out, ",\"waker_tid\":%" PRId32, label->waker.tid);
}

/* The offset is text, since a kernel address is too large for the numbers of most readers. */
static void put_frame(struct buffer *out, const struct profile *profile,
                      const struct code_location *location) {
    put_member(out, "{\"sym\":", profile_text(profile, location->sym));
    put_member(out, ",\"dso\":", profile_text(profile, location->dso));
    uint64_t offset = profile_place(profile, location).offset;
    if (location->flags & LOCATION_LANGUAGE) {
        put_member(out, ",\"language\":", language_name(location->language));
        if (offset)
            buffer_printf(out, ",\"line\":%" PRIu32, (uint32_t)offset);
        if (location->first_line)
            buffer_printf(out, ",\"first_line\":%" PRIu32, location->first_line);
    } else if (location->place)
        buffer_printf(out, ",\"offset\":\"0x%" PRIx64 "\"", offset);
    buffer_put_text(out, location->flags & LOCATION_KERNEL ? ",\"kernel\":true}" : "}");
}

static void put_head(struct buffer *out, const struct listed_sample *sample) {
    buffer_put_text(out, "{\"time_usec\":");
    buffer_put_decimal(out, (uint64_t)MAX(sample->raw->time_usec, 0), 1);
    buffer_put(out, sample->task.text, sample->task.length);
    if (sample->raw->key.cpu != CELL_NO_CPU) {
        buffer_put_text(out, ",\"cpu\":");
        buffer_put_decimal(out, sample->raw->key.cpu, 1);
    }
    buffer_put_text(out, ",\"event\":");
    buffer_put(out, sample->event.text, sample->event.length);
    buffer_put_text(out, ",\"period\":");
    buffer_put_decimal(out, sample->raw->period, 1);
    buffer_put_text(out, sample->is_truncated ? ",\"truncated\":true,\"stack\":[" : ",\"stack\":[");
}

int export_jsonl(struct profile *profile, const struct export_options *options,
                 struct output *output, struct error *err) {
    static const struct listing_style style = {put_task, put_string, put_frame,
                                               put_head, ",",        "]}\n"};
    return listing_write(profile, &style, output, err);
}
