"""A Triton kernel that hangs or faults on request."""

import triton
import triton.language as tl
from triton.language.extra.cuda import globaltimer


@triton.jit(debug=True, do_not_specialize=["kind"])  # type: ignore[untyped-decorator]
def misbehave(x: tl.tensor, kind: int, nanoseconds: int) -> None:
    """`kind` is 0 for no harm, and then a hang, a bad address, an assertion, a trap or a misalignment."""
    began = globaltimer()
    while (kind == 1) & (globaltimer() - began < nanoseconds):
        tl.store(x, 1.0)
    tl.device_assert(kind != 3, "planted")
    if kind == 4:
        tl.inline_asm_elementwise("trap; mov.u32 $0, 0;", "=r", [], tl.int32, False, 1)
    offset = tl.cast(kind == 2, tl.int64) * (1 << 44) + tl.cast(kind == 5, tl.int64)
    tl.store((x.to(tl.int64) + offset).to(tl.pointer_type(tl.float32)), 0.0)
