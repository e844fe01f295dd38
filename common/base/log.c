#include "base/log.h"

#include <stdarg.h>
#include <stdio.h>
#include <sys/stat.h>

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

void log_line(int priority, const char *format, ...) {
    char message[2048];
    va_list args;
    va_start(args, format);
    vsnprintf(message, sizeof(message), format, args);
    va_end(args);

    AUTO(buffer_free) struct buffer line = {};
    if (stderr_is_journal())
        buffer_printf(&line, "<%d>", priority);
    else
        buffer_printf(&line, "%s: %s", program_invocation_short_name,
                      priority == LOG_WARNING ? "warning: " : "");
    text_append_printable(&line, message);
    buffer_put_u8(&line, '\n');
    (void)file_write_all(STDERR_FILENO, line.data, line.len);
}
