/* The pieces of source that every kind of region kernel is made of. They refer to `args`, to the
 * `tile`, and to `g`, which loads, stores and reports. */
#ifndef LAM_CUDA_CODEGEN_STATEMENTS_H
#define LAM_CUDA_CODEGEN_STATEMENTS_H

#include "cuda/codegen/codegen.h"

/* The constants that the dialect and the arguments need. */
void lam_write_constants(FILE *out, const lam_region *region, const lam_region_shape *shape);
/* The includes, and all up to the kernel's opening brace. */
void lam_write_opening(FILE *out, const char *device_header, const char *lanes_header);

void lam_write_move(FILE *out, const lam_region *region, const lam_instruction *in);

typedef enum lam_stage { LAM_WHOLE_ALGORITHM, LAM_STAGE_BEFORE, LAM_STAGE_AFTER } lam_stage;
void lam_write_call(FILE *out, const lam_region *region, const lam_instruction *in,
                    lam_stage stage);

#endif
