"""The CPU that Numba compiles for, and the tile shape that suits it."""

from llvmlite import binding
from numba.core.registry import cpu_target

# A CPU name implies features that no list shows, so ask LLVM what it emits for two probes.
_PROBES = """
define <64 x i16> @add_words(<64 x i16> %x) {
  %sum = add <64 x i16> %x, %x
  ret <64 x i16> %sum
}
define i32 @dot_bytes(<16 x i8> %x, <16 x i8> %y) {
  %unsigned = zext <16 x i8> %x to <16 x i32>
  %signed = sext <16 x i8> %y to <16 x i32>
  %products = mul <16 x i32> %unsigned, %signed
  %sum = call i32 @llvm.vector.reduce.add.v16i32(<16 x i32> %products)
  ret i32 %sum
}
"""

TRIPLE, CPU_NAME, CPU_FEATURES = cpu_target.target_context.codegen().magic_tuple()
_machine = binding.Target.from_triple(TRIPLE).create_target_machine(CPU_NAME, CPU_FEATURES)
_assembly = _machine.emit_assembly(binding.parse_assembly(_PROBES))

VECTOR_BYTES = 64 if "zmm" in _assembly else 32 if "ymm" in _assembly else 16
HAS_BYTE_DOT = "vpdpbusd" in _assembly
_REGISTERS = 32 if VECTOR_BYTES == 64 or TRIPLE.startswith(("aarch64", "arm64")) else 16

# A tile keeps GROUP x PANEL_BYTES of totals in registers: 24 of 32, or 12 of 16.
GROUP = 6
PANEL_BYTES = VECTOR_BYTES * _REGISTERS // 8
