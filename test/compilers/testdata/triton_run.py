"""Launches what triton_build.py left in a folder through HIP's module API, and compares with NumPy."""
import ctypes as c
import json
import sys
from pathlib import Path

import numpy as np

folder, library, random = Path(sys.argv[1]), c.CDLL("libamdhip64.so.6"), np.random.default_rng(1)
TYPES = {"*fp16": np.float16, "*fp32": np.float32, "*i8": np.int8, "*u8": np.uint8, "*i32": np.int32}
TO_DEVICE, TO_HOST = 1, 2


def hip(function, *arguments):
    if status := getattr(library, function)(*arguments):
        sys.exit(f"{function} failed with {status}")


def launch(label, kernel, grid, arrays, sizes):
    """Returns the last array as the kernel left it."""
    module, function, pointers = c.c_void_p(), c.c_void_p(), []
    hip("hipModuleLoad", c.byref(module), bytes(folder / f"{label}.hsaco"))
    hip("hipModuleGetFunction", c.byref(function), module, kernel["name"].encode())
    for values, kind in zip(arrays, kernel["types"]):
        array, pointer = values.astype(TYPES[kind]), c.c_void_p()
        host, size = c.c_void_p(array.ctypes.data), c.c_size_t(array.nbytes)
        hip("hipMalloc", c.byref(pointer), size)
        hip("hipMemcpy", pointer, host, size, TO_DEVICE)
        pointers.append(pointer)
    unused_scratch = [c.c_void_p(), c.c_void_p()]
    arguments = pointers + [c.c_int(size) for size in sizes] + unused_scratch
    addresses = (c.c_void_p * len(arguments))(*map(c.addressof, arguments))
    hip("hipModuleLaunchKernel", function, *grid, 1, kernel["threads"], 1, 1, kernel["lds"], None, addresses, None)
    hip("hipMemcpy", host, pointer, size, TO_HOST)
    return array


for label, kernel in json.loads((folder / "kernels.json").read_text()).items():
    if label == "softmax":
        x = random.normal(0, 3, (12, 1008))
        powers = np.exp(x - x.max(1, keepdims=True))
        np.testing.assert_allclose(launch(label, kernel, (12, 1), [x, 0 * x], [1008]), powers / powers.sum(1, keepdims=True), rtol=1e-5)
    elif label == "matmul_fp4":
        values, codes = np.outer([1, -1], [0, 0.5, 1, 1.5, 2, 3, 4, 6]).ravel(), random.integers(0, 16, (2, 128, 128))
        a, b = codes[:, :, ::2] | codes[:, :, 1::2] << 4
        np.testing.assert_array_equal(launch(label, kernel, (1, 1), [a, b, np.zeros((128, 128))], []), values[codes[0]] @ values[codes[1]], label)
    else:
        # Small whole numbers, which every type holds exactly, in shapes that end within a tile.
        m, n, k = 144, 80, 208
        a, b, grid = random.integers(-7, 8, (m, k)), random.integers(-7, 8, (k, n)), [-(-size // kernel["tile"]) for size in (m, n)]
        np.testing.assert_array_equal(launch(label, kernel, grid, [a, b, np.full((m, n), 99999)], [m, n, k]), a @ b, label)
    print(label, "agrees with NumPy")
