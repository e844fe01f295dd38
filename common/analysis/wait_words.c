#include "analysis/wait_words.h"

#include <ctype.h>
#include <fnmatch.h>

/* Only so much of a name is looked at, once its arguments are gone. */
#define MAX_NAME_BYTES 512

/* Each list is of phrases, with a bar after each. A `$` stands for the name's end. */
static const char wrapper_words[] =
    "acquire|await|block|broadcast|call|check|clock|cond|condition|condvar|contended|do|epoll|"
    "epollwait|event|for|futex|futexsleep|futexwakeup|impl|inner|internal|io|latch|linux|lock|m|"
    "monitor|mutex|nanos|nanosleep|node|notesleep|notetsleep|notetsleepg|notewakeup|notify|object|"
    "one|all|os|park|parker|pg|platform|poll|posix|post|raw|read|recv|runtime|rwlock|safepoint|"
    "select|"
    "sem|semaphore|set|signal|sleep|std|support|sys|syscall|this|thread|timed|timedwait|timeout|"
    "unix|unlock|unpark|unsafe|until|usleep|uv|variable|wait|wake|without|";
static const char wrappers[] = "managed block|unmanaged block|interpreter|call stub|";
static const char not_locks[] = "lock support|";
static const char stalls[] =
    "lock|locks|rdlock|wrlock|rwlock|lwlock|spinlock|flock|mutex|sem|semaphore|acquire|"
    "monitorenter|"
    "monitor enter|barrier|borrow|get connection|future|promise|complete|completion|finish|done|"
    "drain|sync|fsync|flush|commit|transaction|write|send|put|push|enqueue|submit|connect|resolve|"
    "reply|response|result|query|exec|rpc|retry|backoff|throttle|handle request|process request|"
    "serve request|wait io|gcstopm|";
static const char work_verbs[] = "get|next|take|pop|for|await|wait|read|recv|receive|process|";
static const char work_nouns[] =
    "work|job|jobs|task|tasks|request|requests|command|commands|events|client|clients|signal|";
static const char seekers[] =
    "idle|dequeue|loop $|main $|worker $|take $|pop $|dispatch $|serve $|forever $|supervise|"
    "supervisor|queue get|queue wait|queue remove|queue poll|channel recv|receiver recv|"
    /* Go's scheduler, with no goroutine to run. */
    "stopm|stoplockedm|sysmon|netpoll|template thread|signal recv|";
static const char dispatcher_words[] =
    "main|module|run|start|thread|worker|loop|event|events|serve|server|dispatch|dispatcher|handle|"
    "handler|process|call|invoke|apply|exec|execute|eval|wrapper|wrap|lambda|anonymous|do|on|emit|"
    "request|command|callback|cb|task|job|next|step|one|once|and|internal|inner|impl|stub|"
    "interpreter|unknown|";
static const char locking_calls[] =
    "mutex|mtx|monitorenter|monitor "
    "enter|lock|rwlock|flock|lockf|fcntl|barrier|atomic|sync|fsync|fdatasync|msync|";
static const char listening_calls[] =
    "epoll|epollwait|accept|pause|sigwait|sigwaitinfo|sigtimedwait|sigsuspend|";
static const char idling_calls[] =
    "cond|cnd|condition|futex|syscall|join|poll|ppoll|select|pselect|read|readv|recv|recvfrom|"
    "recvmsg|recvmmsg|fgets|fread|getline|getdelim|getc|getchar|msgrcv|mq|sleep|usleep|nanosleep|"
    "waitpid|waitid|";
static const char kernel_stalls[] =
    "io schedule|folio|filemap|page|fault|mutex|rwsem|lock|fuse|nfs|rpc|";

static const char *const thread_starts[] = {
    "_start",      "*start_thread",       "__libc_start_*",   "*clone",
    "*clone3",     "*thread_start*",      "*::call_once*",    "*begin_short_backtrace*",
    "std::rt::*",  "std::panic*",         "*std::thread::_*", "thread_native_entry*",
    "*::call_run", "*thread_main_inner*", "runtime.mstart*",  "ConcurrentGCThread::run",
};

/* In lower case, with a space before and after each word, and then a `$` and a space. */
struct words {
    char text[2 * MAX_NAME_BYTES + 4];
};

/* Leaves out what is in brackets, and what compilers add to the name of a function's copy. */
static size_t strip_name(const char *name, char bare[MAX_NAME_BYTES]) {
    static const char *const endings[] = {".isra", ".constprop", ".part.",   ".cold",
                                          ".abi0", ".llvm.",     ".lto_priv"};
    size_t length = 0, depth = 0;
    for (; *name && *name != '@' && length < MAX_NAME_BYTES - 1; name++) {
        if (strchr("<([{", *name))
            depth++;
        else if (strchr(">)]}", *name))
            depth -= depth > 0;
        else if (depth == 0)
            bare[length++] = *name;
    }
    bare[length] = '\0';
    for (size_t i = 0; i < ARRAY_LEN(endings); i++) {
        const char *ending = strstr(bare, endings[i]);
        length = ending ? MIN(length, (size_t)(ending - bare)) : length;
    }
    return length;
}

static bool ends_part(char character) {
    return strchr(":./; ", character);
}

static struct words split_name(const char *name) {
    char bare[MAX_NAME_BYTES];
    size_t end = strip_name(name, bare), start = end;
    for (int part = 0; part < 2; part++) {
        while (start > 0 && ends_part(bare[start - 1]))
            start--;
        while (start > 0 && !ends_part(bare[start - 1]))
            start--;
    }
    struct words words = {" "};
    size_t length = 1;
    for (size_t i = start; i < end; i++) {
        int own = (unsigned char)bare[i], before = i > start ? (unsigned char)bare[i - 1] : 0;
        bool begins = isupper(own) && (islower(before) || islower((unsigned char)bare[i + 1]));
        bool is_letter = isascii(own) && isalpha(own);
        if ((begins || !is_letter) && words.text[length - 1] != ' ')
            words.text[length++] = ' ';
        if (is_letter)
            words.text[length++] = (char)tolower(own);
    }
    length -= words.text[length - 1] == ' ';
    memcpy(words.text + length, " $ ", sizeof(" $ "));
    return words;
}

/* If `text` starts with one of the phrases, what follows it and its space; or else NULL. */
static const char *after_phrase(const char *text, const char *phrases) {
    for (const char *at = phrases; *text && (at = strchr(at, *text)); at++) {
        size_t length = 0;
        if (at > phrases && at[-1] != '|')
            continue;
        while (at[length] != '|' && at[length] == text[length])
            length++;
        if (at[length] == '|' && text[length] == ' ')
            return text + length + 1;
    }
    return NULL;
}

#define foreach_word(word, words)                                                                  \
    for (const char *(word) = (words)->text + 1; *(word) != '$'; (word) = strchr(word, ' ') + 1)

static bool has_phrase(const struct words *words, const char *phrases) {
    foreach_word(word, words) {
        if (after_phrase(word, phrases))
            return true;
    }
    return false;
}

static bool has_only(const struct words *words, const char *phrases) {
    foreach_word(word, words) {
        if (!after_phrase(word, phrases))
            return false;
    }
    return words->text[1] != '$';
}

static bool seeks_work(const struct words *words) {
    foreach_word(word, words) {
        const char *next = after_phrase(word, work_verbs);
        if (next && after_phrase(next, work_nouns))
            return true;
    }
    /* Everything that a program does is under its `main`. */
    return has_phrase(words, seekers) && !has_only(words, "main|runtime|");
}

static unsigned call_trait(const struct words *words) {
    if (has_phrase(words, locking_calls))
        return NAME_LOCKS;
    if (has_phrase(words, listening_calls))
        return NAME_LISTENS;
    return has_phrase(words, idling_calls) || has_only(words, "wait|") ? NAME_MAY_IDLE : 0;
}

unsigned name_traits(const char *name) {
    for (size_t i = 0; i < ARRAY_LEN(thread_starts); i++)
        if (fnmatch(thread_starts[i], name, 0) == 0)
            return NAME_STARTS;
    struct words words = split_name(name);
    return (has_only(&words, wrapper_words) || has_phrase(&words, wrappers) ? NAME_WRAPS : 0) |
           (has_phrase(&words, stalls) && !has_phrase(&words, not_locks) ? NAME_STALLS : 0) |
           (seeks_work(&words) ? NAME_SEEKS_WORK : 0) |
           (has_only(&words, dispatcher_words) ? NAME_DISPATCHES : 0) |
           (has_phrase(&words, "sleep|delay|") ? NAME_SLEEPS : 0) | call_trait(&words);
}

bool name_may_listen(const char *name) {
    struct words words = split_name(name);
    return has_phrase(&words, listening_calls);
}

bool kernel_name_stalls(const char *name) {
    struct words words = split_name(name);
    return has_phrase(&words, kernel_stalls);
}

const char *library_call_name(const char *name) {
    static const char *const prefixes[] = {"_", "GI_", "libc_", "IO_", "new_"};
    /* The function that was called jumps to these, and leaves no frame. */
    static const struct {
        const char *start, *call;
    } inner[] = {{"sem_wait_slow", "sem_wait"},
                 {"pthread_clockjoin_ex", "pthread_join"},
                 {"pthread_timedjoin_ex", "pthread_join"},
                 {"pthread_mutex_unlock_", "pthread_mutex_unlock"},
                 {"pthread_mutex_lock_full", "pthread_mutex_lock"}};
    for (size_t i = 0; i < ARRAY_LEN(prefixes);) {
        const char *rest = after_prefix(name, prefixes[i]);
        name = rest && *rest ? rest : name;
        i = rest && *rest ? 0 : i + 1;
    }
    for (size_t i = 0; i < ARRAY_LEN(inner); i++)
        if (after_prefix(name, inner[i].start))
            return inner[i].call;
    return name;
}

const char *kernel_call_name(const char *name) {
    static const char *const prefixes[] = {"__x64_sys_", "__arm64_sys_", "__ia32_sys_", "__do_sys_",
                                           "__se_sys_"};
    const char *call = NULL;
    for (size_t i = 0; !call && i < ARRAY_LEN(prefixes); i++)
        call = after_prefix(name, prefixes[i]);
    return call;
}
