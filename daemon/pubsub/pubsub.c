#include "pubsub/pubsub.h"

#include <stdalign.h>
#include <strings.h>

/* These come in floods, so they leave a quarter of a queue to the rest. */
#define FREQUENT_KINDS (NOTIFY_START | NOTIFY_EXEC | NOTIFY_EXIT | NOTIFY_KILL | NOTIFY_LOSS)

/* Its text follows it. */
struct entry {
    size_t size_bytes;
    uint64_t missed_before;
    struct notification notification;
};

void pubsub_free(struct pubsub *pubsub) {
    vec_free(&pubsub->subscriptions);
}

static bool is_for(const struct subscription *subscription,
                   const struct notification *notification) {
    if (subscription->omits_host && notification->subject.is_host &&
        !(notification->kind & (NOTIFY_FIRING | NOTIFY_SNAPSHOT)))
        return false;
    return subscription->kinds & notification->kind &&
           owner_may_see(subscription->viewer, notification->subject.owner) &&
           (!subscription->session[0] ||
            strcasecmp(subscription->session, notification->subject.session) == 0);
}

static void deliver(struct subscription *subscription, const struct notification *notification) {
    struct buffer *queue = &subscription->queue;
    size_t text_bytes = notification->text ? strlen(notification->text) + 1 : 0;
    size_t size_bytes = sizeof(struct entry) + text_bytes + -text_bytes % alignof(struct entry);
    size_t limit_bytes =
        subscription->limit_bytes / 4 * (notification->kind & FREQUENT_KINDS ? 3 : 4);
    bool was_quiet = queue->len == 0 && subscription->missed == 0;
    if (queue->len + size_bytes > limit_bytes) {
        subscription->missed++;
    } else {
        struct entry *entry = (struct entry *)buffer_room(queue, size_bytes);
        *entry = (struct entry){size_bytes, TAKE(subscription->missed, 0), *notification};
        if (notification->text)
            memcpy(entry + 1, notification->text, text_bytes);
        queue->len += size_bytes;
    }
    if (was_quiet)
        subscription->wake(subscription->context);
}

static void deliver_to_all(const struct pubsub *pubsub, const struct notification *notification) {
    vec_foreach(subscription, &pubsub->subscriptions) {
        if (is_for(*subscription, notification))
            deliver(*subscription, notification);
    }
}

void pubsub_publish(struct pubsub *pubsub, const struct notification *notification) {
    if (!pubsub_wants(pubsub, notification->kind))
        return;
    pthread_mutex_lock(&pubsub->lock);
    deliver_to_all(pubsub, notification);
    pthread_mutex_unlock(&pubsub->lock);
}

void pubsub_name_slot(struct pubsub *pubsub, unsigned slot,
                      const struct notification_subject *subject) {
    pthread_mutex_lock(&pubsub->lock);
    pubsub->slots[slot] = subject ? *subject : (struct notification_subject){};
    pthread_mutex_unlock(&pubsub->lock);
}

void pubsub_publish_to_slots(struct pubsub *pubsub, uint64_t slots,
                             struct notification notification) {
    if (!slots || !pubsub_wants(pubsub, notification.kind))
        return;
    pthread_mutex_lock(&pubsub->lock);
    for (; slots; slots &= slots - 1) {
        notification.subject = pubsub->slots[__builtin_ctzll(slots)];
        if (notification.subject.session[0])
            deliver_to_all(pubsub, &notification);
    }
    pthread_mutex_unlock(&pubsub->lock);
}

void pubsub_subscribe(struct pubsub *pubsub, struct subscription *subscription) {
    pthread_mutex_lock(&pubsub->lock);
    vec_push(&pubsub->subscriptions, subscription);
    pubsub->wanted |= subscription->kinds;
    pthread_mutex_unlock(&pubsub->lock);
}

void pubsub_unsubscribe(struct pubsub *pubsub, struct subscription *subscription) {
    pthread_mutex_lock(&pubsub->lock);
    size_t kept = 0;
    unsigned wanted = 0;
    vec_foreach(other, &pubsub->subscriptions) {
        if (*other == subscription)
            continue;
        wanted |= (*other)->kinds;
        pubsub->subscriptions.items[kept++] = *other;
    }
    pubsub->subscriptions.len = kept;
    pubsub->wanted = wanted;
    pthread_mutex_unlock(&pubsub->lock);
    buffer_free(&subscription->queue);
    buffer_free(&subscription->taken);
}

const struct notification *pubsub_next(struct pubsub *pubsub, struct subscription *subscription,
                                       uint64_t *ret_missed) {
    if (subscription->read_bytes == subscription->taken.len) {
        subscription->read_bytes = subscription->taken.len = 0;
        pthread_mutex_lock(&pubsub->lock);
        subscription->taken = TAKE(subscription->queue, subscription->taken);
        *ret_missed = subscription->taken.len ? 0 : TAKE(subscription->missed, 0);
        pthread_mutex_unlock(&pubsub->lock);
        if (subscription->taken.len == 0)
            return NULL;
    }
    struct entry *entry = (struct entry *)(subscription->taken.data + subscription->read_bytes);
    subscription->read_bytes += entry->size_bytes;
    if (entry->notification.text)
        entry->notification.text = (const char *)(entry + 1);
    *ret_missed = entry->missed_before;
    return &entry->notification;
}
