/* The words for each reason. docs/fusion.md lists them.
 */
#include "schedule/analysis/reasons.h"

#include <stddef.h>

/* A switch, so that a reason without words does not compile. */
lam_advice lam_advice_on(lam_reason reason)
{
    switch (reason) {
    case LAM_FUSES: break;
    case LAM_SUM_IS_USED:
        return (lam_advice){
            "a sum over its batch is used",
            "pass the sum in as an argument, or use it only after the work on the batch"};
    case LAM_READ_ACROSS_BATCH:
        return (lam_advice){"one of its results is read across the batch",
                            "reorder or index the arguments, and not what is computed from them"};
    case LAM_BATCH_CHANGES:
        return (lam_advice){"the batch changes",
                            "slice or broadcast the arguments first, and sort or accumulate along "
                            "the batch last"};
    case LAM_DTYPE_CHANGES:
        return (lam_advice){"the dtype changes",
                            "give the arguments, the constants and the outputs one dtype"};
    case LAM_DEVICE_CHANGES:
        return (lam_advice){"the device changes", "keep all the arrays on one device"};
    case LAM_LARGE_MEETS_SMALL:
        return (lam_advice){"work on large matrices meets other work", NULL};
    case LAM_SECOND_SCAN:
        return (lam_advice){
            "a second scan begins",
            "merge scans of one length into one; a gradient's scan has to stay apart"};
    case LAM_TOO_LONG:
        return (lam_advice){"one kernel would have too many operations, arrays or numbers",
                            "write repeated work as a scan, and stack arrays that are used alike"};
    case LAM_WOULD_SPILL:
        return (lam_advice){"it would hold too much at once",
                            "use float32, or keep fewer matrices alive at a time"};
    case LAM_FUSION_IS_OFF: return (lam_advice){"fusion is off", "set the option fusion to \"on\""};
    case LAM_HALF_OR_COMPLEX:
        return (lam_advice){"a value is half-precision, or complex in a large product or a look-up",
                            "keep it in float32 or float64 until the end, or index its two parts"};
    case LAM_EXACT_SUM:
        return (lam_advice){"a sum of integers or bool is not a plain one over core axes",
                            "keep a count for each entry of the batch, and add those up last"};
    case LAM_EMPTY_ARRAY: return (lam_advice){"an array is empty", "leave that array out"};
    case LAM_NO_NEIGHBOUR:
        return (lam_advice){"an operation has no work on its batch that is worth fusing with",
                            NULL};
    case LAM_PARTIAL_SUM:
        return (lam_advice){"a sum runs over a part of the batch",
                            "sum over the whole batch, or keep the summed axis to 48 entries"};
    case LAM_LONG_AXES_MEET:
        return (lam_advice){"a product pairs entries of the batch with one another",
                            "keep all but one of its long axes to 48 entries"};
    case LAM_LARGE_PRODUCT:
        return (lam_advice){"a product is too large, or has too many axes",
                            "write it as products of two matrices, or lengthen the batch"};
    case LAM_FLAT_PRODUCT:
        return (lam_advice){"rows times one large matrix are faster as a single product", NULL};
    case LAM_LONG_ROWS:
        return (lam_advice){"take reads long rows",
                            "take from the table beforehand, and pass the rows in"};
    case LAM_SCATTER: return (lam_advice){"a scatter has a long axis, or many indices", NULL};
    case LAM_CONVOLUTION: return (lam_advice){"a convolution is always a step of its own", NULL};
    case LAM_JOINED_ALONG_BATCH:
        return (lam_advice){"arrays are joined along the batch",
                            "join the arguments, and not what is computed from them"};
    case LAM_PIECES_INTERLEAVE:
        return (lam_advice){"the pieces of a result interleave in memory",
                            "give its output a dense layout"};
    case LAM_RESHAPE_MOVES:
        return (lam_advice){
            "a reshape has to move elements",
            "reshape before transposing or slicing, and leave the batch axes whole"};
    case LAM_NUMBER_IN_MEMORY:
        return (lam_advice){"an array filled with one number has to be in memory",
                            "pass that array in as an argument"};
    case LAM_OUTPUT_IS_COPIED:
        return (lam_advice){"a result cannot be computed in its output",
                            "return only what is computed, into outputs that overlap no argument"};
    case LAM_STEPWISE_SCAN: return (lam_advice){"the next scan runs step by step", NULL};
    case LAM_PRINTS: return (lam_advice){"a value is printed", "take out the print"};
    case LAM_SEGMENTS: return (lam_advice){"each step is a segment between two checkpoints", NULL};
    case LAM_NESTED_SCAN:
        return (lam_advice){"its body holds another scan",
                            "write the inner one as a plain Python for, if it is short"};
    case LAM_ROUNDS:
        return (lam_advice){"a while loop that may be long runs in rounds, so that it can be ended",
                            "give it a max_steps of 1024 or less"};
    case LAM_LARGE_MATRICES:
        return (lam_advice){"its matrices are large enough for LAPACK or cuSOLVER", NULL};
    case LAM_RANK_IS_USED:
        return (lam_advice){"its body uses the rank of a matrix",
                            "count the singular values instead"};
    case LAM_EXTREME_OF_BATCH:
        return (lam_advice){"it takes a maximum or a minimum over the batch",
                            "carry one for each entry of the batch, and combine those afterwards"};
    case LAM_SUM_IS_NEEDED:
        return (lam_advice){"each step needs a finished sum over the batch",
                            "only scale such a sum and add it to a carry that has no batch"};
    case LAM_SUM_IS_STACKED:
        return (lam_advice){"it stacks a sum over the batch",
                            "stack the terms, and sum them after the scan"};
    case LAM_SUM_WOULD_DRIFT:
        return (lam_advice){"it scales or reads a carried float32 sum over the batch",
                            "carry a sum for each entry of the batch, and add those up afterwards"};
    case LAM_SHARED_WORK:
        return (lam_advice){"most of its work is the same for the whole batch",
                            "move that work to a scan of its own, and pass in what that stacks"};
    case LAM_UNBATCHED_MAP: return (lam_advice){"it has large elementwise work and no batch", NULL};
    }
    return (lam_advice){NULL, NULL};
}
