#include "runtime/reader/runtimes.h"

#include <fnmatch.h>
#include <limits.h>

#include "base/path.h"
#include "runtime/hotspot/hotspot.h"
#include "runtime/php/php.h"
#include "runtime/python/python.h"
#include "runtime/ruby/ruby.h"
#include "runtime/v8/v8.h"

static const struct runtime_ops *const runtimes[LANGUAGES] = {
#if PERFD_RUNTIMES
    [LANGUAGE_PYTHON] = &python_ops, [LANGUAGE_JAVA] = &hotspot_ops,
    [LANGUAGE_JAVASCRIPT] = &v8_ops, [LANGUAGE_PHP] = &php_ops,
    [LANGUAGE_RUBY] = &ruby_ops,
#endif
};

const struct runtime_ops *runtime_of_language(uint64_t language) {
    return language < LANGUAGES ? runtimes[language] : NULL;
}

enum language language_of_path(const char *path) {
    const char *name = basename(path);
    char plain[NAME_MAX + 1] = {};
    memcpy(plain, name, MIN(path_length_undeleted(name), NAME_MAX));
    for (enum language language = 0; language < LANGUAGES; language++)
        for (size_t i = 0; runtimes[language] && runtimes[language]->file_names[i]; i++)
            if (plain[0] == runtimes[language]->file_names[i][0] &&
                fnmatch(runtimes[language]->file_names[i], plain, 0) == 0)
                return language;
    return LANGUAGE_NATIVE;
}

enum language language_of_image(const struct image *image) {
    for (enum language language = 0; language < LANGUAGES; language++)
        if (runtimes[language] && image_table_has_name(image, runtimes[language]->marker))
            return language;
    return LANGUAGE_NATIVE;
}
