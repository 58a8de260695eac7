"""The tail of the F distribution, in logs, quick enough to take for every event.

With k and m degrees of freedom, everything is in terms of the *stretch* log(1 + kF/m), in
which the log of the tail is nearly a straight line, and which cannot overflow.
"""

import math

from stream_detector.jit import hot_step, step

TO_SCORE = -1 / math.log(10)  # times a natural log of p
_LARGE = 1e100


@step
def scaled_erfc(square: float) -> float:
    """exp(x²) · erfc(x), given x²."""
    if square < 600:
        return math.exp(square) * math.erfc(math.sqrt(square))
    return (1 - (0.5 - 0.75 / square) / square) / math.sqrt(math.pi * square)


@step
def log_tail(stretch: float, k: int, m: float) -> float:
    """log P(F(k, m) is beyond this stretch)."""
    return log_beta_tail(stretch, -math.expm1(-stretch), k, m)


@hot_step
def log_beta_tail(stretch: float, y: float, k: int, m: float) -> float:
    """`log_tail`, for a caller that already has y = 1 − exp(−stretch).

    This is the incomplete beta function, raised to k by its recurrence (DLMF 8.17.21). An even
    k is exact. An odd k starts from an expansion of Student's tail in 1/m, which is within
    0.1% at m = 10 and 0.001% at m = 100.
    """
    if stretch < 1e-30:
        return 0.0
    a = m / 2
    total, term, b, log_scale = 0.0, 1.0, 0.0, -a * stretch
    if k % 2:
        rate = a - 0.25
        bend = 0.5 / y - 0.25 - 0.5 / stretch if stretch > 1e-4 else 0.0
        total = scaled_erfc(rate * stretch) * math.sqrt(stretch / y) * rate / (rate + bend)
        term, b = 2 * math.sqrt(y * rate / math.pi) * (1 + 1 / (64 * rate * rate)), 0.5
    for _ in range(k // 2):
        total += term
        term *= y * ((a + b) / (b + 1))
        b += 1
        if term > _LARGE:
            total, term, log_scale = total / _LARGE, term / _LARGE, log_scale + math.log(_LARGE)
    return min(log_scale + math.log(total), 0.0)


@step
def stretch_at(log_p: float, k: int, m: float) -> float:
    """The inverse of `log_tail`, by secants from a point beyond the answer."""
    far = (k + 2 * math.sqrt(-k * log_p) - 2 * log_p) / m
    near, far_miss = 0.99 * far, log_tail(far, k, m) - log_p
    for _ in range(30):
        miss = log_tail(near, k, m) - log_p
        if abs(miss) < 1e-6 or miss == far_miss:
            break
        secant = near - miss * (near - far) / (miss - far_miss)
        far, far_miss, near = near, miss, min(max(secant, near / 4), near * 4)
    return near
