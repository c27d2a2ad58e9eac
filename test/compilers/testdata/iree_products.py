"""Writes, for the target given, one MLIR function of several operations, its inputs, and NumPy's answers.

The entries are small whole numbers, which every type holds exactly, so a product has one right value.
"""
import sys

import numpy as np

target = sys.argv[1]
random = np.random.default_rng(1)
arguments, results, body = [], [], []

# Element type, sum's type, M, N, K. The odd sizes make IREE pad, and guard its accesses.
PRODUCTS = [("f16", "f32", 128, 128, 128), ("bf16", "f32", 64, 96, 64), ("i8", "i32", 64, 64, 128),
            ("f32", "f32", 64, 64, 64), ("f16", "f32", 75, 51, 83)]
EIGHT_BITS = {"gfx942": "f8E4M3FNUZ", "gfx950": "f8E4M3FN", "gfx1201": "f8E4M3FN"}
if target in EIGHT_BITS:
    PRODUCTS.append((EIGHT_BITS[target], "f32", 64, 64, 128))


def tensor(shape, element):
    return f"tensor<{'x'.join(map(str, shape))}x{element}>"


def emit(operation):
    body.append(f"  %v{len(body)} = {operation}")
    return f"%v{len(body) - 1}"


def argument(values, element):
    """Passes the values as f32, which .npy files can hold, and converts them in a kernel of their own."""
    name, wide, narrow = f"%in{len(arguments)}", tensor(values.shape, "f32"), tensor(values.shape, element)
    np.save(f"in{len(arguments):02}.npy", values.astype(np.float32))
    arguments.append(f"{name}: {wide}")
    if element == "f32":
        return name
    converted = emit(f"arith.{'fptosi' if element == 'i8' else 'truncf'} {name} : {wide} to {narrow}")
    return emit(f"util.optimization_barrier {converted} : {narrow}")


def result(name, values, element):
    wide = tensor(values.shape, "f32")
    if element == "i32":
        name = emit(f"arith.sitofp {name} : {tensor(values.shape, element)} to {wide}")
    np.save(f"out{len(results):02}.npy", values.astype(np.float32))
    results.append((name, wide))


for element, total, m, n, k in PRODUCTS:
    a, b, out = random.integers(-7, 8, (m, k)), random.integers(-7, 8, (k, n)), tensor((m, n), total)
    zero = emit(f"arith.constant dense<{'0' if total == 'i32' else '0.0'}> : {out}")
    operands = f"{argument(a, element)}, {argument(b, element)} : {tensor(a.shape, element)}, {tensor(b.shape, element)}"
    result(emit(f"linalg.matmul ins({operands}) outs({zero} : {out}) -> {out}"), a @ b, total)

x, rows = random.normal(0, 3, (12, 1000)), tensor((12, 1000), "f32")
powers = np.exp(x - x.max(1, keepdims=True))
softmax = f"linalg.softmax dimension(1) ins({argument(x, 'f32')} : {rows}) outs({emit('tensor.empty() : ' + rows)} : {rows}) -> {rows}"
result(emit(softmax), powers / powers.sum(1, keepdims=True), "f32")

names, types = (", ".join(column) for column in zip(*results))
with open("products.mlir", "w") as file:
    print(f"func.func @products({', '.join(arguments)}) -> ({types}) {{", *body, f"  return {names} : {types}", "}", sep="\n", file=file)
