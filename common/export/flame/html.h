/* The one page, which the build makes of common/export/page. Saved, it has its data inside. Without
 * that, it asks the server that it came from. */
#pragma once

extern const char embedded_page_html[];

/* The page's Content-Security-Policy, to be freed. */
char *flame_page_policy(void);
