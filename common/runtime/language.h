/* The languages whose frames perfd can name. The numbers are stored. */
#pragma once

enum language {
    LANGUAGE_NATIVE,
    LANGUAGE_PYTHON,
    LANGUAGE_JAVA,
    LANGUAGE_JAVASCRIPT,
    LANGUAGE_PHP,
    LANGUAGE_RUBY,
    LANGUAGES
};

static inline const char *language_name(enum language language) {
    static const char *const names[LANGUAGES] = {"native",     "python", "java",
                                                 "javascript", "php",    "ruby"};
    return names[language < LANGUAGES ? language : LANGUAGE_NATIVE];
}
