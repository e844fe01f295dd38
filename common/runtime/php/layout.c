#include "runtime/php/layout.h"

#define API_8_2 20220829
#define API_8_3 20230831

static const struct php_layout layouts[] = {
#include "runtime/php/layouts.inc"
};

/* 8.3 has no row of its own, and is read with that of 8.2; see docs/runtimes/php.md. */
const struct php_layout *php_layout_find(uint32_t api) {
    for (size_t i = 0; i < ARRAY_LEN(layouts); i++)
        if (layouts[i].api == api)
            return &layouts[i];
    return api == API_8_3 ? php_layout_find(API_8_2) : NULL;
}
