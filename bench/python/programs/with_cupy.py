"""CuPy as people use it."""

import cupy
import serving

serving.set_blocking_flag_if_asked()
square = cupy.random.default_rng(0).standard_normal((4096, 4096), dtype="float32")
(square @ square).sum().get()
serving.serve({"a product, get()": lambda: (square @ square).sum().get})
