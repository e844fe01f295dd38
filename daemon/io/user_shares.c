#include "io/user_shares.h"

#include <stdio.h>
#include <sys/stat.h>

/* The files inside belong to root if the process is not dumpable, but the directory does not. */
uint32_t process_user(int32_t pid) {
    char path[32];
    struct stat status;
    snprintf(path, sizeof(path), "/proc/%d", pid);
    return stat(path, &status) < 0 ? UNKNOWN_USER : status.st_uid;
}

void user_shares_add(struct user_shares *shares, uint32_t user, ptrdiff_t amount) {
    __auto_type entry = table_put(&shares->users, &user, NULL);
    shares->ordinary += user ? (size_t)amount : 0;
    if ((entry->amount += (size_t)amount) == 0)
        table_remove(&shares->users, entry);
}

size_t user_shares_own(const struct user_shares *shares, uint32_t user) {
    __auto_type entry = table_find(&shares->users, &user);
    return entry ? entry->amount : 0;
}

size_t user_shares_load(const struct user_shares *shares, uint32_t user) {
    return MAX(user_shares_own(shares, user), user ? shares->ordinary * 2 / 3 : 0);
}

void user_shares_free(struct user_shares *shares) {
    table_free(&shares->users);
}
