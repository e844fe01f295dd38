/* The MD5 that DWARF 5 can have for each source file of a unit, which libdw does not give. */
#pragma once

#include "base/cursor.h"
#include "base/md5.h"
#include "base/vec.h"

typedef VEC(struct md5) md5_list;

/* `table` starts at the header of the unit's line table. Sets `out` to one for each of its files,
 * or to none. */
void source_checksums_read(struct cursor table, md5_list *out);
