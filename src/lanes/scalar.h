/* The entries of the matrices that are factored: reals, or complex numbers.
 *
 * A back end compiles the factorizations twice, the second time with LANE_COMPLEX defined. In a
 * complex matrix each imaginary part lies just after its real part, and the steps still count
 * lanes. So AT gives a real part, and serves as well for what is always real, such as eigenvalues.
 */
#ifndef LAM_LANES_SCALAR_H
#define LAM_LANES_SCALAR_H

#include "lanes/matrix.h"
#include "lanes/numbers.h"

#define SCALAR(matrix, i, j) (*(scalar *)&AT(matrix, i, j))

#ifdef LANE_COMPLEX

enum { PLANES = 2 };
typedef struct scalar {
    lane re, im;
} scalar;

LANE_FN scalar scalar_of(lane re, lane im)
{
    const scalar z = {re, im};
    return z;
}

LANE_FN lane real_part(scalar z)
{
    return z.re;
}

LANE_FN lane imaginary_part(scalar z)
{
    return z.im;
}

#else

enum { PLANES = 1 };
typedef lane scalar;

LANE_FN scalar scalar_of(lane re, lane im)
{
    (void)im;
    return re;
}

LANE_FN lane real_part(scalar x)
{
    return x;
}

LANE_FN lane imaginary_part(scalar x)
{
    (void)x;
    return lane_of(0);
}

#endif

/* ---- Arithmetic. For reals, each of these comes down to the plain operator. ---- */

LANE_FN scalar as_scalar(lane x)
{
    return scalar_of(x, lane_of(0));
}

LANE_FN scalar conj_of(scalar z)
{
    return scalar_of(real_part(z), -imaginary_part(z));
}

LANE_FN scalar scalar_select(mask which, scalar a, scalar b)
{
    return scalar_of(lane_select(which, real_part(a), real_part(b)),
                     lane_select(which, imaginary_part(a), imaginary_part(b)));
}

LANE_FN scalar scalar_add(scalar a, scalar b)
{
    return scalar_of(real_part(a) + real_part(b), imaginary_part(a) + imaginary_part(b));
}

LANE_FN scalar scalar_subtract(scalar a, scalar b)
{
    return scalar_of(real_part(a) - real_part(b), imaginary_part(a) - imaginary_part(b));
}

LANE_FN scalar times_real(scalar z, lane x)
{
    return scalar_of(real_part(z) * x, imaginary_part(z) * x);
}

LANE_FN scalar over_real(scalar z, lane x)
{
    return scalar_of(lane_divide(real_part(z), x), lane_divide(imaginary_part(z), x));
}

LANE_FN scalar scalar_multiply(scalar a, scalar b)
{
    const lane p = real_part(a), q = imaginary_part(a), r = real_part(b), s = imaginary_part(b);
    return scalar_of(PLANES > 1 ? p * r - q * s : p * r, p * s + q * r);
}

/* sum + a b */
LANE_FN scalar add_product(scalar sum, scalar a, scalar b)
{
    const lane p = real_part(a), q = imaginary_part(a), r = real_part(b), s = imaginary_part(b);
    const lane re = real_part(sum) + p * r;
    return scalar_of(PLANES > 1 ? re - q * s : re, imaginary_part(sum) + p * s + q * r);
}

/* sum - a b */
LANE_FN scalar subtract_product(scalar sum, scalar a, scalar b)
{
    const lane p = real_part(a), q = imaginary_part(a), r = real_part(b), s = imaginary_part(b);
    const lane re = real_part(sum) - p * r;
    return scalar_of(PLANES > 1 ? re + q * s : re, imaginary_part(sum) - p * s - q * r);
}

LANE_FN scalar without_negative_zero(scalar z)
{
    return scalar_add(z, as_scalar(lane_of(0)));
}

LANE_FN scalar team_sum_of(scalar z)
{
    const lane re = team_sum(real_part(z));
    return scalar_of(re, PLANES > 1 ? team_sum(imaginary_part(z)) : lane_of(0));
}

/* ---- Sizes ---- */

/* The larger of a magnitude and those of z's parts. A NaN sticks. */
LANE_FN lane larger_part(lane magnitude, scalar z)
{
    magnitude = larger_magnitude(magnitude, real_part(z));
    return PLANES > 1 ? larger_magnitude(magnitude, imaginary_part(z)) : magnitude;
}

/* Within a factor of 1.5 of |z|, and never out of range. */
LANE_FN lane size_of(scalar z)
{
    const lane size = lane_abs(real_part(z));
    return PLANES > 1 ? larger_magnitude(size, imaginary_part(z)) : size;
}

LANE_FN lane square_of(scalar z)
{
    return real_part(scalar_multiply(z, conj_of(z)));
}

/* |z|, if its square is in range. */
LANE_FN lane modulus_of(scalar z)
{
    return PLANES > 1 ? lane_sqrt(square_of(z)) : size_of(z);
}

/* Moves the exponent of z into *exponent, and leaves a number near 1, unless z is subnormal. */
LANE_FN scalar take_exponent(scalar z, lane *exponent)
{
    const lane limit = lane_of(EXPONENT_BIAS - 1),
               e = lane_max(lane_min(exponent_of(size_of(z)), limit), -limit);
    *exponent += e;
    return times_real(z, power_of_two(-e));
}

/* a / b, at any scale. It is exactly 1 if the two are equal. */
LANE_FN scalar scalar_divide(scalar a, scalar b)
{
    if (PLANES == 1) return over_real(a, real_part(b));
    lane exponent = lane_of(0);
    b = take_exponent(b, &exponent);
    a = times_real(a, power_of_two(-exponent));
    const lane p = real_part(a), q = imaginary_part(a), r = real_part(b), s = imaginary_part(b);
    const lane across = lane_select(q * r == p * s, lane_of(0), q * r - p * s); /* even if fused */
    return over_real(scalar_of(p * r + q * s, across), r * r + s * s);
}

/* A failed matrix becomes zeros, on which nothing iterates. */
LANE_FN scalar to_working_scale(scalar z, screening found)
{
    return scalar_select(found.code == lane_of(0),
                         times_real(times_real(z, found.factor), found.factor),
                         as_scalar(lane_of(0)));
}

LANE_FN void from_working_scale(lane_matrix values, screening found)
{
    lane inverse = lane_of(1) / found.factor;
    FOR_TEAM (j, 0, values.cols)
        ENTRY(values, j) = ENTRY(values, j) * inverse * inverse + lane_of(0);
    team_sync();
}

/* ---- Matrices of scalars ---- */

/* Plane 0 has the real parts, and plane 1 the imaginary ones. */
LANE_FN lane_matrix plane_of(lane_matrix m, int plane)
{
    return matrix_of(m.data + plane, m.rows, m.cols, m.row_step, m.col_step);
}

/* A vector of scalars, which takes PLANES rows of a workspace from that one on. */
LANE_FN lane_matrix scalars_in(lane_matrix work, int row)
{
    return matrix_of(&AT(work, row, 0), 1, work.cols, work.row_step, PLANES * work.col_step);
}

LANE_FN void copy_scalars(lane_matrix from, lane_matrix to)
{
    FOR_BLOCK (plane, PLANES) copy_matrix(plane_of(from, plane), plane_of(to, plane));
}

LANE_FN void spoil_scalars(lane_matrix m, lane code)
{
    FOR_BLOCK (plane, PLANES) spoil(plane_of(m, plane), code);
}

LANE_FN lane largest_entry(lane_matrix m)
{
    lane largest = lane_of(0);
    FOR_ENTRIES (i, j, m) largest = larger_part(largest, SCALAR(m, i, j));
    return team_largest_magnitude(largest);
}

LANE_FN lane largest_in_lower(lane_matrix m)
{
    lane largest = lane_of(0);
    FOR_LOWER (i, j, m) largest = larger_part(largest, SCALAR(m, i, j));
    return team_largest_magnitude(largest);
}

#endif
