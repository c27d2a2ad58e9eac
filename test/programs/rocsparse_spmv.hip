// Debian's prebuilt rocSPARSE: a sparse matrix times a vector.
#include "sparse.h"

int main() {
  startSparse();
  const int m = 300, n = 1200;
  const float alpha = 2, beta = -1;
  auto x = smallNumbers<float>(n, 1), y = smallNumbers<float>(m, 2);
  Buffer<float> deviceX(x), deviceY(y);
  // The library picks its kernel by the mean length of a row.
  for (u32 period : {400, 15}) {
    auto a = unevenMatrix<float>(m, n, period);
    auto want = a.times(x, alpha, beta, y);
    DeviceMatrix<float> d(a);

    deviceY.write(y);
    OK(rocsparse_scsrmv(handle, asIs, m, n, a.count(), &alpha, general, CSR(d), nullptr, deviceX, &beta, deviceY));
    expectValues("csrmv", deviceY.read(), want);

    Info info;
    deviceY.write(y);
    OK(rocsparse_scsrmv_analysis(handle, asIs, m, n, a.count(), general, CSR(d), info));
    OK(rocsparse_scsrmv(handle, asIs, m, n, a.count(), &alpha, general, CSR(d), info, deviceX, &beta, deviceY));
    expectValues("csrmv after analysis", deviceY.read(), want);

    Buffer<int> rowIndices(a.rowIndices);
    deviceY.write(y);
    OK(rocsparse_scoomv(handle, asIs, m, n, a.count(), &alpha, general, d.values, rowIndices, d.columnIndices, deviceX, &beta, deviceY));
    expectValues("coomv", deviceY.read(), want);
  }

  const double one = 1, zero = 0;
  auto a = unevenMatrix<double>(m, 200, 9);
  auto wideX = smallNumbers<double>(200, 3);
  DeviceMatrix<double> d(a);
  Buffer<double> in(wideX), out(m);
  OK(rocsparse_dcsrmv(handle, asIs, m, 200, a.count(), &one, general, CSR(d), nullptr, in, &zero, out));
  expectValues("csrmv f64", out.read(), a.times(wideX));
  return finishSparse();
}
