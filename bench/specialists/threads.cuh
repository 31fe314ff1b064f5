/* What an unrolled program needs on a GPU, where a thread has one problem. compiled.py defines
 * real, the threads of a BLOCK, and the entries of the LONGEST row. */
typedef real lane;

#define INLINE __device__ __forceinline__
#define FOR(i, end) _Pragma("unroll") for (int i = 0; i < (end); i++)

#if IS_STAGED

/* The block's rows pass through shared memory, an odd distance apart, to keep to separate banks. */
__shared__ real stage[BLOCK * (LONGEST | 1)];

INLINE real &staged(unsigned position, unsigned size)
{
    return stage[position / size * (size | 1) + position % size];
}

INLINE void load(lane *entries, const real *rows, int size)
{
    FOR(e, size) staged(e * BLOCK + threadIdx.x, size) = rows[e * BLOCK + threadIdx.x];
    __syncthreads();
    FOR(e, size) entries[e] = stage[threadIdx.x * (size | 1) + e];
    __syncthreads();
}

INLINE void store(const lane *entries, real *rows, int size)
{
    FOR(e, size) stage[threadIdx.x * (size | 1) + e] = entries[e];
    __syncthreads();
    FOR(e, size) rows[e * BLOCK + threadIdx.x] = staged(e * BLOCK + threadIdx.x, size);
    __syncthreads();
}

#else

/* Each thread moves its own row, in the widest pieces that divide it. */
template <int N> struct alignas(N * sizeof(real)) piece {
    real entries[N];
};

enum { WIDEST = 16 / sizeof(real) };

template <int N> INLINE void load_pieces(lane *entries, const real *row, int size)
{
    FOR(p, size / N)
    {
        const piece<N> loaded = ((const piece<N> *)row)[p];
        FOR(e, N) entries[p * N + e] = loaded.entries[e];
    }
}

template <int N> INLINE void store_pieces(const lane *entries, real *row, int size)
{
    FOR(p, size / N)
    {
        piece<N> stored;
        FOR(e, N) stored.entries[e] = entries[p * N + e];
        ((piece<N> *)row)[p] = stored;
    }
}

INLINE void load(lane *entries, const real *rows, int size)
{
    const real *row = rows + threadIdx.x * size;
    if (size % WIDEST == 0)
        load_pieces<WIDEST>(entries, row, size);
    else if (size % 2 == 0)
        load_pieces<2>(entries, row, size);
    else
        load_pieces<1>(entries, row, size);
}

INLINE void store(const lane *entries, real *rows, int size)
{
    real *row = rows + threadIdx.x * size;
    if (size % WIDEST == 0)
        store_pieces<WIDEST>(entries, row, size);
    else if (size % 2 == 0)
        store_pieces<2>(entries, row, size);
    else
        store_pieces<1>(entries, row, size);
}

#endif
