/* What each user's processes hold of something that all of them need, such as slots or memory.
 *
 * Its owner has one limit for it. Root may take that much whatever others do, and so may one other
 * user, while all other users together may take one and a half times that much. */
#pragma once

#include <stdint.h>

#include "base/table.h"

/* Stands for the user of every process that had gone when it was asked about. */
#define UNKNOWN_USER UINT32_MAX

/* The effective user. The process cannot make this wait. */
uint32_t process_user(int32_t pid);

/* All zeroes is an empty one. The owner does the locking. */
struct user_shares {
    TABLE(struct {
        uint32_t key; /* the uid */
        size_t amount;
    }) users;
    size_t ordinary; /* the sum over all users but root */
};

void user_shares_add(struct user_shares *shares, uint32_t user, ptrdiff_t amount);
size_t user_shares_own(const struct user_shares *shares, uint32_t user);

/* What to compare with the limit before that user is given more. */
size_t user_shares_load(const struct user_shares *shares, uint32_t user);

void user_shares_free(struct user_shares *shares);
