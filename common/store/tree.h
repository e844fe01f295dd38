/* The files of a stored session, wherever they are kept. Paths are relative to the session's
 * directory. Any thread may read. */
#pragma once

#include "base/cursor.h"
#include "base/vec.h"

struct tree;

/* Bytes that stay readable until they are released, even if their file is deleted. */
struct tree_file {
    struct cursor bytes;
    bool mapped;
};

struct tree_ops {
    /* Both return -ENOENT for what is not there. */
    int (*list)(struct tree *tree, const char *path, void (*visit)(void *context, const char *name),
                void *context);
    int (*open)(struct tree *tree, const char *path, struct tree_file *ret);
    void (*free)(struct tree *tree);
    /* May be NULL. Until the tree is freed, tree_lock_slices() fails for everybody. */
    void (*hold)(struct tree *tree);
};

struct tree {
    const struct tree_ops *ops;
};

/* Takes over the descriptor. */
struct tree *tree_from_directory(int dir_fd);

/* The descriptor of a tree from tree_from_directory(). The tree keeps it. */
int tree_directory_fd(const struct tree *tree);

/* For whoever deletes slices that others have taken the place of, which a query that has already
 * listed them would miss. Returns a descriptor to close afterwards, or -EAGAIN while one may have.
 */
int tree_lock_slices(int session_fd);

void tree_file_release(struct tree_file *file);
