// C = A B for row-major matrices, m×k times k×n. The third dimension of every range is the batch.
// The shape is an argument, so one build serves every shape.
#include "epilogue.h"

#define KIND_native 1
#define KIND_reshaped_only_rhs 2
#define KIND_reshaped 3
#define KIND_tiled 4
#define KIND_skinny 5
#define IS(kind) (PASTE(KIND_, KIND) == KIND_##kind)

#if IS(tiled)
#include "gemm_tiled.h"
#elif IS(skinny)
#include "gemm_skinny.h"
#else
#include "gemm_blocks.h"
#endif
