/* Anyone can copy a build id or forge a CRC, and in a mount namespace of their own can put any file
 * at any path. So those only tell builds apart. What makes a debug file believable is its owner,
 * who must be able to change the code itself. */
#include <elf.h>
#include <linux/magic.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/vfs.h>

#include "base/clock.h"
#include "base/cursor.h"
#include "base/file.h"
#include "base/intern.h"
#include "base/path.h"
#include "base/text.h"
#include "debuginfo/debug.h"
#include "debuginfo/file_access.h"
#include "debuginfo/other_roots.h"
#include "elf/vdso.h"

#define DEBUG_ROOT "/usr/lib/debug"

struct split_id {
    uint64_t device, inode;
};

struct hunt {
    const struct debug_search *search;
    int own_root_fd;
    struct file_access file_access; /* knows the code, if it was found */
    struct debug_traits traits;     /* of `found->fd` */
    struct debug_files *found;
    TABLE(struct { struct split_id key; }) splits;
    size_t split_bytes;
    bool has_met_build; /* some file had the build id, if perhaps nothing of use */
};

/* An O_PATH descriptor, or a negative number. */
static int open_path(struct hunt *hunt, int root_fd, const char *path) {
    if (hunt->search->is_restricted)
        return file_access_open(&hunt->file_access, root_fd, path);
    return root_fd == hunt->own_root_fd ? open(path, O_PATH | O_CLOEXEC)
                                        : path_open(&(struct path_walk){root_fd}, path);
}

static int reopen(int fd) {
    return open(path_of_fd(fd).text, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
}

static void add_path(struct strings *paths, char *path) {
    strings_intern(paths, path);
    free(path);
}

static void add_by_id(struct strings *paths, const char *root, const char *below,
                      const struct build_id *id, const char *suffix) {
    if (!root || id->size_bytes < 2)
        return;
    AUTO(buffer_free) struct buffer rest = {};
    text_append_hex(&rest, id->bytes + 1, id->size_bytes - 1);
    add_path(paths, xasprintf("%s%s/.build-id/%02x/%s%s", root, below, id->bytes[0],
                              buffer_text(&rest), suffix));
}

static void add_under(struct strings *paths, const struct debug_search *search, const char *root) {
    const char *path = search->path, *name = search->link.name;
    add_by_id(paths, root, DEBUG_ROOT, &search->build_id, ".debug");
    if (!root || path[0] != '/' || !name[0] || strchr(name, '/'))
        return;
    int length = (int)(strrchr(path, '/') - path);
    if (!streq(path + length + 1, name))
        add_path(paths, xasprintf("%s%.*s/%s", root, length, path, name));
    add_path(paths, xasprintf("%s%.*s/.debug/%s", root, length, path, name));
    add_path(paths, xasprintf("%s" DEBUG_ROOT "%.*s/%s", root, length, path, name));
}

static void list_places(struct strings *paths, const struct debug_search *search) {
    add_under(paths, search, search->symfs);
    add_under(paths, search, "");
    add_by_id(paths, search->cache, "", &search->build_id, "/debug");
    if (search->wants_lines)
        add_by_id(paths, search->cache, "", &search->build_id, "/elf");
}

bool debug_may_find(const struct debug_search *search) {
    if (search->wants_lines || (search->debuginfod && search->build_id.size_bytes))
        return true;
    AUTO(strings_free) struct strings paths = {};
    list_places(&paths, search);
    vec_foreach(path, &paths.all) {
        AUTO_CLOSE int fd = path_open_cached(path->text);
        if (fd != -ENOENT)
            return true;
    }
    return false;
}

/* Linux's headers have it only since 5.17. */
#ifndef FUSE_SUPER_MAGIC
#define FUSE_SUPER_MAGIC 0x65735546
#endif

static bool is_believable(const struct hunt *hunt, int fd, const struct stat *status) {
    if (hunt->search->trusts_anyone)
        return true;
    /* A user's own file system can claim any owner. */
    struct statfs fs;
    if (fstatfs(fd, &fs) < 0 ||
        (fs.f_type == FUSE_SUPER_MAGIC &&
         !(hunt->file_access.knows_code && status->st_dev == hunt->file_access.code.st_dev)))
        return false;
    return !(status->st_mode & (S_IWGRP | S_IWOTH)) &&
           (status->st_uid == 0 || status->st_uid == geteuid() ||
            (hunt->file_access.knows_code && status->st_uid == hunt->file_access.code.st_uid));
}

static int ignore(struct hunt *hunt, const char *path, const char *why) {
    if (!hunt->found->obstacle.message[0])
        error_set(&hunt->found->obstacle, ERROR_FAILED, "%s was ignored, as %s", path, why);
    return -1;
}

/* A descriptor to read from, or -1. */
static int open_believable(struct hunt *hunt, int root_fd, const char *path) {
    AUTO_CLOSE int held = open_path(hunt, root_fd, path);
    struct stat status;
    if (held < 0 || fstat(held, &status) < 0 || !S_ISREG(status.st_mode))
        return -1;
    if (hunt->search->is_restricted && !file_access_may_read(&hunt->file_access, &status))
        return ignore(hunt, path, "you may not read it; give it mode 644");
    if (!is_believable(hunt, held, &status))
        return ignore(hunt, path,
                      "another user could have written it; give it to root, with mode 644");
    int fd = reopen(held);
    return fd < 0 ? ignore(hunt, path, "it may not be read") : fd;
}

static bool same_build(const struct build_id *a, const struct build_id *b) {
    return memcmp(a, b, sizeof(*a)) == 0;
}

static bool is_satisfied(const struct hunt *hunt) {
    return hunt->search->wants_lines ? hunt->found->has_lines : hunt->found->fd >= 0;
}

/* Takes over `given_fd`, which may be negative. */
static void consider(struct hunt *hunt, int given_fd, const char *path, bool is_the_code) {
    const struct debug_search *search = hunt->search;
    AUTO_CLOSE int fd = given_fd;
    if (fd < 0)
        return;
    bool by_crc = !is_the_code && search->build_id.size_bytes == 0;
    struct debug_traits traits;
    enum probe_depth depth = search->wants_code      ? PROBE_LINKS
                             : by_crc                ? PROBE_CRC
                             : search->skips_symbols ? PROBE_LINES
                                                     : PROBE_CONTENTS;
    if (debug_probe(search->confine, fd, depth, &traits) < 0) {
        ignore(hunt, path, "it is damaged; install it again");
    } else if (!same_build(&traits.build_id, &search->build_id) ||
               (by_crc && traits.crc != search->link.crc)) {
        ignore(hunt, path, "it is of another build than the one recorded");
    } else if (!search->wants_code && !(traits.has_lines && search->wants_lines) &&
               !(traits.has_symbols && hunt->found->fd < 0)) {
        hunt->has_met_build = true;
    } else {
        hunt->has_met_build = true;
        closep(&hunt->found->fd);
        hunt->found->fd = TAKE_FD(fd);
        hunt->found->has_lines = traits.has_lines && search->wants_lines;
        hunt->traits = traits;
    }
}

static uint64_t stamp_ns(struct timespec time) {
    return (uint64_t)time.tv_sec * NS_PER_SEC + (uint64_t)time.tv_nsec;
}

/* A table's key starts with these numbers. */
static bool has_key(const struct stat *status, const char *key) {
    AUTO_FREE char *start =
        xasprintf("%" PRIx64 "-%" PRIx64 "-%" PRIx64 "-%" PRIx64 "-%" PRIx64 "-",
                  (uint64_t)status->st_dev, (uint64_t)status->st_ino, (uint64_t)status->st_size,
                  stamp_ns(status->st_mtim), stamp_ns(status->st_ctim));
    return key && after_prefix(key, start);
}

/* Having run a file shows its lines, but its contents take the right to read it. */
static int open_mapped(struct hunt *hunt, int held, const struct stat *status, const char *path) {
    const struct debug_search *search = hunt->search;
    if (search->wants_code && search->is_restricted &&
        !file_access_may_copy(search->uid, path, status))
        return ignore(hunt, path, "you may not read it");
    return reopen(held);
}

/* The file at the recorded path may have the lines itself. If it is not the very file that ran, it
 * is judged as a debug file is. */
static void consider_code(struct hunt *hunt) {
    const struct debug_search *search = hunt->search;
    if (search->path[0] != '/')
        return;
    AUTO_FREE char *path = xasprintf("%s%s", search->symfs ?: "", search->path);
    AUTO_CLOSE int held = open(path, O_PATH | O_CLOEXEC);
    struct stat status;
    if (held < 0 || fstat(held, &status) < 0 || !S_ISREG(status.st_mode))
        return;
    if (has_key(&status, search->table_key))
        file_access_admit(&hunt->file_access, hunt->own_root_fd, path, &status);
    bool is_wanted = search->wants_lines || search->wants_code;
    if (is_wanted && hunt->file_access.knows_code)
        consider(hunt, open_mapped(hunt, held, &status, path), path, true);
    else if (is_wanted && (search->trusts_anyone || search->build_id.size_bytes))
        consider(hunt, open_believable(hunt, hunt->own_root_fd, path), path, true);
}

/* An ordinary user is shown only the container that has the very file that their process ran. */
static void consider_root(struct hunt *hunt, int root_fd, const struct strings *places) {
    const struct debug_search *search = hunt->search;
    AUTO_CLOSE int held = path_open(&(struct path_walk){root_fd}, search->path);
    struct stat status;
    if (held < 0 || fstat(held, &status) < 0 || !S_ISREG(status.st_mode))
        return;
    bool is_same = has_key(&status, search->table_key);
    if (!is_same && (search->is_restricted || !search->build_id.size_bytes))
        return;
    if (is_same)
        file_access_admit(&hunt->file_access, root_fd, search->path, &status);
    consider(hunt,
             is_same ? open_mapped(hunt, held, &status, search->path)
                     : open_believable(hunt, root_fd, search->path),
             search->path, true);
    vec_foreach(path, &places->all)
        if (!is_satisfied(hunt))
            consider(hunt, open_believable(hunt, root_fd, path->text), path->text, false);
}

/* For a file that is not where this process would find it. Another container of the same image will
 * do, and what stands in the way in one of some other image is not worth telling. */
static void consider_containers(struct hunt *hunt, const struct strings *places) {
    const char *path = hunt->search->path;
    struct error obstacle = hunt->found->obstacle;
    AUTO(other_roots_close) struct other_roots roots = other_roots_open(path);
    vec_foreach(root_fd, &roots.fds)
        if (!is_satisfied(hunt))
            consider_root(hunt, *root_fd, places);
    other_roots_close(&roots);
    if (!is_satisfied(hunt) && !hunt->file_access.knows_code && !hunt->search->is_restricted)
        roots = other_roots_open_layers(path);
    vec_foreach(root_fd, &roots.fds)
        if (!is_satisfied(hunt))
            consider_root(hunt, *root_fd, places);
    hunt->found->obstacle = obstacle;
    if (!obstacle.message[0] && !hunt->file_access.knows_code && !hunt->has_met_build &&
        access(path, F_OK) < 0 && errno == ENOENT)
        error_set(
            &hunt->found->obstacle, ERROR_FAILED,
            "it has been deleted, or was in a container that has ended; start one of the same "
            "image, or install a debug file under " DEBUG_ROOT "/.build-id");
}

static int fetch(struct hunt *hunt, const struct build_id *id) {
    if (!hunt->search->debuginfod || id->size_bytes == 0)
        return -1;
    struct error err;
    int fd = debuginfod_fetch(id, &err);
    if (fd < 0 && fd != -ENOENT)
        hunt->found->obstacle = err;
    return fd;
}

static void consider_alt(struct hunt *hunt, int given_fd) {
    AUTO_CLOSE int fd = given_fd;
    struct debug_traits traits;
    if (fd >= 0 && debug_probe(hunt->search->confine, fd, PROBE_LINKS, &traits) == 0 &&
        same_build(&traits.build_id, &hunt->traits.alt_id))
        hunt->found->alt_fd = TAKE_FD(fd);
}

static void find_alt(struct hunt *hunt) {
    const struct debug_traits *traits = &hunt->traits;
    struct debug_files *found = hunt->found;
    AUTO(strings_free) struct strings paths = {};
    AUTO_FREE char *real = realpath(path_of_fd(found->fd).text, NULL);
    const char *roots[] = {hunt->search->symfs ?: "", ""};
    for (size_t i = 0; i < ARRAY_LEN(roots); i++) {
        add_by_id(&paths, roots[i], DEBUG_ROOT, &traits->alt_id, ".debug");
        if (traits->alt_path[0] == '/')
            add_path(&paths, xasprintf("%s%s", roots[i], traits->alt_path));
    }
    if (traits->alt_path[0] != '/' && real)
        add_path(&paths,
                 xasprintf("%.*s/%s", (int)(strrchr(real, '/') - real), real, traits->alt_path));
    vec_foreach(path, &paths.all)
        if (found->alt_fd < 0)
            consider_alt(hunt, open_believable(hunt, hunt->own_root_fd, path->text));
    if (found->alt_fd < 0)
        consider_alt(hunt, fetch(hunt, &traits->alt_id));
    if (found->alt_fd < 0) {
        found->has_lines = false;
        error_set(&found->obstacle, ERROR_FAILED,
                  "part of the debug information is in %s; install that of the same build",
                  traits->alt_path);
    }
}

/* Takes over `path`. Which units the file holds is for its reader to find out, by their ids. */
static bool add_split(struct hunt *hunt, char *given_path) {
    AUTO_FREE char *path = given_path;
    AUTO_CLOSE int fd = path[0] == '/' ? open_believable(hunt, hunt->own_root_fd, path) : -1;
    struct stat status;
    char magic[SELFMAG];
    if (fd < 0 || fstat(fd, &status) < 0 || file_read_at(fd, magic, sizeof(magic), 0) < 0 ||
        memcmp(magic, ELFMAG, sizeof(magic)) != 0)
        return false;
    bool is_new;
    table_put(&hunt->splits, &((struct split_id){status.st_dev, status.st_ino}), &is_new);
    if (!is_new)
        return true;
    size_t size_bytes = (size_t)status.st_size;
    if (size_bytes > DEBUG_MAX_SPLIT_BYTES - hunt->split_bytes) {
        ignore(hunt, path, "the .dwo and .dwp files together take more than 4 GiB");
        return false;
    }
    AUTO(buffer_free) struct buffer contents = {};
    if (file_read_at(fd, buffer_room(&contents, size_bytes), size_bytes, 0) < 0)
        return false;
    hunt->split_bytes += contents.len = size_bytes;
    vec_push(&hunt->found->splits, TAKE(contents, (struct buffer){}));
    return true;
}

/* A package is named after the program, or after its debug file. */
static bool add_packages(struct hunt *hunt, const char *root, const char *debug_path) {
    const char *path = hunt->search->path;
    bool any = add_split(hunt, xasprintf("%s%s.dwp", root, path));
    any |= add_split(hunt, xasprintf("%s" DEBUG_ROOT "%s.dwp", root, path));
    any |= add_split(hunt, xasprintf("%s.dwp", debug_path));
    const char *suffix = strrchr(debug_path, '.');
    if (suffix && streq(suffix, ".debug"))
        any |= add_split(hunt, xasprintf("%.*s.dwp", (int)(suffix - debug_path), debug_path));
    return any;
}

/* Where it was compiled, and then beside the program. */
static bool add_object(struct hunt *hunt, const char *root, const char *directory,
                       const char *name) {
    const char *path = hunt->search->path;
    int length = (int)(basename(path) - path);
    bool any = add_split(hunt, xasprintf("%s%s/%s", root, name[0] == '/' ? "" : directory, name));
    any |= add_split(hunt, xasprintf("%s%.*s%s", root, length, path, name));
    return add_split(hunt, xasprintf("%s%.*s%s", root, length, path, basename(name))) || any;
}

/* True if there is some file for every unit that is wanted. */
static bool find_splits(struct hunt *hunt) {
    const struct debug_search *search = hunt->search;
    int fd = hunt->found->fd;
    AUTO(buffer_free) struct buffer list = {};
    if (search->confine)
        search->confine(debug_list_splits, fd, search, &list);
    else
        debug_list_splits(fd, search, &list);
    AUTO_FREE char *real = realpath(path_of_fd(fd).text, NULL);
    const char *roots[] = {"", search->symfs};
    bool has_package = false, has_all = true;
    for (size_t i = 0; list.len && i < ARRAY_LEN(roots) && roots[i]; i++)
        has_package |= add_packages(hunt, roots[i], real ?: "");
    for (struct cursor in = cursor_over(list.data, list.len); in.left;) {
        const char *directory = cursor_string(&in), *name = cursor_string(&in);
        bool any = has_package;
        for (size_t i = 0; i < ARRAY_LEN(roots) && roots[i]; i++)
            any |= add_object(hunt, roots[i], directory, name);
        has_all &= any;
    }
    table_free(&hunt->splits);
    return has_all;
}

static void find_code(struct hunt *hunt) {
    const struct debug_search *search = hunt->search;
    AUTO(strings_free) struct strings paths = {};
    add_by_id(&paths, search->cache, "", &search->build_id, "/elf");
    add_by_id(&paths, search->cache, "", &search->build_id, "/vdso");
    if (streq(search->path, VDSO_PATH) && search->build_id.size_bytes)
        consider(hunt, vdso_open_own(), "this machine's vDSO", true);
    consider_code(hunt);
    vec_foreach(path, &paths.all)
        if (!is_satisfied(hunt))
            consider(hunt, open_believable(hunt, hunt->own_root_fd, path->text), path->text, true);
    struct error obstacle = hunt->found->obstacle;
    if (!is_satisfied(hunt) && search->confine && search->path[0] == '/' &&
        !hunt->file_access.knows_code)
        consider_containers(hunt, &(struct strings){});
    if (!obstacle.message[0])
        error_set(&obstacle, ERROR_FAILED, "the file that ran is no longer at its path");
    hunt->found->obstacle = is_satisfied(hunt) ? (struct error){} : obstacle;
    file_access_free(&hunt->file_access);
}

void debug_find(const struct debug_search *search, struct debug_files *ret) {
    *ret = (struct debug_files){.fd = -1, .alt_fd = -1, .skips_symbols = search->skips_symbols};
    AUTO_CLOSE int own_root_fd = open("/", O_PATH | O_CLOEXEC);
    struct hunt hunt = {search, own_root_fd, {search->uid}, .found = ret};
    if (search->wants_code)
        return find_code(&hunt);
    struct stat code;
    if (search->code_fd < 0)
        consider_code(&hunt);
    else if (fstat(search->code_fd, &code) == 0)
        file_access_admit(&hunt.file_access, search->root_fd, search->path, &code);

    AUTO(strings_free) struct strings paths = {};
    list_places(&paths, search);
    const int roots[] = {search->root_fd, own_root_fd};
    for (size_t i = search->root_fd < 0; i < ARRAY_LEN(roots); i++)
        vec_foreach(path, &paths.all)
            if (!is_satisfied(&hunt))
                consider(&hunt, open_believable(&hunt, roots[i], path->text), path->text, false);
    /* Only the daemon's searches are confined, and only it records this machine's containers. */
    if (!is_satisfied(&hunt) && search->wants_lines && search->confine && search->path[0] == '/' &&
        !hunt.file_access.knows_code)
        consider_containers(&hunt, &paths);
    if (!is_satisfied(&hunt))
        consider(&hunt, fetch(&hunt, &search->build_id), "the file from debuginfod", false);
    if (ret->has_lines && hunt.traits.alt_id.size_bytes)
        find_alt(&hunt);
    if (is_satisfied(&hunt))
        ret->obstacle.message[0] = '\0';
    if (ret->has_lines && hunt.traits.has_splits && find_splits(&hunt))
        ret->obstacle.message[0] = '\0';
    file_access_free(&hunt.file_access);
}

void debug_files_close(struct debug_files *files) {
    closep(&files->fd);
    closep(&files->alt_fd);
    vec_foreach(contents, &files->splits)
        buffer_free(contents);
    vec_free(&files->splits);
}
