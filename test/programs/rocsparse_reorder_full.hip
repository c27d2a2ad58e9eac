// Debian's prebuilt rocSPARSE: sorting, pruning, colouring, and the conversions that rocsparse_convert leaves out.
#include "sparse.h"

#include <algorithm>

const int m = 144, n = 132;
const auto a = unevenMatrix<double>(m, n, 7);

void sorting() {
  const int count = a.count();
  auto backwards = a.columnIndices;
  auto values = a.values;
  for (int i = 0; i < m; i++) {
    std::reverse(backwards.begin() + a.rowStarts[i], backwards.begin() + a.rowStarts[i + 1]);
    std::reverse(values.begin() + a.rowStarts[i], values.begin() + a.rowStarts[i + 1]);
  }
  DeviceMatrix<double> d(a);
  Buffer<double> unsorted(values);
  Buffer<int> order(count), rows(a.rowIndices);
  size_t size;
  d.columnIndices.write(backwards);
  OK(rocsparse_csrsort_buffer_size(handle, m, n, count, d.rowStarts, d.columnIndices, &size));
  OK(rocsparse_create_identity_permutation(handle, count, order));
  OK(rocsparse_csrsort(handle, m, n, count, general, d.rowStarts, d.columnIndices, order, Buffer<char>(size)));
  OK(rocsparse_dgthr(handle, count, unsorted, d.values, order, fromZero));
  d.expectToBe("csrsort", a);

  OK(rocsparse_coosort_buffer_size(handle, m, n, count, rows, d.columnIndices, &size));
  OK(rocsparse_coosort_by_column(handle, m, n, count, rows, d.columnIndices, nullptr, Buffer<char>(size)));
  auto t = a.transpose();
  expectEqual("coosort", d.columnIndices.read(), t.rowIndices);
  expectEqual("coosort", rows.read(), t.columnIndices);
}

void pruning() {
  const double threshold = 3.5;
  Matrix<double> want(m, n, [&](int i, int j) { return a.at(i, j) > threshold ? a.at(i, j) : 0; });
  DeviceMatrix<double> d(a), fromSparse(m, want.count()), fromDense(m, want.count());
  Buffer<double> dense(a.dense);
  Buffer<int> perRow(m);
  int count;
  OK(rocsparse_dnnz_compress(handle, m, general, d.values, d.rowStarts, perRow, &count, threshold));
  OK(count != want.count());
  OK(rocsparse_dcsr2csr_compress(handle, m, n, general, CSR(d), a.count(), perRow, CSR(fromSparse), threshold));
  fromSparse.expectToBe("compress", want);

  size_t size;
  OK(rocsparse_dprune_dense2csr_buffer_size(handle, m, n, dense, m, &threshold, general, CSR(fromDense), &size));
  Buffer<char> work(size);
  OK(rocsparse_dprune_dense2csr_nnz(handle, m, n, dense, m, &threshold, general, fromDense.rowStarts, &count, work));
  OK(count != want.count());
  OK(rocsparse_dprune_dense2csr(handle, m, n, dense, m, &threshold, general, CSR(fromDense), work));
  fromDense.expectToBe("prune", want);
}

void denseFormats() {
  Buffer<double> dense(a.dense), again(m * n);
  Buffer<int> perColumn(n), rows(a.rowIndices);
  DeviceMatrix<double> byColumn(n, a.count()), d(a);
  int count;
  OK(rocsparse_dnnz(handle, rocsparse_direction_column, m, n, general, dense, m, perColumn, &count));
  OK(count != a.count());
  OK(rocsparse_ddense2csc(handle, m, n, general, dense, m, perColumn, CSR(byColumn)));
  byColumn.expectToBe("dense2csc", a.transpose());
  OK(rocsparse_dcoo2dense(handle, m, n, count, general, d.values, rows, d.columnIndices, again, m));
  expectEqual("coo2dense", again.read(), a.dense);
}

void blocksAndBack(int size) {
  const auto order = rocsparse_direction_row;
  DeviceMatrix<double> d(a);
  Buffer<int> starts(m / size + 1);
  int blocks;
  OK(rocsparse_csr2bsr_nnz(handle, order, m, n, general, d.rowStarts, d.columnIndices, size, general, starts, &blocks));
  Buffer<int> indices(blocks);
  Buffer<double> values(blocks * size * size), dense(m * n);
  DeviceMatrix<double> padded(m, values.size());
  OK(rocsparse_dcsr2bsr(handle, order, m, n, general, CSR(d), size, general, values, starts, indices));
  OK(rocsparse_dbsr2csr(handle, order, m / size, n / size, general, values, starts, indices, size, general, CSR(padded)));
  OK(rocsparse_dcsr2dense(handle, m, n, general, CSR(padded), dense, m));
  expectEqual("csr2bsr and back", dense.read(), a.dense);
}

void hybridAndBack() {
  DeviceMatrix<double> d(a), back(m, a.count());
  rocsparse_hyb_mat hybrid;
  size_t size;
  OK(rocsparse_create_hyb_mat(&hybrid));
  OK(rocsparse_dcsr2hyb(handle, m, n, general, CSR(d), hybrid, 0, rocsparse_hyb_partition_auto));
  OK(rocsparse_hyb2csr_buffer_size(handle, general, hybrid, back.rowStarts, &size));
  OK(rocsparse_dhyb2csr(handle, general, hybrid, CSR(back), Buffer<char>(size)));
  back.expectToBe("csr2hyb and back", a);
  OK(rocsparse_destroy_hyb_mat(hybrid));
}

void validity() {
  DeviceMatrix<double> d(a);
  for (bool spoiled : {false, true}) {
    auto values = a.values;
    if (spoiled) values[500] = NAN;
    d.values.write(values);
    size_t size;
    rocsparse_data_status status;
    const auto type = rocsparse_matrix_type_general;
    const auto fill = rocsparse_fill_mode_lower;
    const auto storage = rocsparse_storage_mode_sorted;
    OK(rocsparse_dcheck_matrix_csr_buffer_size(handle, m, n, a.count(), CSR(d), fromZero, type, fill, storage, &size));
    OK(rocsparse_dcheck_matrix_csr(handle, m, n, a.count(), CSR(d), fromZero, type, fill, storage, &status, Buffer<char>(size)));
    expectEqual<int>("check", {status}, {spoiled ? rocsparse_data_status_nan : rocsparse_data_status_success});
  }
}

int main() {
  startSparse();
  sorting();
  pruning();
  denseFormats();
  for (int size : {2, 6, 12}) blocksAndBack(size);
  hybridAndBack();
  validity();
  return finishSparse();
}
