#include "images/internal.h"

struct ticket *ticket_new(struct library *library, enum inspector_source source,
                          const struct mapped_file *file) {
    size_t path_bytes = strlen(file->path) + 1;
    struct ticket *ticket = xcalloc(1, sizeof(*ticket) + path_bytes);
    atomic_init(&ticket->refs, 2);
    ticket->source = source;
    ticket->file = *file;
    ticket->file.path = memcpy(ticket->path, file->path, path_bytes);
    library->pending++;
    return ticket;
}

void ticket_move(struct ticket *ticket, struct ticket_list *list) {
    if (ticket->list)
        TAILQ_REMOVE(ticket->list, ticket, link);
    ticket->list = list;
    if (list && ticket->urged)
        TAILQ_INSERT_HEAD(list, ticket, link);
    else if (list)
        TAILQ_INSERT_TAIL(list, ticket, link);
}

void ticket_settle(struct library *library, struct ticket *ticket, const char *failure) {
    /* A ticket that is settled as it is made has nobody waiting for it. */
    if (ticket->list) {
        library->has_news = true;
        pthread_cond_signal(&library->wake_foreman);
    }
    ticket_move(ticket, NULL);
    ticket->failure = failure ? xstrdup(failure) : NULL;
    atomic_store_explicit(&ticket->state, failure ? TICKET_FAILED : TICKET_READY,
                          memory_order_release);
    library->pending--;
    ticket_unref(ticket);
}

void tickets_settle(struct library *library, struct ticket_list *list, const char *failure) {
    for (struct ticket *ticket = TAILQ_FIRST(list), *next; ticket; ticket = next) {
        next = TAILQ_NEXT(ticket, link);
        ticket_settle(library, ticket, failure);
    }
}

struct ticket *ticket_ref(struct ticket *ticket) {
    atomic_fetch_add(&ticket->refs, 1);
    return ticket;
}

void ticket_unref(struct ticket *ticket) {
    if (!ticket || atomic_fetch_sub(&ticket->refs, 1) > 1)
        return;
    if (ticket->entry)
        entry_unref(ticket->entry);
    free(ticket->failure);
    free(ticket);
}

enum ticket_state ticket_state(const struct ticket *ticket) {
    return atomic_load_explicit(&ticket->state, memory_order_acquire);
}

struct image *ticket_image(const struct ticket *ticket) {
    return ticket_state(ticket) == TICKET_READY ? ticket->entry->image : NULL;
}

const char *ticket_key(const struct ticket *ticket) {
    return ticket_state(ticket) == TICKET_READY ? ticket->entry->subject.key.text : NULL;
}

const char *ticket_failure(const struct ticket *ticket) {
    return ticket_state(ticket) == TICKET_FAILED ? ticket->failure : NULL;
}
