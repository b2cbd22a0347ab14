// C = A B for row-major matrices, m×k times k×n. The third dimension of every range is the batch.
// The shape is an argument, so one build serves every shape.
#include "epilogue.h"

#define native 1
#define reshaped_only_rhs 2
#define reshaped 3
#define tiled 4
#define skinny 5

#if KIND == tiled
#include "gemm_tiled.h"
#elif KIND == skinny
#include "gemm_skinny.h"
#else
#include "gemm_blocks.h"
#endif
