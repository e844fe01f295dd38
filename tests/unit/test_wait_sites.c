/* How a wait is named, and which waits are taken to be for work. */
#include "query/views/wait_sites.h"
#include "unit.h"

/* A stack has its root first. `k:` marks the kernel's frames and `c:` the C library's, and a name
 * that starts with `?` is missing. `py:`, `j:`, `js:` and `rb:` mark a language's, with `@FILE`. */
struct example {
    const char *stack, *call, *caller;
};

#define THREAD "c:?1;c:?2;"
#define MAIN "_start;c:__libc_start_main;c:?3;main;"
#define FUTEX ";k:do_syscall_64;k:__x64_sys_futex;k:futex_wait;k:futex_wait_queue"
#define EPOLL ";c:epoll_wait;k:__x64_sys_epoll_wait;k:do_epoll_wait"
#define BACKEND MAIN "PostmasterMain;?4;PostgresMain;"
#define JAVA_PARK                                                                                  \
    "java.util.concurrent.locks.LockSupport.park;jdk.internal.misc.Unsafe.park;Unsafe_Park;"       \
    "Parker::park(bool, long);c:pthread_cond_wait;c:?5"

#define PY_LIB "@/usr/lib/python3.11/"
#define PY_THREAD THREAD "py:Thread.run" PY_LIB "threading.py;"
#define PY_GET "py:Queue.get" PY_LIB "queue.py;py:Condition.wait" PY_LIB "threading.py;"
#define SEMAPHORE "c:?6;c:?5" FUTEX
#define GIL "c:pthread_cond_timedwait;c:?5" FUTEX
#define J_UTIL "j:java.util.concurrent."
#define J_PARK                                                                                     \
    J_UTIL "locks.LockSupport.park;j:jdk.internal.misc.Unsafe.park;c:pthread_cond_wait" FUTEX
#define J_TAKE                                                                                     \
    J_UTIL "LinkedBlockingQueue.take;" J_UTIL                                                      \
           "locks.AbstractQueuedSynchronizer$ConditionObject.await;"
#define J_POOL THREAD "j:java.lang.Thread.run;" J_UTIL "ThreadPoolExecutor.runWorker;"

static const struct example idle[] = {
    {PY_THREAD "py:pool;" PY_GET SEMAPHORE, "Queue.get", "pool"},
    {PY_THREAD "py:pool;py:get" PY_LIB "queue.py;py:wait" PY_LIB "threading.py;c:sem_wait", "get",
     "pool"},
    {PY_THREAD "py:_worker" PY_LIB "concurrent/futures/thread.py;" SEMAPHORE, "_worker",
     "Thread.run"},
    {MAIN "py:serve;py:BaseEventLoop.run_until_complete" PY_LIB
          "asyncio/base_events.py;py:BaseEventLoop._run_once" PY_LIB
          "asyncio/base_events.py;py:EpollSelector.select" PY_LIB "selectors.py" EPOLL,
     "epoll_wait", "serve"},
    {PY_THREAD "py:worker;c:clock_nanosleep", "clock_nanosleep", "worker"},
    {J_POOL J_UTIL "ThreadPoolExecutor.getTask;" J_TAKE J_PARK,
     "java.util.concurrent.LinkedBlockingQueue.take",
     "java.util.concurrent.ThreadPoolExecutor.getTask"},
    {J_POOL J_UTIL "FutureTask.run;j:shop.Mailer.run;" J_TAKE J_PARK,
     "java.util.concurrent.LinkedBlockingQueue.take", "shop.Mailer.run"},
    {THREAD "rb:block in Shop#start;rb:Thread::Queue#pop@[ruby];c:pthread_cond_wait",
     "Thread::Queue#pop", "block in Shop#start"},
    {BACKEND "pq_getbyte;?5;secure_read;WaitEventSetWait" EPOLL, "epoll_wait", "secure_read"},
    {MAIN "PostmasterMain;?4;c:__select", "select", "PostmasterMain"},
    {MAIN "ngx_master_process_cycle;c:sigsuspend;k:?", "sigsuspend", "ngx_master_process_cycle"},
    {THREAD "worker;c:pthread_cond_wait;c:?5" FUTEX, "pthread_cond_wait", "worker"},
    {THREAD "?7;c:pthread_cond_wait;c:?5", "pthread_cond_wait", "?7"},
    {THREAD "run;Pool::work();Queue<std::function<void ()> >::pop();c:pthread_cond_wait",
     "pthread_cond_wait", "Queue<std::function<void ()> >::pop()"},
    {THREAD "serve_client;read_request;c:__libc_recv", "recv", "read_request"},
    {MAIN "run;supervise;c:wait4", "wait4", "supervise"},
    {MAIN "listen_on;c:accept4", "accept4", "listen_on"},
    {THREAD "java.lang.Thread.run;java.util.concurrent.LinkedBlockingQueue.take;" JAVA_PARK,
     "pthread_cond_wait", "java.util.concurrent.LinkedBlockingQueue.take"},
    {"runtime.mcall;runtime.schedule;runtime.stopm;runtime.notesleep;runtime.futexsleep;"
     "runtime.futex.abi0" FUTEX,
     "runtime.notesleep", "runtime.stopm"},
};

static const struct example stalls[] = {
    {PY_THREAD "py:_WorkItem.run" PY_LIB "concurrent/futures/thread.py;c:sem_wait", "sem_wait",
     "_WorkItem.run"},
    {MAIN "j:shop.Cart.load;j:java.io.FileInputStream.read;readBytes;c:read", "read",
     "shop.Cart.load"},
    {PY_THREAD "py:worker;" GIL, "[GIL]", "worker"},
    {PY_THREAD "py:pool;" PY_GET GIL, "[GIL]", "pool"},
    {PY_THREAD "py:worker;" SEMAPHORE, "futex", "worker"},
    {PY_THREAD "py:pool;py:Queue.get" PY_LIB "queue.py;py:Condition.__enter__" PY_LIB
               "threading.py;" SEMAPHORE,
     "Queue.get", "pool"},
    {PY_THREAD "py:get_connection;" PY_GET SEMAPHORE, "Queue.get", "get_connection"},
    {MAIN "py:total;py:Future.result" PY_LIB "concurrent/futures/_base.py;py:Condition.wait" PY_LIB
          "threading.py;" SEMAPHORE,
     "Future.result", "total"},
    {MAIN "py:price;py:SocketIO.readinto" PY_LIB "socket.py;c:recv", "recv", "price"},
    {J_POOL "j:shop.Cart.add;" J_UTIL "locks.ReentrantLock.lock;" J_UTIL
            "locks.AbstractQueuedSynchronizer.acquire;" J_PARK,
     "java.util.concurrent.locks.ReentrantLock.lock", "shop.Cart.add"},
    {J_POOL "j:shop.Worker.loop;c:pthread_cond_wait" FUTEX, "pthread_cond_wait",
     "shop.Worker.loop"},
    {THREAD "rb:Shop#worker;c:pthread_cond_wait", "pthread_cond_wait", "Shop#worker"},
    {THREAD "rb:Shop#worker;rb:Thread::Mutex#synchronize@[ruby];c:pthread_cond_wait",
     "Thread::Mutex#synchronize", "Shop#worker"},
    {MAIN "js:build;js:spawnSync@node:child_process" EPOLL, "epoll_wait", "build"},
    {BACKEND "LockRelationOid;LockAcquireExtended;?5;ProcSleep;WaitLatch;WaitEventSetWait" EPOLL,
     "epoll_wait", "ProcSleep"},
    {BACKEND "CommitTransactionCommand;SyncRepWaitForLSN;WaitLatch;WaitEventSetWait" EPOLL,
     "epoll_wait", "SyncRepWaitForLSN"},
    {BACKEND "PortalRun;?5;?6;pg_sleep;WaitLatch" EPOLL, "epoll_wait", "PortalRun"},
    {"[truncated];WaitLatch;WaitEventSetWait" EPOLL, "epoll_wait", "WaitEventSetWait"},
    {THREAD "worker;c:pthread_mutex_lock;c:?5" FUTEX, "pthread_mutex_lock", "worker"},
    {THREAD "worker;c:___pthread_mutex_lock;c:__lll_lock_wait;k:?", "pthread_mutex_lock", "worker"},
    {"clone3;start_thread;worker;pthread_mutex_lock;__lll_lock_wait", "pthread_mutex_lock",
     "worker"},
    {THREAD "worker;c:sem_wait;c:?5" FUTEX, "sem_wait", "worker"},
    {THREAD "worker;c:__new_sem_wait_slow64.constprop.0", "sem_wait", "worker"},
    {THREAD "worker;c:?6;c:?5" FUTEX, "futex", "worker"},
    {THREAD "worker;c:malloc;c:?5" FUTEX, "malloc", "worker"},
    {THREAD "worker;c:flock", "flock", "worker"},
    {THREAD "event_loop;c:fsync", "fsync", "event_loop"},
    {MAIN "c:read;k:__x64_sys_read;k:filemap_read", "read", "main"},
    {THREAD "worker;scan;k:asm_exc_page_fault;k:filemap_fault", "[page fault]", "scan"},
    {THREAD "worker_loop;look_up_price;c:recv", "recv", "look_up_price"},
    {MAIN "take_a_nap;c:nanosleep;c:clock_nanosleep", "nanosleep", "take_a_nap"},
    {THREAD "retry_loop;c:usleep", "usleep", "retry_loop"},
    {THREAD "worker;get_connection;queue_pop;c:pthread_cond_wait", "pthread_cond_wait",
     "queue_pop"},
    {THREAD "Cart.add;java.util.concurrent.locks.ReentrantLock.lock;" JAVA_PARK,
     "pthread_cond_wait", "java.util.concurrent.locks.ReentrantLock.lock"},
    {THREAD "shop::worker;std::sys::Mutex::lock_contended;c:syscall" FUTEX,
     "std::sys::Mutex::lock_contended", "shop::worker"},
    {"[truncated];?1", "?1", ""},
};

/* Changes nothing if the frame is native. */
static void place_in_language(struct profile *profile, char *frame,
                              struct code_location *location) {
    static const char *const prefixes[LANGUAGES] = {"", "py:", "j:", "js:", "php:", "rb:"};
    for (enum language language = LANGUAGE_PYTHON; language < LANGUAGES; language++) {
        if (!after_prefix(frame, prefixes[language]))
            continue;
        char *file = frame + strlen(prefixes[language]);
        *location = (struct code_location){.flags = LOCATION_LANGUAGE, .language = language};
        location->sym = strings_intern(&profile->strings, strsep(&file, "@"));
        location->dso = strings_intern(&profile->strings, file ?: "/srv/shop");
    }
}

static uint32_t add_stack(struct profile *profile, const char *stack) {
    struct path path = {UINT32_MAX, UINT32_MAX};
    path.parent = table_intern(&profile->paths, &path);
    AUTO_FREE char *copy = xstrdup(stack);
    for (char *rest = copy, *frame; (frame = strsep(&rest, ";"));) {
        const char *kernel = after_prefix(frame, "k:"), *library = after_prefix(frame, "c:");
        const char *name = kernel ?: library ?: frame;
        struct code_location location = {
            .dso = strings_intern(&profile->strings, library ? "/lib/libc.so.6" : "/bin/app"),
            .flags = (kernel ? LOCATION_KERNEL : 0) | (*name == '?' ? LOCATION_UNNAMED : 0) |
                     (*name == '[' ? LOCATION_MARKER : 0)};
        location.sym = strings_intern(&profile->strings, name);
        place_in_language(profile, frame, &location);
        path.location = table_intern(&profile->locations, &location);
        path.parent = table_intern(&profile->paths, &path);
    }
    return path.parent;
}

static void check(const struct example *example, bool is_idle) {
    AUTO(profile_freep) struct profile *profile = xnew(struct profile, 1);
    uint32_t path = add_stack(profile, example->stack);
    AUTO(wait_sites_free) struct wait_sites sites = wait_sites_make(profile);
    struct wait_site site = wait_sites_find(&sites, path);
    const char *call = wait_sites_text(&sites, site.name.call);
    const char *caller = wait_sites_text(&sites, site.name.callers[0]);
    if (site.is_idle != is_idle || !streq(call, example->call) || !streq(caller, example->caller))
        fail_msg("%s is %s in %s, %s", example->stack, call, caller,
                 site.is_idle ? "idle" : "not idle");
    assert_false(wait_is_idle(&sites, (struct stack_state){path, WALL_BLOCKED, WAIT_DISK}));
    assert_false(wait_is_idle(&sites, (struct stack_state){path, WALL_RUNNABLE}));
}

static void waits_for_work_are_idle(void **state) {
    for (size_t i = 0; i < ARRAY_LEN(idle); i++)
        check(&idle[i], true);
}

static void whatever_may_hold_work_up_is_not(void **state) {
    for (size_t i = 0; i < ARRAY_LEN(stalls); i++)
        check(&stalls[i], false);
}

static void any_name_can_be_judged(void **state) {
    static const char alphabet[] = "aB$ :.<>(){}_1\xff@|";
    uint64_t seed = 1;
    for (size_t length = 1; length < 2000; length += 1 + length / 50) {
        AUTO(buffer_free) struct buffer name = {};
        size_t kinds = 2 + test_random(&seed) % (sizeof(alphabet) - 2);
        while (name.len < length)
            buffer_put_u8(&name, (uint8_t)alphabet[test_random(&seed) % kinds]);
        AUTO_FREE char *stack = xasprintf("%s;c:fsync", buffer_text(&name));
        check(&(struct example){stack, "fsync", buffer_text(&name)}, false);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(waits_for_work_are_idle),
        cmocka_unit_test(whatever_may_hold_work_up_is_not),
        cmocka_unit_test(any_name_can_be_judged),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
