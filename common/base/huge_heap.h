/* Puts the heap on huge pages, for a short-lived process that is about to build large tables. Their
 * page faults and TLB misses are otherwise a fifth of its time. The process then keeps what it
 * frees. */
#pragma once

/* Best called before other threads allocate. It does nothing where the system does not allow it. */
void huge_heap_enable(unsigned workers);
