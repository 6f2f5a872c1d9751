// The GPU's versions of teams.py, for a team of LANES threads: one warp, or a whole thread block.
// Within a warp, values travel by shuffles. Between warps, they travel through shared memory.

constexpr int WARP = 32, WARPS = LANES / WARP;
constexpr unsigned WHOLE_WARP = 0xFFFFFFFF;

__device__ inline long long lane() { return threadIdx.x % LANES; }
__device__ inline long long lanes() { return LANES; }

__device__ inline void team_sync() {
  if constexpr (WARPS == 1) __syncwarp();
  else __syncthreads();
}

// Each warp offers the value of its last lane, and gets that of the warp that it asks for.
template <class T> __device__ inline T value_of_warp(T value, int warp) {
  __shared__ T offered[WARPS];
  __syncthreads();  // the last call has been read
  if (threadIdx.x % WARP == WARP - 1) offered[threadIdx.x / WARP] = value;
  __syncthreads();
  return offered[warp];
}

// Combines the values within each group of WIDTH neighbouring lanes.
template <int WIDTH, class T, class Combine> __device__ inline T butterfly(T value, Combine combine) {
#pragma unroll
  for (int distance = WIDTH / 2; distance > 0; distance /= 2) {
    value = combine(value, __shfl_xor_sync(WHOLE_WARP, value, distance));
  }
  return value;
}

template <class T, class Combine> __device__ inline T team_reduce(T value, Combine combine) {
  value = butterfly<WARP>(value, combine);
  if constexpr (WARPS > 1) value = butterfly<WARPS>(value_of_warp(value, threadIdx.x % WARPS), combine);
  return value;
}

template <class T> __device__ inline T team_max(T value) {
  return team_reduce(value, [](T a, T b) { return a > b ? a : b; });
}

template <class T> __device__ inline T team_min(T value) {
  return team_reduce(value, [](T a, T b) { return a < b ? a : b; });
}

// Since Ampere, a warp finds the greatest of 32-bit words in one instruction. An integer takes two: one for each half.
#if !defined(__CUDA_ARCH__) || __CUDA_ARCH__ >= 800
__device__ inline long long warp_max(long long value) {
  int high = __reduce_max_sync(WHOLE_WARP, int(value >> 32));
  unsigned low = __reduce_max_sync(WHOLE_WARP, int(value >> 32) == high ? unsigned(value) : 0u);
  return (unsigned long long)high << 32 | low;
}

__device__ inline long long team_max(long long value) {
  value = warp_max(value);
  if constexpr (WARPS > 1) value = warp_max(value_of_warp(value, threadIdx.x % WARPS));
  return value;
}

__device__ inline long long team_min(long long value) { return ~team_max(~value); }
#endif

template <class T> __device__ inline T team_sum(T value) {
  return team_reduce(value, [](T a, T b) { return a + b; });
}

// The sum over the warps before this one, of the value of each one's last lane.
template <class T> __device__ inline T sum_of_earlier_warps(T value) {
  if constexpr (WARPS == 1) return 0;
  int warp = threadIdx.x % WARPS;
  T total = value_of_warp(value, warp);
  return butterfly<WARPS>(warp < threadIdx.x / WARP ? total : T(0), [](T a, T b) { return a + b; });
}

template <class T> __device__ inline T team_cumulative_sum(T value) {
#pragma unroll
  for (int distance = 1; distance < WARP; distance *= 2) {
    T before = __shfl_up_sync(WHOLE_WARP, value, distance);
    if (threadIdx.x % WARP >= distance) value += before;
  }
  return value + sum_of_earlier_warps(value);
}

__device__ inline long long team_count(bool flag) {
  if constexpr (WARPS == 1) return __popc(__ballot_sync(WHOLE_WARP, flag));
  else return team_sum(int(flag));
}

__device__ inline long long team_count_before(bool flag) {
  unsigned votes = __ballot_sync(WHOLE_WARP, flag);
  return __popc(votes & ((1u << threadIdx.x % WARP) - 1)) + sum_of_earlier_warps(__popc(votes));
}

template <class T> __device__ inline T team_last(T value) {
  if constexpr (WARPS == 1) return __shfl_sync(WHOLE_WARP, value, WARP - 1);
  else return value_of_warp(value, WARPS - 1);
}

// With a second axis of length 0, every row is the same one. It is a macro so that each call has memory of its own.
template <class T> __device__ T element_of(T* data);
#define keep_on_chip(table, length)                          \
  if constexpr (WARPS > 1) {                                 \
    __shared__ decltype(element_of(table.data)) row[length]; \
    table.data = row;                                        \
    table.shape[1] = 0;                                      \
  }
