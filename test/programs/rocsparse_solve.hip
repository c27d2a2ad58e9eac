// Debian's prebuilt rocSPARSE: triangular solves, in which a row's wave waits for the rows that it depends on.
#include "sparse.h"

void solve(const char *name, const Matrix<double> &a, rocsparse_fill_mode fill) {
  const int m = a.rows;
  const double one = 1;
  auto want = smallNumbers<double>(m, 1);
  DeviceMatrix<double> d(a);
  Buffer<double> b(a.times(want)), x(m);
  Info info;
  size_t size;
  OK(rocsparse_set_mat_fill_mode(general, fill));
  OK(rocsparse_dcsrsv_buffer_size(handle, asIs, m, a.count(), general, CSR(d), info, &size));
  Buffer<char> work(size);
  OK(rocsparse_dcsrsv_analysis(handle, asIs, m, a.count(), general, CSR(d), info, rocsparse_analysis_policy_force,
                               rocsparse_solve_policy_auto, work));
  OK(rocsparse_dcsrsv_solve(handle, asIs, m, a.count(), &one, general, CSR(d), info, b, x, rocsparse_solve_policy_auto, work));
  int pivot;
  OK(rocsparse_csrsv_zero_pivot(handle, general, info, &pivot));
  expectValues(name, x.read(), want);
}

int main() {
  startSparse();
  Matrix<double> lower(200, 200, [](int i, int j) { return j == i ? 2 : j < i ? sparseElement(i, j, 20) : 0; });
  solve("lower", lower, rocsparse_fill_mode_lower);
  solve("upper", lower.transpose(), rocsparse_fill_mode_upper);
  return finishSparse();
}
