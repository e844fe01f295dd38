/* Whole queries, whose replies are checked against the interface. */
#pragma once

#include "fuzz.h"
#include "protocol/interface.h"
#include "query/source.h"

const struct interface *perfd_interface(void);

/* `parameters` have passed the interface's check. The query may fail, but must then say why. What
 * it exports is appended to `exported`, which may be NULL. */
void put_call(struct source *source, const char *method, json_object *parameters,
              struct buffer *exported);

/* Between them, the questions take every method and export format. */
struct question {
    const char *method, *parameters;
};

extern const struct question questions[];
extern const size_t question_count;

/* Any number stands for some question. */
void put_question(struct source *source, size_t number);

/* With a question's number, asks for perf.data to be read from a pipe. */
#define AS_PIPE 0x80
