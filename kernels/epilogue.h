// Where a result leaves a kernel. epilogue.py defines OPERAND_PARAMS, OPERAND_ARGS and EPILOGUE.
#pragma once
#include "quads.h"

#define PER_COLUMN(operand) load4(operand + column, count, whole)
#define PER_ELEMENT(operand) load4(operand + index, count, whole)
// Unlike fmax and fmin, these keep a NaN.
#define AT_LEAST(x, low) select(x, (float4)(low), (x) < (low))
#define AT_MOST(x, high) select(x, (float4)(high), (x) > (high))

// Applies the fused components to the quad that belongs at out[index], and stores it.
INLINE void finish(global real *out, float4 x, int index, int column, int count, bool whole OPERAND_PARAMS) {
    EPILOGUE
    store4(out + index, x, count, whole);
}
