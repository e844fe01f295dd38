/* Which pages of a process are followed for --memory. The BPF programs compile this file too.
 *
 * Each aligned group of pages has exactly one, which stands for the group. It depends on the
 * address alone, so a page that is dropped and touched again is always seen again; and its place in
 * the group is a hash, so that no stride of a program's can meet or miss all of them. */
#pragma once

#define PAGES_PER_GROUP 64

/* Pages and groups are numbered by their addresses. */
static inline unsigned long long chosen_page(unsigned long long group) {
    unsigned long long hash = group * 0x9e3779b97f4a7c15;
    hash = (hash ^ hash >> 32) * 0x9e3779b97f4a7c15;
    return group * PAGES_PER_GROUP + (hash >> 32) % PAGES_PER_GROUP;
}
