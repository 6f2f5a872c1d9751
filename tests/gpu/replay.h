// Arrays that check every index. This file goes between gpuclf's prelude, whose array is renamed, and a kernel's code.

template <class T, int AXES, bool CONTIGUOUS, bool SMALL> struct CArray : UncheckedArray<T, AXES, CONTIGUOUS, SMALL> {
  using Unchecked = UncheckedArray<T, AXES, CONTIGUOUS, SMALL>;

  void check(int axis, long long index) const {
    if (index < 0 || index >= this->shape[axis]) overrun(this->data, index, this->shape[axis]);
  }

  template <int axis = 0, class Indices> void check_all(const Indices& indices) const {
    check(axis, STD::get<axis>(indices));
    if constexpr (axis + 1 < AXES) check_all<axis + 1>(indices);
  }

  T& operator[](long long index) const {
    check(0, index);
    return Unchecked::operator[](index);
  }

  template <class Indices> T& _indexing(const Indices& indices) const {
    check_all(indices);
    return Unchecked::_indexing(indices);
  }

  auto _slicing(long long index) const {
    check(0, index);
    return CArray<T, AXES - 1, CONTIGUOUS, SMALL>{Unchecked::_slicing(index)};
  }
};

// Rows stay in their arrays, where they are checked and compared.
#undef keep_on_chip
#define keep_on_chip(table, length) \
  if (table.shape[1] > length) overrun(table.data, table.shape[1] - 1, length)
