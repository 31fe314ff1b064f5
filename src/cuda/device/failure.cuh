/* How a kernel reports a failure. It is also C, as scatter.cuh is. */
#pragma once

/* `words` are a run's first failure, and then the address of an alarm in the host's memory. Unless
 * that goes off, the host need not read the first word, nor set it again. */
DEVICE void lower_first_failure(unsigned long long *words, unsigned long long failure)
{
    if (words && atomicMin(words, failure) == ~0ULL) *(volatile int *)words[1] = 1;
}
