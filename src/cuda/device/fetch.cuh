/* Copies from global to shared memory that need no register, so that many can be in flight at once.
 * Before Ampere they are plain loads and stores. */
#pragma once

/* T is 4, 8 or 16 bytes wide. If it is not `wanted`, nothing is read, and `to` gets zero. */
template <class T> __device__ __forceinline__ void start_fetch(T *to, const T *from, bool wanted)
{
#if __CUDA_ARCH__ >= 800
    asm volatile("cp.async.ca.shared.global [%0], [%1], %2, %3;" ::"r"(
                     (unsigned)__cvta_generic_to_shared(to)),
                 "l"(from), "n"(sizeof(T)), "r"(wanted ? (unsigned)sizeof(T) : 0)
                 : "memory");
#else
    *to = wanted ? *from : T{};
#endif
}

/* Ends a group of this thread's fetches, and waits for all but its latest PENDING groups. */
template <int PENDING> __device__ __forceinline__ void await_fetches()
{
#if __CUDA_ARCH__ >= 800
    asm volatile("cp.async.commit_group; cp.async.wait_group %0;" ::"n"(PENDING) : "memory");
#endif
}
