/* Every lane algorithm. */
#ifndef LAM_LANES_ALGORITHMS_H
#define LAM_LANES_ALGORITHMS_H

#include "lanes/entrywise.h"
#include "lanes/factorizations.h"
#include "lanes/gemm.h"
#include "lanes/integers.h"
#include "lanes/lines.h"
#include "lanes/map.h"
#include "lanes/pick.h"

#endif
