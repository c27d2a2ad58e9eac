// Debian's prebuilt rocSPARSE: products and sums of vectors and matrices, in each format.
#include "sparse.h"

const int m = 120, n = 96;
const float alpha = 2, beta = -1;
const auto a = unevenMatrix<float>(m, n, 6);

void sparseVectors() {
  const int count = 700;
  auto indices = generate(count, [](u32 i) { return static_cast<int>(3 * i + mix(i) % 3); });
  auto x = smallNumbers<float>(count, 1), y = smallNumbers<float>(3 * count, 2);
  Buffer<int> at(indices);
  Buffer<float> sparse(x), dense(y);
  float dot, wantDot = 0;
  OK(rocsparse_sdoti(handle, count, sparse, at, dense, &dot, fromZero));
  OK(rocsparse_saxpyi(handle, count, &alpha, sparse, at, dense, fromZero));
  OK(rocsparse_sroti(handle, count, sparse, at, dense, &alpha, &beta, fromZero));
  for (int i = 0; i < count; i++) {
    float &mine = y[indices[i]];
    wantDot += x[i] * mine;
    float sum = mine + alpha * x[i];
    mine = alpha * sum - beta * x[i];
    x[i] = alpha * x[i] + beta * sum;
  }
  expectValues<float>("doti", {dot}, {wantDot});
  expectValues("axpyi and roti", dense.read(), y);
  expectValues("roti", sparse.read(), x);
  OK(rocsparse_sgthrz(handle, count, dense, sparse, at, fromZero));
  OK(rocsparse_ssctr(handle, count, sparse, at, dense, fromZero));
  expectValues("gthrz and sctr", dense.read(), y);
}

// expectProduct checks a call that sets y to alpha A x + beta y, where x and y have `columns` columns.
template <class F> void expectProduct(const char *name, const Matrix<float> &matrix, int columns, F call) {
  auto x = smallNumbers<float>(matrix.columns * columns, 3), y = smallNumbers<float>(matrix.rows * columns, 4);
  Buffer<float> deviceX(x), deviceY(y);
  OK(call(deviceX.data(), deviceY.data()));
  expectValues(name, deviceY.read(), matrix.times(x, alpha, beta, y));
}

void rowFormats() {
  DeviceMatrix<float> d(a);
  for (auto partition : {rocsparse_hyb_partition_auto, rocsparse_hyb_partition_user}) {
    rocsparse_hyb_mat hybrid;
    OK(rocsparse_create_hyb_mat(&hybrid));
    OK(rocsparse_scsr2hyb(handle, m, n, general, CSR(d), hybrid, 5, partition));
    expectProduct("hybmv", a, 1, [&](float *x, float *y) { return rocsparse_shybmv(handle, asIs, &alpha, general, hybrid, x, &beta, y); });
    OK(rocsparse_destroy_hyb_mat(hybrid));
  }
  for (int columns : {3, 40})
    expectProduct("csrmm", a, columns, [&](float *x, float *y) {
      return rocsparse_scsrmm(handle, asIs, asIs, m, columns, n, a.count(), &alpha, general, CSR(d), x, n, &beta, y, m);
    });

  auto t = a.transpose();
  auto dense = Matrix<float>(20, n, [](int i, int j) { return sparseElement(i, j, 1); });
  Buffer<float> left(dense.dense), product(20 * m);
  OK(rocsparse_sgemmi(handle, asIs, transposed, 20, m, n, a.count(), &alpha, left, 20, general, CSR(d), &beta, product, 20));
  expectValues("gemmi", product.read(), dense.times(t.dense, alpha));
}

void blockFormats(int height, int width, rocsparse_direction order) {
  DeviceMatrix<float> d(a);
  int blocks, rows = m / height, columns = n / width;
  size_t size;
  Buffer<int> starts(rows + 1);
  OK(rocsparse_scsr2gebsr_buffer_size(handle, order, m, n, general, CSR(d), height, width, &size));
  Buffer<char> work(size);
  OK(rocsparse_csr2gebsr_nnz(handle, order, m, n, general, d.rowStarts, d.columnIndices, general, starts, height, width, &blocks, work));
  Buffer<int> indices(blocks);
  Buffer<float> values(blocks * height * width);
  OK(rocsparse_scsr2gebsr(handle, order, m, n, general, CSR(d), general, values, starts, indices, height, width, work));
  // Square blocks lead to the kernels of bsrmv and bsrmm.
  expectProduct("gebsrmv", a, 1, [&](float *x, float *y) {
    return rocsparse_sgebsrmv(handle, order, asIs, rows, columns, blocks, &alpha, general, values, starts, indices, height, width, x, &beta, y);
  });
  expectProduct("gebsrmm", a, 5, [&](float *x, float *y) {
    return rocsparse_sgebsrmm(handle, order, asIs, asIs, rows, 5, columns, blocks, &alpha, general, values, starts, indices, height,
                              width, x, n, &beta, y, m);
  });
}

void sparseSum() {
  Matrix<float> b(m, n, [](int i, int j) { return sparseElement(i, j, 11); });
  Matrix<float> want(m, n, [&](int i, int j) { return alpha * (a.at(i, j) + b.at(i, j)); });
  DeviceMatrix<float> da(a), db(b), sum(m, want.count());
  int count;
  OK(rocsparse_csrgeam_nnz(handle, m, n, general, a.count(), da.rowStarts, da.columnIndices, general, b.count(), db.rowStarts,
                           db.columnIndices, general, sum.rowStarts, &count));
  OK(count != want.count());
  OK(rocsparse_scsrgeam(handle, m, n, &alpha, general, a.count(), CSR(da), &alpha, general, b.count(), CSR(db), general, CSR(sum)));
  sum.expectToBe("csrgeam", want);
}

void sparseProduct(u32 period) {
  const int k = 150;
  Matrix<float> b(n, k, [=](int i, int j) { return sparseElement(i, j, period); });
  auto dense = a.times(b.dense, alpha);
  Matrix<float> want(m, k, [&](int i, int j) { return dense[j * m + i]; });
  DeviceMatrix<float> da(a), db(b), product(m, want.count());
  Info info;
  size_t size;
  int count;
  OK(rocsparse_scsrgemm_buffer_size(handle, asIs, asIs, m, k, n, &alpha, general, a.count(), da.rowStarts, da.columnIndices, general,
                                    b.count(), db.rowStarts, db.columnIndices, nullptr, nullptr, 0, nullptr, nullptr, info, &size));
  Buffer<char> work(size);
  OK(rocsparse_csrgemm_nnz(handle, asIs, asIs, m, k, n, general, a.count(), da.rowStarts, da.columnIndices, general, b.count(),
                           db.rowStarts, db.columnIndices, nullptr, 0, nullptr, nullptr, general, product.rowStarts, &count, info, work));
  OK(count != want.count());
  OK(rocsparse_scsrgemm(handle, asIs, asIs, m, k, n, &alpha, general, a.count(), CSR(da), general, b.count(), CSR(db), nullptr, nullptr,
                        0, nullptr, nullptr, nullptr, general, CSR(product), info, work));
  product.expectToBe("csrgemm", want);
}

// The generic interface, with 64-bit indices and complex numbers whose parts are both A's.
void wideComplex() {
  auto widen = [](const vector<int> &v) { return vector<int64_t>(v.begin(), v.end()); };
  auto pairs = [](const vector<float> &v, double re, double im) {
    return generate(2 * v.size(), [&](u32 i) { return v[i / 2] * (i % 2 ? im : re); });
  };
  auto x = smallNumbers<float>(n, 5);
  Buffer<int64_t> starts(widen(a.rowStarts)), indices(widen(a.columnIndices));
  Buffer<double> values(pairs(a.values, 1, 1)), in(pairs(x, 2, 3)), out(2 * m);
  const auto index = rocsparse_indextype_i64;
  const auto type = rocsparse_datatype_f64_c;
  rocsparse_spmat_descr matrix;
  rocsparse_dnvec_descr vectorX, vectorY;
  OK(rocsparse_create_csr_descr(&matrix, m, n, a.count(), starts, indices, values, index, index, fromZero, type));
  OK(rocsparse_create_dnvec_descr(&vectorX, n, in, type));
  OK(rocsparse_create_dnvec_descr(&vectorY, m, out, type));
  const double one[] = {1, 0}, zero[] = {0, 0};
  size_t size;
  OK(rocsparse_spmv(handle, asIs, one, matrix, vectorX, zero, vectorY, type, rocsparse_spmv_alg_default, &size, nullptr));
  Buffer<char> work(size);
  OK(rocsparse_spmv(handle, asIs, one, matrix, vectorX, zero, vectorY, type, rocsparse_spmv_alg_default, &size, work));
  expectValues("complex spmv", out.read(), pairs(a.times(x), -1, 5));
}

int main() {
  startSparse();
  sparseVectors();
  rowFormats();
  for (int size : {2, 3, 4, 8, 12, 24}) blockFormats(size, size, size % 3 ? rocsparse_direction_row : rocsparse_direction_column);
  blockFormats(2, 3, rocsparse_direction_row);
  blockFormats(5, 16, rocsparse_direction_column);
  sparseSum();
  sparseProduct(60);
  sparseProduct(4);
  wideComplex();
  return finishSparse();
}
