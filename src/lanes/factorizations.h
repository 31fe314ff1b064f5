/* The lane algorithms that serve both reals and complex numbers: see lanes/scalar.h. */
#ifndef LAM_LANES_FACTORIZATIONS_H
#define LAM_LANES_FACTORIZATIONS_H

#include "lanes/asymmetry.h"
#include "lanes/eigh.h"
#include "lanes/lu.h"
#include "lanes/potrf.h"
#include "lanes/qr.h"
#include "lanes/svd.h"
#include "lanes/trsm.h"

#endif
