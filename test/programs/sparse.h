// Matrices for the rocSPARSE programs. Their values are small whole numbers, so sums are exact in any order.
#pragma once

#include "check.h"

#include <rocsparse/rocsparse.h>

const rocsparse_operation asIs = rocsparse_operation_none, transposed = rocsparse_operation_transpose;
const rocsparse_index_base fromZero = rocsparse_index_base_zero;

template <class T> vector<T> smallNumbers(size_t n, u32 seed) {
  return generate(n, [=](u32 i) { return static_cast<T>(static_cast<int>(mix(i + seed * 7919) % 9) - 4); });
}

// Matrix holds one matrix densely, column after column, and as compressed rows.
template <class T> struct Matrix {
  int rows, columns;
  vector<T> dense, values;
  vector<int> rowStarts = {0}, rowIndices, columnIndices;

  template <class F> Matrix(int rows, int columns, F element) : rows(rows), columns(columns), dense(rows * columns) {
    for (int i = 0; i < rows; i++) {
      for (int j = 0; j < columns; j++) {
        T x = element(i, j);
        if (x == T(0)) continue;
        dense[j * rows + i] = x;
        values.push_back(x);
        rowIndices.push_back(i);
        columnIndices.push_back(j);
      }
      rowStarts.push_back(values.size());
    }
  }

  T at(int i, int j) const { return dense[j * rows + i]; }
  int count() const { return values.size(); }
  Matrix transpose() const { return Matrix(columns, rows, [&](int i, int j) { return at(j, i); }); }

  // times returns alpha A x + beta y, where x and y have one or more columns.
  vector<T> times(const vector<T> &x, T alpha = 1, T beta = 0, vector<T> y = {}) const {
    y.resize(x.size() / columns * rows);
    for (size_t k = 0; k < y.size(); k++) {
      T sum = 0;
      for (int e = rowStarts[k % rows]; e < rowStarts[k % rows + 1]; e++) sum += values[e] * x[k / rows * columns + columnIndices[e]];
      y[k] = alpha * sum + beta * y[k];
    }
    return y;
  }
};

// sparseElement is not zero about once in `period` places.
inline int sparseElement(int i, int j, u32 period) {
  u32 x = mix(i * 4099 + j + period);
  return x % period == 0 ? (x >> 20) % 7 + 1 : 0;
}

// The rows differ: some are empty and some are full.
template <class T> Matrix<T> unevenMatrix(int rows, int columns, u32 period) {
  return Matrix<T>(rows, columns, [=](int i, int j) { return i % 17 == 5 ? 0 : sparseElement(i, j, i % 101 == 40 ? 1 : period); });
}

template <class T> struct DeviceMatrix {
  Buffer<T> values;
  Buffer<int> rowStarts, columnIndices;
  explicit DeviceMatrix(const Matrix<T> &a) : values(a.values), rowStarts(a.rowStarts), columnIndices(a.columnIndices) {}
  DeviceMatrix(int rows, int count) : values(count), rowStarts(rows + 1), columnIndices(count) {}

  void expectToBe(const char *name, const Matrix<T> &want) const {
    expectEqual(name, rowStarts.read(), want.rowStarts);
    expectEqual(name, columnIndices.read(), want.columnIndices);
    expectEqual(name, values.read(), want.values);
  }
};

// CSR spells out a DeviceMatrix in the order in which rocSPARSE's functions take one.
#define CSR(a) a.values, a.rowStarts, a.columnIndices

inline rocsparse_handle handle;
inline rocsparse_mat_descr general;

inline void startSparse() {
  start();
  OK(rocsparse_create_handle(&handle));
  OK(rocsparse_create_mat_descr(&general));
}

inline int finishSparse() {
  OK(rocsparse_destroy_mat_descr(general));
  OK(rocsparse_destroy_handle(handle));
  return finish();
}

struct Info {
  rocsparse_mat_info info;
  Info() { OK(rocsparse_create_mat_info(&info)); }
  Info(const Info &) = delete;
  ~Info() { OK(rocsparse_destroy_mat_info(info)); }
  operator rocsparse_mat_info() const { return info; }
};

// Sums that cancel may give a zero of either sign.
template <class T> void expectValues(const char *name, vector<T> got, const vector<T> &want) {
  for (T &x : got) x += T(0);
  expectClose(name, got, want, 0);
}
