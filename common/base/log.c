#include "base/log.h"

#include <stdarg.h>
#include <stdio.h>
#include <sys/stat.h>

/* The place would always be this file. */
#define SD_JOURNAL_SUPPRESS_LOCATION
#include <systemd/sd-journal.h>

#include "base/file.h"
#include "base/text.h"

/* systemd names the stream that it reads as DEVICE:INODE. */
static bool stderr_is_journal(void) {
    const char *stream = getenv("JOURNAL_STREAM");
    struct stat st;
    if (!stream || fstat(STDERR_FILENO, &st) < 0)
        return false;
    char ours[48];
    snprintf(ours, sizeof(ours), "%ju:%ju", (uintmax_t)st.st_dev, (uintmax_t)st.st_ino);
    return streq(stream, ours);
}

static int send_to_journal(int priority, const char *session, const char *message) {
    AUTO(buffer_free) struct buffer name = {};
    text_append_printable(&name, session ?: "");
    /* A NULL format ends the fields. */
    return sd_journal_send("MESSAGE=%s", message, "PRIORITY=%d", priority, "SYSLOG_FACILITY=%d",
                           LOG_FAC(LOG_DAEMON), session ? "PERFD_SESSION=%s" : NULL,
                           buffer_text(&name), NULL);
}

void log_session(int priority, const char *session, const char *format, ...) {
    char text[2048];
    va_list args;
    va_start(args, format);
    vsnprintf(text, sizeof(text), format, args);
    va_end(args);

    AUTO_FREE char *whole = session ? xasprintf("session %s: %s", session, text) : xstrdup(text);
    AUTO(buffer_free) struct buffer message = {};
    text_append_printable(&message, whole);
    if (stderr_is_journal() && send_to_journal(priority, session, buffer_text(&message)) >= 0)
        return;
    AUTO_FREE char *line =
        xasprintf("%s: %s%s\n", program_invocation_short_name,
                  priority == LOG_WARNING ? "warning: " : "", buffer_text(&message));
    (void)file_write_all(STDERR_FILENO, line, strlen(line));
}
