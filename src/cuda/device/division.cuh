/* Division and roots with no branch. CUDA's own branch to a slow routine, even for a zero. A branch
 * keeps a thread from overlapping its work, and one divisor from serving several quotients. */
#pragma once

LANE_FN float rough_reciprocal(float x)
{
    float y;
    asm("rcp.approx.ftz.f32 %0, %1;" : "=f"(y) : "f"(x));
    return y;
}

LANE_FN double rough_reciprocal(double x)
{
    double y;
    asm("rcp.approx.ftz.f64 %0, %1;" : "=d"(y) : "d"(x));
    return y;
}

/* Of a normal number, or of 0 or an infinity. */
LANE_FN lane refined_reciprocal(lane x)
{
    const lane rough = rough_reciprocal(x);
    lane y = rough;
    if constexpr (!SINGLE) {
        /* The last bit breaks the tie that Newton's method meets if all of x's bits are set. */
        y = lane_from_bits(bits_of(rough) | 1);
        const lane error = fma(-x, y, lane(1));
        y = fma(y, fma(error, error, error), y);
    }
    y = fma(y, fma(-x, y, lane(1)), y);
    return isnan(y) ? rough : y;
}

/* A power of two near 1 / sqrt |x|. */
LANE_FN float halfway_to_one(float x)
{
    return __int_as_float(0x5f000000 - (bits_of(x) >> 1 & 0x3f800000));
}

LANE_FN double halfway_to_one(double x)
{
    return __hiloint2double(0x5fe00000 - (__double2hiint(x) >> 1 & 0x3ff00000), 0);
}

/* Markstein's method, which corrects a quotient by its remainder. That may underflow if a or the
 * quotient is within 2^(FRACTION_BITS + 3) of the subnormal numbers, and the result may then be off
 * by a unit in its last place. Otherwise it is correctly rounded. */
LANE_FN lane lane_divide(lane a, lane b)
{
    const lane scale = halfway_to_one(b);
    a = lane_rounded_product(a, scale), b = lane_rounded_product(b, scale);
    const lane reciprocal = refined_reciprocal(b), rough = lane_rounded_product(a, reciprocal);
    const lane quotient = fma(fma(-b, rough, a), reciprocal, rough);
    return fabs(quotient) > 0 ? quotient : rough;
}

/* Correctly rounded. */
LANE_FN float lane_sqrt(float x)
{
    const bool is_tiny = x < 0x1p-64f;
    const float scaled = is_tiny ? x * 0x1p64f : x;
    float y;
    asm("rsqrt.approx.ftz.f32 %0, %1;" : "=f"(y) : "f"(scaled));
    const float rough = __fmul_rn(scaled, y);
    const float root = fma(fma(-rough, rough, scaled), 0.5f * y, rough);
    return x == 0 || x == LANE_INFINITY ? x : is_tiny ? root * 0x1p-32f : root;
}

LANE_FN double lane_sqrt(double x)
{
    return sqrt(x);
}
