#include "query/views/language_waits.h"

#include <fnmatch.h>

#define MAX_PATTERN_BYTES 96

/* The first row that fits decides. Patterns are as in a shell, with a bar between them. */
struct known_function {
    enum language_role role;
    const char *names, *files; /* NULL for any file */
};

/* By a name's last part, since Python has the classes in it only from 3.11 on. */
static const struct known_function python[] = {
    {LANGUAGE_LOCKS, "__enter__|_acquire_restore|acquire", "*/threading.py"},
    {LANGUAGE_IDLES, "_shutdown", "*/threading.py"},
    {LANGUAGE_WAITS, "wait|wait_for|join|_wait_for_tstate_lock", "*/threading.py"},
    {LANGUAGE_IDLES, "get", "*/queue.py|*/multiprocessing/queues.py"},
    {LANGUAGE_IDLES, "_feed", "*/multiprocessing/queues.py"},
    {LANGUAGE_IDLES, "_worker|wait_result_broken_or_wakeup", "*/concurrent/futures/*"},
    {LANGUAGE_IDLES, "_handle_tasks|_handle_results|_wait_for_updates",
     "*/multiprocessing/pool.py"},
    {LANGUAGE_WAITS, "__enter__", "*/multiprocessing/synchronize.py"},
    {LANGUAGE_WAITS, "wait|poll|_poll|recv|recv_bytes|_recv|_recv_bytes",
     "*/multiprocessing/connection.py"},
    {LANGUAGE_WAITS, "select", "*/selectors.py"},
    {LANGUAGE_IDLES, "accept", "*/socket.py"},
    {LANGUAGE_IDLES, "_run_once", "*/asyncio/base_events.py"},
    {LANGUAGE_IDLES, "serve_forever", "*/socketserver.py"},
    {LANGUAGE_IDLES, "wait|sleep|run|wait_for_*", "*/gunicorn/arbiter.py|*/gunicorn/workers/*"},
    {LANGUAGE_DRIVES, "run_until_complete", "*/asyncio/*"},
    {LANGUAGE_DRIVES, "*", "*runpy*|<frozen importlib*"},
    {},
};

#define CONCURRENT "java.util.concurrent."
#define LOCKS CONCURRENT "locks."

static const struct known_function java[] = {
    {LANGUAGE_WAITS, "*.misc.Unsafe.park|" LOCKS "LockSupport.*|" LOCKS "*$Condition*|" CONCURRENT
                     "ForkJoinPool.*anagedBlock|" CONCURRENT "ForkJoinPool.compensatedBlock"},
    {LANGUAGE_LOCKS, LOCKS "*"},
    {LANGUAGE_WAITS,
     "java.lang.Object.wait*|java.lang.Thread.sleep*|java.lang.Thread.join|" CONCURRENT
     "TimeUnit.sleep"},
    {LANGUAGE_IDLES, CONCURRENT "*Queue.take*|" CONCURRENT "*Queue.poll*|" CONCURRENT
                                "*Deque.take*|" CONCURRENT "*Deque.poll*"},
    {LANGUAGE_WAITS, CONCURRENT "SynchronousQueue$*|" CONCURRENT
                                "LinkedTransferQueue[.$]*|" CONCURRENT "SynchronousQueue.xfer"},
    {LANGUAGE_IDLES, CONCURRENT "ThreadPoolExecutor.getTask|" CONCURRENT
                                "ForkJoinPool.awaitWork|java.util.TimerThread.mainLoop"},
    {LANGUAGE_IDLES,
     "java.lang.ref.Reference.waitForReferencePendingList|java.lang.ref.*ReferenceQueue.remove*|"
     "java.lang.ref.*ReferenceQueue.await"},
    {LANGUAGE_IDLES, "sun.nio.ch.SelectorImpl.*elect*|sun.nio.ch.Net.accept|*SocketImpl.*ccept"},
    {LANGUAGE_WAITS, "sun.nio.ch.EPoll*|sun.nio.ch.Net.poll*|sun.nio.ch.NioSocketImpl.park"},
    {LANGUAGE_IDLES, "io.netty.channel.epoll.Native.epollWait*|org.eclipse.jetty.*.idleJobPoll"},
    {LANGUAGE_DRIVES, CONCURRENT "FutureTask.run*|" CONCURRENT
                                 "*$ScheduledFutureTask.run|" CONCURRENT "ForkJoinTask*xec"},
    {},
};

static const struct known_function ruby[] = {
    {LANGUAGE_IDLES, "*Queue#pop|*Queue#shift|*Queue#deq|*Server#accept|*Socket#accept"},
    {LANGUAGE_WAITS, "*ConditionVariable#wait*|*Mutex#sleep|Monitor#wait_for_cond|Kernel[#.]sleep|"
                     "Thread#join|IO.select|IO#wait*"},
    {LANGUAGE_LOCKS, "*Mutex#lock|Monitor#enter|Monitor#mon_enter"},
    /* A thread is in these while it holds the lock too. */
    {LANGUAGE_DRIVES, "*Mutex#synchronize|Monitor#*synchronize|*#mon_synchronize|Kernel[#.]loop"},
    {LANGUAGE_IDLES, "*spawn_thread|*start!", "*/puma/thread_pool.rb"},
    {LANGUAGE_IDLES, "*handle_servers", "*/puma/server.rb"},
    {},
};

static bool matches_any(const char *text, const char *patterns) {
    while (*patterns) {
        char pattern[MAX_PATTERN_BYTES] = {};
        size_t length = strcspn(patterns, "|");
        memcpy(pattern, patterns, MIN(length, sizeof(pattern) - 1));
        if (fnmatch(pattern, text, 0) == 0)
            return true;
        patterns += length + (patterns[length] == '|');
    }
    return false;
}

enum language_role language_role_of(enum language language, const char *file, const char *name) {
    static const struct known_function *const tables[LANGUAGES] = {
        [LANGUAGE_PYTHON] = python, [LANGUAGE_JAVA] = java, [LANGUAGE_RUBY] = ruby};
    const char *dot = language == LANGUAGE_PYTHON ? strrchr(name, '.') : NULL;
    for (const struct known_function *row = tables[language]; row && row->names; row++)
        if ((!row->files || matches_any(file, row->files)) &&
            matches_any(dot ? dot + 1 : name, row->names))
            return row->role;
    return LANGUAGE_PLAIN;
}

bool language_is_standard(enum language language, const char *file, const char *name) {
    static const char *const files[LANGUAGES] = {
        [LANGUAGE_PYTHON] = "*/lib/python3*|*/lib64/python3*|<frozen *",
        [LANGUAGE_JAVASCRIPT] = "node:*",
        [LANGUAGE_RUBY] = "*/lib/ruby/[0-9]*|<internal:*",
    };
    if (language == LANGUAGE_JAVA)
        return matches_any(name, "java.*|javax.*|jdk.*|sun.*");
    /* What is written in C has no file. */
    return file[0] == '[' ||
           (files[language] && matches_any(file, files[language]) && !strstr(file, "-packages/"));
}
