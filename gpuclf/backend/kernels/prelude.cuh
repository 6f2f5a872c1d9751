// All that the code from cupyx.jit needs. CuPy's own headers would do too, but they take NVRTC two seconds to read.

#ifndef CUDART_INF
#define CUDART_INF __longlong_as_double(0x7FF0000000000000)
#define CUDART_NAN __longlong_as_double(0x7FF8000000000000)
#define CUDART_INF_F __int_as_float(0x7F800000)
#endif

// Tuples, which hold indices, shapes and the results of helpers.
namespace STD {
template <class... T> struct tuple {};
template <class T, class... Rest> struct tuple<T, Rest...> {
  T head;
  tuple<Rest...> rest;

  // C++ makes an int of two bools joined by &, where the translator expects a bool.
  template <class U, class... Others> __device__ operator tuple<U, Others...>() const { return {U(head), rest}; }
};
template <class A, class B> using pair = tuple<A, B>;

__device__ inline tuple<> make_tuple() { return {}; }
template <class T, class... Rest> __device__ inline tuple<T, Rest...> make_tuple(T head, Rest... rest) {
  return {head, make_tuple(rest...)};
}
template <class A, class B> __device__ inline pair<A, B> make_pair(A a, B b) { return make_tuple(a, b); }

template <int place, class... T> __device__ inline auto get(const tuple<T...>& values) {
  if constexpr (place == 0) return values.head;
  else return get<place - 1>(values.rest);
}
}  // namespace STD

template <bool small> struct Offset { using type = long long; };
template <> struct Offset<true> { using type = int; };

// An array in C order. The fields lie as in the struct that CuPy passes for an ndarray, whose strides are not needed.
template <class T, int AXES, bool CONTIGUOUS, bool UNDER_2_GIB> struct CArray {
  using offset = typename Offset<UNDER_2_GIB>::type;
  T* data;
  long long size;
  long long shape[AXES];

  template <int axis = 0> __device__ auto get_shape() const {
    if constexpr (axis == AXES) return STD::tuple<>();
    else return prepend(shape[axis], get_shape<axis + 1>());
  }

  __device__ T& operator[](long long index) const { return data[index]; }

  template <int axis = 0, class Indices> __device__ T& _indexing(const Indices& indices, offset before = 0) const {
    if constexpr (axis == AXES) return data[before];
    else return _indexing<axis + 1>(indices, before * offset(shape[axis]) + offset(STD::get<axis>(indices)));
  }

  __device__ auto _slicing(long long index) const {
    CArray<T, AXES - 1, CONTIGUOUS, UNDER_2_GIB> part{data, 1};
    for (int axis = 1; axis < AXES; axis++) part.size *= part.shape[axis - 1] = shape[axis];
    part.data += index * part.size;
    return part;
  }

  template <class... Rest> __device__ static auto prepend(long long head, STD::tuple<Rest...> rest) {
    return STD::tuple<long long, Rest...>{head, rest};
  }
};

// Python's max and min, as Numba has them too. CuPy's own branch to test for NaN.
template <class T> __device__ inline T python_max(T one, T other) { return other > one ? other : one; }
template <class T> __device__ inline T python_min(T one, T other) { return other < one ? other : one; }

// Python's //, which rounds down. As in NumPy, an integer divided by 0 is 0.
template <class T> __device__ inline T _floor_divide(T x, T y) {
  if constexpr (T(0.5) != 0) return floor(x / y);
  else return y == 0 ? 0 : x / y - ((x < 0) != (y < 0) && x % y != 0);
}

// As in primitives.py. On 32-bit words, the rotation is one instruction.
__device__ inline STD::pair<long long, long long> add_rotate_xor(unsigned a, unsigned b, int turn) {
  a += b;
  return STD::make_pair<long long, long long>(a, (b << turn | b >> (32 - turn)) ^ a);
}

// The place of this thread's team in the launch.
__device__ inline long long own_item() {
  if constexpr (LANES > 32) return blockIdx.x;  // the compiler then knows that all lanes have the same item
  else return ((unsigned long long)blockIdx.x * blockDim.x + threadIdx.x) / LANES;
}
