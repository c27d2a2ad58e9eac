// Debian's prebuilt rocSPARSE: conversions between formats.
#include "sparse.h"

int main() {
  startSparse();
  const int m = 150, n = 130;
  auto a = unevenMatrix<float>(m, n, 8);
  const int count = a.count();
  DeviceMatrix<float> d(a);

  Buffer<int> rowIndices(count), rowStarts(m + 1);
  OK(rocsparse_csr2coo(handle, d.rowStarts, count, m, rowIndices, fromZero));
  expectEqual("csr2coo", rowIndices.read(), a.rowIndices);
  OK(rocsparse_coo2csr(handle, rowIndices, count, m, rowStarts, fromZero));
  expectEqual("coo2csr", rowStarts.read(), a.rowStarts);

  size_t size;
  OK(rocsparse_csr2csc_buffer_size(handle, m, n, count, d.rowStarts, d.columnIndices, rocsparse_action_numeric, &size));
  Buffer<char> work(size);
  DeviceMatrix<float> t(n, count);
  OK(rocsparse_scsr2csc(handle, m, n, count, CSR(d), t.values, t.columnIndices, t.rowStarts, rocsparse_action_numeric, fromZero, work));
  t.expectToBe("csr2csc", a.transpose());

  int width, found;
  OK(rocsparse_csr2ell_width(handle, m, general, d.rowStarts, general, &width));
  expectEqual<int>("ell width", {width}, {n});
  Buffer<float> ellValues(m * width);
  Buffer<int> ellColumns(m * width);
  DeviceMatrix<float> fromEll(m, count);
  OK(rocsparse_scsr2ell(handle, m, general, CSR(d), general, width, ellValues, ellColumns));
  OK(rocsparse_ell2csr_nnz(handle, m, n, general, width, ellColumns, general, fromEll.rowStarts, &found));
  OK(found != count);
  OK(rocsparse_sell2csr(handle, m, n, general, width, ellValues, ellColumns, general, CSR(fromEll)));
  fromEll.expectToBe("csr2ell and back", a);

  Buffer<float> dense(m * n);
  Buffer<int> perRow(m);
  DeviceMatrix<float> fromDense(m, count);
  OK(rocsparse_scsr2dense(handle, m, n, general, CSR(d), dense, m));
  expectEqual("csr2dense", dense.read(), a.dense);
  OK(rocsparse_snnz(handle, rocsparse_direction_row, m, n, general, dense, m, perRow, &found));
  OK(found != count);
  OK(rocsparse_sdense2csr(handle, m, n, general, dense, m, perRow, CSR(fromDense)));
  fromDense.expectToBe("dense2csr", a);
  return finishSparse();
}
