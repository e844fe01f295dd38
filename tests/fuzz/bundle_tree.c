/* A bundle as a session's directory. */
#include "bundle.h"

struct bundle_tree {
    struct tree tree;
    const struct bundle *bundle;
};

static int list_files(struct tree *tree, const char *path,
                      void (*visit)(void *context, const char *name), void *context) {
    const struct bundle *bundle = container_of(tree, struct bundle_tree, tree)->bundle;
    AUTO_FREE char *prefix = xasprintf("%s/", path);
    char *names[BUNDLE_MAX_FILES];
    size_t count = 0;
    for (size_t i = 0; i < bundle->count; i++) {
        const char *rest = after_prefix(bundle->files[i].path, prefix);
        if (!rest)
            continue;
        names[count] = text_of(cursor_over(rest, strcspn(rest, "/")));
        size_t first = 0;
        while (!streq(names[first], names[count]))
            first++;
        if (first == count++)
            visit(context, names[first]);
    }
    for (size_t i = 0; i < count; i++)
        free(names[i]);
    return count ? 0 : -ENOENT;
}

static int open_file(struct tree *tree, const char *path, struct tree_file *ret) {
    struct cursor file = bundle_find(container_of(tree, struct bundle_tree, tree)->bundle, path);
    if (!file.at)
        return -ENOENT;
    *ret = (struct tree_file){cursor_over(xmemdup(file.at, file.left), file.left)};
    return 0;
}

static void free_tree(struct tree *tree) {
    free(container_of(tree, struct bundle_tree, tree));
}

struct tree *bundle_tree(const struct bundle *bundle) {
    static const struct tree_ops ops = {list_files, open_file, free_tree};
    struct bundle_tree *tree = xnew(struct bundle_tree, 1);
    *tree = (struct bundle_tree){{&ops}, bundle};
    return &tree->tree;
}
