#include "kernel/proc_connector.h"

#include <linux/cn_proc.h>
#include <linux/connector.h>
#include <linux/netlink.h>
#include <sys/socket.h>

#define MESSAGES_PER_CALL 64

/* Bounds one read, so that a storm cannot keep the reader from the rings. */
#define MAX_CALLS 1024

#define EVENT_OFFSET (NLMSG_HDRLEN + sizeof(struct cn_msg))

struct packet {
    uint8_t bytes[EVENT_OFFSET + sizeof(struct proc_event)];
};

/* The acknowledgement is a broadcast that carries `token` + 1. */
static int send_order(int fd, enum proc_cn_mcast_op order, uint32_t token) {
    uint8_t bytes[EVENT_OFFSET + sizeof(order)];
    struct nlmsghdr header = {.nlmsg_len = sizeof(bytes), .nlmsg_type = NLMSG_DONE};
    struct cn_msg message = {.id = {CN_IDX_PROC, CN_VAL_PROC}, .ack = token, .len = sizeof(order)};
    memcpy(bytes, &header, sizeof(header));
    memcpy(bytes + NLMSG_HDRLEN, &message, sizeof(message));
    memcpy(bytes + EVENT_OFFSET, &order, sizeof(order));
    return send(fd, bytes, sizeof(bytes), 0) < 0 ? -errno : 0;
}

static struct proc_event event_of(const struct packet *packet) {
    struct proc_event event;
    memcpy(&event, packet->bytes + EVENT_OFFSET, sizeof(event));
    return event;
}

/* The kernel answers within send(), so what is not queued by now is not coming. */
static int find_acknowledgement(int fd, uint32_t token) {
    for (unsigned i = 0; i < MESSAGES_PER_CALL * MAX_CALLS; i++) {
        struct packet packet = {};
        struct sockaddr_nl sender = {};
        socklen_t length = sizeof(sender);
        if (recvfrom(fd, &packet, sizeof(packet), 0, (struct sockaddr *)&sender, &length) < 0) {
            if (errno == ENOBUFS)
                continue;
            break;
        }
        struct cn_msg message;
        memcpy(&message, packet.bytes + NLMSG_HDRLEN, sizeof(message));
        struct proc_event event = event_of(&packet);
        if (sender.nl_pid == 0 && event.what == PROC_EVENT_NONE && message.ack == token + 1)
            return -(int)event.event_data.ack.err;
    }
    return -ENOMSG;
}

int connector_open(size_t buffer_bytes, struct error *err) {
    AUTO_CLOSE int fd =
        socket(AF_NETLINK, SOCK_DGRAM | SOCK_NONBLOCK | SOCK_CLOEXEC, NETLINK_CONNECTOR);
    if (fd < 0)
        return error_errno(err, errno, "this kernel has no proc connector");
    int size = (int)buffer_bytes;
    if (setsockopt(fd, SOL_SOCKET, SO_RCVBUFFORCE, &size, sizeof(size)) < 0)
        setsockopt(fd, SOL_SOCKET, SO_RCVBUF, &size, sizeof(size));

    struct sockaddr_nl address = {.nl_family = AF_NETLINK, .nl_groups = CN_IDX_PROC};
    uint32_t token = (uint32_t)getpid();
    int r = bind(fd, (struct sockaddr *)&address, sizeof(address)) < 0
                ? -errno
                : send_order(fd, PROC_CN_MCAST_LISTEN, token);
    if (r >= 0)
        r = find_acknowledgement(fd, token);
    if (r == -EPERM)
        return error_errno(err, r, "the proc connector needs CAP_NET_ADMIN");
    if (r == -ENOMSG || r == -ECONNREFUSED)
        return error_set(err, ERROR_UNSUPPORTED,
                         "the proc connector does not answer in a PID, user or network namespace");
    return r < 0 ? error_errno(err, r, "cannot subscribe to the proc connector") : TAKE_FD(fd);
}

/* Older kernels go on making notices for a listener that left without saying so. */
void connector_close(int fd) {
    send_order(fd, PROC_CN_MCAST_IGNORE, 0);
    close(fd);
}

static void add_notice(struct notices *notices, const struct proc_event *event) {
    struct sideband_record sideband = {
        .cpu = event->cpu, .time_ns = (int64_t)event->timestamp_ns, .text = ""};
    if (event->what == PROC_EVENT_FORK) {
        sideband.kind = SIDEBAND_FORK;
        sideband.pid = event->event_data.fork.child_tgid;
        sideband.tid = event->event_data.fork.child_pid;
        /* For a thread, the notice names the process's parent and not the creator. */
        bool is_thread = sideband.pid != sideband.tid;
        sideband.fork.parent_pid = is_thread ? sideband.pid : event->event_data.fork.parent_tgid;
        sideband.fork.parent_tid = is_thread ? sideband.pid : event->event_data.fork.parent_pid;
    } else if (event->what == PROC_EVENT_EXIT) {
        sideband.kind = SIDEBAND_EXIT;
        sideband.pid = event->event_data.exit.process_tgid;
        sideband.tid = event->event_data.exit.process_pid;
        sideband.exit_status = (int32_t)event->event_data.exit.exit_code;
    } else if (event->what == PROC_EVENT_UID) {
        sideband.kind = SIDEBAND_USER;
        sideband.pid = event->event_data.id.process_tgid;
        sideband.tid = event->event_data.id.process_pid;
        sideband.user.uid = event->event_data.id.r.ruid;
        sideband.user.effective_uid = event->event_data.id.e.euid;
    } else if (event->what == PROC_EVENT_EXEC) {
        sideband.kind = SIDEBAND_EXEC;
        sideband.pid = sideband.tid = event->event_data.exec.process_tgid;
    } else {
        return;
    }
    /* They arrive all but sorted. */
    struct sideband_record *at = vec_push(&notices->all, sideband);
    for (; at > notices->all.items && at[-1].time_ns > sideband.time_ns; at--)
        at[0] = at[-1];
    *at = sideband;
}

void connector_read(int fd, struct notices *notices) {
    struct packet packets[MESSAGES_PER_CALL];
    struct sockaddr_nl senders[MESSAGES_PER_CALL];
    struct iovec vectors[MESSAGES_PER_CALL];
    struct mmsghdr messages[MESSAGES_PER_CALL];
    for (unsigned call = 0; call < MAX_CALLS; call++) {
        for (size_t i = 0; i < MESSAGES_PER_CALL; i++) {
            vectors[i] = (struct iovec){&packets[i], sizeof(packets[i])};
            messages[i] = (struct mmsghdr){{&senders[i], sizeof(senders[i]), &vectors[i], 1}};
        }
        int count = recvmmsg(fd, messages, MESSAGES_PER_CALL, 0, NULL);
        if (count < 0 && errno == ENOBUFS) {
            notices->overflowed = true;
            continue;
        }
        for (int i = 0; i < count; i++) {
            struct proc_event event = event_of(&packets[i]);
            if (senders[i].nl_pid == 0 && messages[i].msg_len == sizeof(packets[i]))
                add_notice(notices, &event);
        }
        if (count < MESSAGES_PER_CALL)
            return;
    }
}
