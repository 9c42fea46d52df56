"""Scalar forms of `elementwise` without branches or calls, which LLVM turns into SIMD code.

The C library's `exp` and `log` stop a loop from being vectorised. These are within a few units in
the last place of them.
"""

import math
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import extending, float64, int64, void
from numba.core import cgutils

from lineal.runtime import elementwise
from lineal.runtime.elementwise import log

intrinsic: Any = extending.intrinsic  # Callers leave out the first argument, which its stubs do not say.
_OPTIONS: Any = {"fastmath": {"contract"}, "error_model": "numpy", "forceinline": True}
_LN2_HIGH, _LN2_LOW = 0.6931471803691238, 1.9082149292705877e-10  # 32 leading bits, and the rest
_ROUNDER = 1.5 * 2.0**52  # Adding this leaves the nearest integer in the low bits.
_ROUNDER_BITS = 0x4338000000000000
_SQRT_HALF_BITS = 0x3FE6A09E667F3BCD
_EXP_SERIES = tuple(1 / math.factorial(k) for k in range(1, 14))
_ATANH_SERIES = tuple(2 / k for k in range(1, 22, 2))


def _reinterpret(source: Any, target: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.bitcast(arguments[0], context.get_value_type(target))

    return intrinsic(lambda typing_context, value: (target(source), generate))


_bits, _from_bits = _reinterpret(float64, int64), _reinterpret(int64, float64)


@intrinsic
def _polynomial(typing_context: Any, x: Any, terms: Any) -> Any:
    """Estrin's scheme, written out. Its chain of dependent steps is short, and that sets the speed."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        power, parts = (
            arguments[0],
            [builder.extract_value(arguments[1], index) for index in range(len(terms))],
        )
        while len(parts) > 1:
            pairs = zip(parts[::2], parts[1::2], strict=False)
            merged = [_multiply_add(builder, high, power, low) for low, high in pairs]
            parts, power = merged + parts[2 * len(merged) :], builder.fmul(power, power)
        return parts[0]

    return float64(x, terms), generate


@intrinsic
def _add_four(typing_context: Any, target: Any, at: Any, source: Any, start: Any, factor: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        four = ir.VectorType(ir.DoubleType(), 4)

        def address(array: int) -> Any:
            data = context.make_array(signature.args[array])(context, builder, arguments[array]).data
            return builder.bitcast(builder.gep(data, [arguments[array + 1]]), four.as_pointer())

        factors = ir.Constant(four, ir.Undefined)
        for lane in range(4):
            factors = builder.insert_element(factors, arguments[4], ir.IntType(32)(lane))
        total = _multiply_add(
            builder, builder.load(address(2), align=8), factors, builder.load(address(0), align=8)
        )
        builder.store(total, address(0), align=8)

    return void(target, int64, source, int64, float64), generate


@intrinsic
def _prefetch(typing_context: Any, array: Any, index: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        data = context.make_array(signature.args[0])(context, builder, arguments[0]).data
        address, word = builder.bitcast(builder.gep(data, [arguments[1]]), cgutils.voidptr_t), ir.IntType(32)
        kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, word, word, word])
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        builder.call(function, [address, word(0), word(3), word(1)])  # Read, into every cache, as data.

    return void(array, int64), generate


def _multiply_add(builder: Any, a: Any, b: Any, c: Any) -> Any:
    return builder.fadd(builder.fmul(a, b, flags=["contract"]), c, flags=["contract"])


def _in_kernels(function: Callable[..., Any]) -> Callable[[Callable[..., Any]], Any]:
    return extending.overload(function, jit_options=_OPTIONS, strict=False)


@_in_kernels(elementwise.where)
def _where(condition: Any, chosen: Any, otherwise: Any) -> Any:
    return lambda condition, chosen, otherwise: chosen if condition else otherwise


@_in_kernels(elementwise.add_four)
def _add_four_in_kernel(target: Any, at: Any, source: Any, start: Any, factor: Any) -> Any:
    return lambda target, at, source, start, factor: _add_four(target, at, source, start, factor)


@_in_kernels(elementwise.prefetch)
def _prefetch_in_kernel(array: Any, index: Any) -> Any:
    return lambda array, index: _prefetch(array, index)


@_in_kernels(elementwise.exp)
def _exp(x: Any) -> Any:
    def scalar(x: float) -> float:
        bounded = -708.0 if x < -708.0 else x
        rounded = bounded * 1.4426950408889634 + _ROUNDER
        power = rounded - _ROUNDER
        rest = bounded - power * _LN2_HIGH - power * _LN2_LOW
        result = (1.0 + rest * _polynomial(rest, _EXP_SERIES)) * _from_bits((_bits(rounded) + 1023) << 52)
        return math.inf if x > 709.0 else result

    return scalar


@_in_kernels(elementwise.log)
def _log(x: Any) -> Any:
    def scalar(x: float) -> float:
        # The bias keeps the shifted value positive: AVX2 has no signed 64-bit shift.
        exponent = (((_bits(x) - _SQRT_HALF_BITS + (1023 << 52)) >> 52) & 0xFFF) - 1023
        mantissa = _from_bits(_bits(x) - (exponent << 52))
        power = _from_bits(exponent + _ROUNDER_BITS) - _ROUNDER
        ratio = (mantissa - 1.0) / (mantissa + 1.0)
        series = _polynomial(ratio * ratio, _ATANH_SERIES)
        return power * _LN2_HIGH + (ratio * series + power * _LN2_LOW) + 0.0 * x  # NaN stays NaN.

    return scalar


@_in_kernels(elementwise.log1p)
def _log1p(x: Any) -> Any:
    def scalar(x: float) -> float:
        rounded = 1.0 + x
        return log(rounded) + (x - (rounded - 1.0)) / rounded

    return scalar
