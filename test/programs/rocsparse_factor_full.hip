// Debian's prebuilt rocSPARSE: incomplete factorisations, block and many-column solves, and banded systems.
#include "sparse.h"

const int m = 96;
const double one = 1;
const auto force = rocsparse_analysis_policy_force;
const auto policy = rocsparse_solve_policy_auto;

// A full band gains no elements when it is factored, so the incomplete factors are the exact ones.
const Matrix<double> lower(m, m, [](int i, int j) { return j == i ? 2 : j < i && j > i - 4 ? 1 + mix(i * m + j) % 2 : 0; });
const auto upper = lower.transpose();
const auto productElements = lower.times(upper.dense);
const Matrix<double> product(m, m, [](int i, int j) { return productElements[j * m + i]; });

void factorLU() {
  DeviceMatrix<double> d(product);
  Info info;
  size_t size;
  OK(rocsparse_dcsrilu0_buffer_size(handle, m, product.count(), general, CSR(d), info, &size));
  Buffer<char> work(size);
  OK(rocsparse_dcsrilu0_analysis(handle, m, product.count(), general, CSR(d), info, force, policy, work));
  OK(rocsparse_dcsrilu0(handle, m, product.count(), general, CSR(d), info, policy, work));
  d.expectToBe("csrilu0", Matrix<double>(m, m, [](int i, int j) { return j < i ? lower.at(i, j) / 2 : upper.at(i, j) * 2; }));
}

void factorCholesky() {
  DeviceMatrix<double> d(product);
  Info info;
  size_t size;
  OK(rocsparse_dcsric0_buffer_size(handle, m, product.count(), general, CSR(d), info, &size));
  Buffer<char> work(size);
  OK(rocsparse_dcsric0_analysis(handle, m, product.count(), general, CSR(d), info, force, policy, work));
  OK(rocsparse_dcsric0(handle, m, product.count(), general, CSR(d), info, policy, work));
  Matrix<double> want(m, m, [](int i, int j) { return j <= i ? lower.at(i, j) : product.at(i, j); });
  expectValues("csric0", d.values.read(), want.values);
}

void manyColumns() {
  const int columns = 70, count = lower.count();
  auto want = smallNumbers<double>(m * columns, 1);
  DeviceMatrix<double> d(lower);
  Buffer<double> b(lower.times(want));
  Info info;
  size_t size;
  OK(rocsparse_dcsrsm_buffer_size(handle, asIs, asIs, m, columns, count, &one, general, CSR(d), b, m, info, policy, &size));
  Buffer<char> work(size);
  OK(rocsparse_dcsrsm_analysis(handle, asIs, asIs, m, columns, count, &one, general, CSR(d), b, m, info, force, policy, work));
  OK(rocsparse_dcsrsm_solve(handle, asIs, asIs, m, columns, count, &one, general, CSR(d), b, m, info, policy, work));
  expectValues("csrsm", b.read(), want);
}

void blockSolve(int side) {
  const auto order = rocsparse_direction_row;
  const int rows = m / side;
  DeviceMatrix<double> d(lower);
  Buffer<int> starts(rows + 1);
  int blocks;
  OK(rocsparse_csr2bsr_nnz(handle, order, m, m, general, d.rowStarts, d.columnIndices, side, general, starts, &blocks));
  Buffer<int> indices(blocks);
  auto want = smallNumbers<double>(m, 2);
  Buffer<double> values(blocks * side * side), b(lower.times(want)), x(m);
  OK(rocsparse_dcsr2bsr(handle, order, m, m, general, CSR(d), side, general, values, starts, indices));
  Info info;
  size_t size;
  OK(rocsparse_dbsrsv_buffer_size(handle, order, asIs, rows, blocks, general, values, starts, indices, side, info, &size));
  Buffer<char> work(size);
  OK(rocsparse_dbsrsv_analysis(handle, order, asIs, rows, blocks, general, values, starts, indices, side, info, force, policy, work));
  OK(rocsparse_dbsrsv_solve(handle, order, asIs, rows, blocks, &one, general, values, starts, indices, side, info, b, x, policy, work));
  expectValues("bsrsv", x.read(), want);
}

void banded(int n) {
  Matrix<double> a(n, n, [](int i, int j) { return i == j ? 20 : abs(i - j) == 1 ? sparseElement(i, j, 1) : 0; });
  auto diagonal = [&](int offset) {
    return generate(n, [&](int i) { return i + offset >= 0 && i + offset < n ? a.at(i, i + offset) : 0; });
  };
  auto want = smallNumbers<double>(2 * n, 3);
  Buffer<double> below(diagonal(-1)), middle(diagonal(0)), above(diagonal(1)), b(a.times(want));
  size_t size;
  OK(rocsparse_dgtsv_buffer_size(handle, n, 2, below, middle, above, b, n, &size));
  OK(rocsparse_dgtsv(handle, n, 2, below, middle, above, b, n, Buffer<char>(size)));
  expectClose("gtsv", b.read(), want, 1e-12);

  b.write(a.times(want));
  OK(rocsparse_dgtsv_no_pivot_buffer_size(handle, n, 2, below, middle, above, b, n, &size));
  OK(rocsparse_dgtsv_no_pivot(handle, n, 2, below, middle, above, b, n, Buffer<char>(size)));
  expectClose("gtsv without pivots", b.read(), want, 1e-12);

  want.resize(n);
  const auto algorithm = rocsparse_gpsv_interleaved_alg_qr;
  Buffer<double> farBelow(n), farAbove(n), x(a.times(want));
  OK(rocsparse_dgpsv_interleaved_batch_buffer_size(handle, algorithm, n, farBelow, below, middle, above, farAbove, x, 1, 1, &size));
  OK(rocsparse_dgpsv_interleaved_batch(handle, algorithm, n, farBelow, below, middle, above, farAbove, x, 1, 1, Buffer<char>(size)));
  expectClose("gpsv", x.read(), want, 1e-12);
}

int main() {
  startSparse();
  factorLU();
  factorCholesky();
  manyColumns();
  for (int side : {2, 12, 48}) blockSolve(side);
  for (int n : {64, 100, 700}) banded(n);
  return finishSparse();
}
