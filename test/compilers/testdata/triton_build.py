"""Compiles Triton kernels ahead of time for the target given. Each NAME.hsaco gets a line in kernels.json."""
import json
import sys

import triton
import triton.language as tl
from triton.backends.compiler import GPUTarget


@triton.jit
def matmul(a, b, c, m, n, k, ELEMENT: tl.constexpr, TILE: tl.constexpr):
    rows = tl.program_id(0) * TILE + tl.arange(0, TILE)[:, None]
    columns = tl.program_id(1) * TILE + tl.arange(0, TILE)[None, :]
    inner = tl.arange(0, TILE)
    total = tl.zeros((TILE, TILE), c.dtype.element_ty)
    for start in range(0, k, TILE):
        left = tl.load(a + rows * k + start + inner[None, :], (rows < m) & (start + inner[None, :] < k), 0)
        right = tl.load(b + (start + inner[:, None]) * n + columns, (start + inner[:, None] < k) & (columns < n), 0)
        total = tl.dot(left.to(ELEMENT), right.to(ELEMENT), total, input_precision="ieee", out_dtype=total.dtype)
    tl.store(c + rows * n + columns, total, (rows < m) & (columns < n))


@triton.jit
def matmul_fp4(a, b, c):
    """Two entries share a byte along a's and b's rows, so b must be turned on its way out of LDS."""
    i, j = tl.arange(0, 128)[:, None], tl.arange(0, 64)[None, :]
    total = tl.dot_scaled(tl.load(a + i * 64 + j), None, "e2m1", tl.load(b + i * 64 + j), None, "e2m1", rhs_k_pack=False)
    tl.store(c + i * 128 + tl.arange(0, 128)[None, :], total)


@triton.jit
def softmax(x, y, n, WIDTH: tl.constexpr):
    column = tl.arange(0, WIDTH)
    row = tl.load(x + tl.program_id(0) * n + column, column < n, float("-inf"))
    powers = tl.exp(row - tl.max(row))
    tl.store(y + tl.program_id(0) * n + column, powers / tl.sum(powers), column < n)


name = sys.argv[1]
target = GPUTarget("hip", name, 64 if name.startswith("gfx9") else 32)
kernels = {}


def build(label, function, types, **constants):
    signature = dict(zip(function.arg_names, types + ["constexpr"] * len(constants)))
    # What Triton's launcher would find out: the arguments are multiples of 16, and the buffers are small.
    hints = {(i,): [["tt.divisibility", 16]] + [["tt.pointer_range", 32]] * t.startswith("*") for i, t in enumerate(types)}
    kernel = triton.compile(triton.compiler.ASTSource(function, signature, constants, hints), target)
    with open(label + ".hsaco", "wb") as file:
        file.write(kernel.asm["hsaco"])
    kernels[label] = dict(name=kernel.name, types=types, lds=kernel.metadata.shared, threads=kernel.metadata.num_warps * target.warp_size)


products = [("f16", "fp16", "fp32", tl.float16), ("bf16", "fp32", "fp32", tl.bfloat16), ("i8", "i8", "i32", tl.int8), ("f32", "fp32", "fp32", tl.float32)]
eight_bits = {"gfx942": tl.float8e4b8, "gfx950": tl.float8e4nv, "gfx1201": tl.float8e4nv}
if name in eight_bits:
    products.append(("f8", "fp32", "fp32", eight_bits[name]))
for label, stored, total, element in products:
    build("matmul_" + label, matmul, ["*" + stored, "*" + stored, "*" + total, "i32", "i32", "i32"], ELEMENT=element, TILE=32 if label == "f32" else 64)
    kernels["matmul_" + label]["tile"] = 32 if label == "f32" else 64
if name == "gfx950":
    build("matmul_fp4", matmul_fp4, ["*u8", "*u8", "*fp32"])
build("softmax", softmax, ["*fp32", "*fp32", "i32"], WIDTH=1024)
with open("kernels.json", "w") as file:
    json.dump(kernels, file)
