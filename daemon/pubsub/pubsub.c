#include "pubsub/pubsub.h"

#include <stdalign.h>
#include <strings.h>

/* These come in floods, so they leave a quarter of a queue to the rest. */
#define FREQUENT_KINDS (NEWS_START | NEWS_EXEC | NEWS_EXIT | NEWS_KILL | NEWS_LOSS)

/* Its text follows it. */
struct entry {
    size_t size_bytes;
    uint64_t missed_before;
    struct news news;
};

void bus_free(struct bus *bus) {
    vec_free(&bus->subscriptions);
}

static bool is_for(const struct subscription *subscription, const struct news *news) {
    return subscription->kinds & news->kind &&
           owner_may_see(subscription->viewer, news->subject.owner) &&
           (!subscription->session[0] ||
            strcasecmp(subscription->session, news->subject.session) == 0);
}

static void deliver(struct subscription *subscription, const struct news *news) {
    struct buffer *queue = &subscription->queue;
    size_t text_bytes = news->text ? strlen(news->text) + 1 : 0;
    size_t size_bytes = sizeof(struct entry) + text_bytes + -text_bytes % alignof(struct entry);
    size_t limit_bytes = subscription->limit_bytes / 4 * (news->kind & FREQUENT_KINDS ? 3 : 4);
    bool was_quiet = queue->len == 0 && subscription->missed == 0;
    if (queue->len + size_bytes > limit_bytes) {
        subscription->missed++;
    } else {
        struct entry *entry = (struct entry *)buffer_room(queue, size_bytes);
        *entry = (struct entry){size_bytes, TAKE(subscription->missed, 0), *news};
        if (news->text)
            memcpy(entry + 1, news->text, text_bytes);
        queue->len += size_bytes;
    }
    if (was_quiet)
        subscription->wake(subscription->context);
}

static void deliver_to_all(const struct bus *bus, const struct news *news) {
    vec_foreach(subscription, &bus->subscriptions) {
        if (is_for(*subscription, news))
            deliver(*subscription, news);
    }
}

void bus_publish(struct bus *bus, const struct news *news) {
    if (!bus_wants(bus, news->kind))
        return;
    pthread_mutex_lock(&bus->lock);
    deliver_to_all(bus, news);
    pthread_mutex_unlock(&bus->lock);
}

void bus_name_slot(struct bus *bus, unsigned slot, const struct news_subject *subject) {
    pthread_mutex_lock(&bus->lock);
    bus->slots[slot] = subject ? *subject : (struct news_subject){};
    pthread_mutex_unlock(&bus->lock);
}

void bus_publish_to_slots(struct bus *bus, uint64_t slots, struct news news) {
    if (!slots || !bus_wants(bus, news.kind))
        return;
    pthread_mutex_lock(&bus->lock);
    for (; slots; slots &= slots - 1) {
        news.subject = bus->slots[__builtin_ctzll(slots)];
        if (news.subject.session[0])
            deliver_to_all(bus, &news);
    }
    pthread_mutex_unlock(&bus->lock);
}

void bus_subscribe(struct bus *bus, struct subscription *subscription) {
    pthread_mutex_lock(&bus->lock);
    vec_push(&bus->subscriptions, subscription);
    bus->wanted |= subscription->kinds;
    pthread_mutex_unlock(&bus->lock);
}

void bus_unsubscribe(struct bus *bus, struct subscription *subscription) {
    pthread_mutex_lock(&bus->lock);
    size_t kept = 0;
    unsigned wanted = 0;
    vec_foreach(other, &bus->subscriptions) {
        if (*other == subscription)
            continue;
        wanted |= (*other)->kinds;
        bus->subscriptions.items[kept++] = *other;
    }
    bus->subscriptions.len = kept;
    bus->wanted = wanted;
    pthread_mutex_unlock(&bus->lock);
    buffer_free(&subscription->queue);
    buffer_free(&subscription->taken);
}

const struct news *bus_next(struct bus *bus, struct subscription *subscription,
                            uint64_t *ret_missed) {
    if (subscription->read_bytes == subscription->taken.len) {
        subscription->read_bytes = subscription->taken.len = 0;
        pthread_mutex_lock(&bus->lock);
        subscription->taken = TAKE(subscription->queue, subscription->taken);
        *ret_missed = subscription->taken.len ? 0 : TAKE(subscription->missed, 0);
        pthread_mutex_unlock(&bus->lock);
        if (subscription->taken.len == 0)
            return NULL;
    }
    struct entry *entry = (struct entry *)(subscription->taken.data + subscription->read_bytes);
    subscription->read_bytes += entry->size_bytes;
    if (entry->news.text)
        entry->news.text = (const char *)(entry + 1);
    *ret_missed = entry->missed_before;
    return &entry->news;
}
