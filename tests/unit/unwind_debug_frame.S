/* A second object, because all of one object's rules go to the same section. */
#define DEBUG_FRAME
#include "unwind_subjects.S"
