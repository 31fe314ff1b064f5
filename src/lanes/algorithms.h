/* Every lane algorithm. */
#ifndef LAM_LANES_ALGORITHMS_H
#define LAM_LANES_ALGORITHMS_H

#include "lanes/asymmetry.h"
#include "lanes/eigh.h"
#include "lanes/entrywise.h"
#include "lanes/gemm.h"
#include "lanes/integers.h"
#include "lanes/lines.h"
#include "lanes/lu.h"
#include "lanes/map.h"
#include "lanes/pick.h"
#include "lanes/potrf.h"
#include "lanes/qr.h"
#include "lanes/svd.h"
#include "lanes/trsm.h"

#endif
