/* Touches 200 pages with its first instructions, and exits. It has no loader and no start-up code,
 * so it is over before anything that was not waiting for it could notice. */
#include <unistd.h>

/* Together they are smaller than a huge page, which one fault would fill. */
#define PAGES 200
#define PAGE_BYTES 4096

void begin(void);

void begin(void) {
    static volatile struct { char bytes[PAGE_BYTES]; } pages[PAGES] __attribute__((used));
    for (int i = 0; i < PAGES; i++)
        pages[i].bytes[0] = 1;
    _exit(0);
}
