// An epilogue applied to an array of rows×columns. A work-item takes one quad.
#include "epilogue.h"

kernel void elementwise(OUTPUT out, INPUT in OPERAND_PARAMS, int rows, int columns) {
    const uint across = CEIL_DIV(columns, 4), quad = get_global_id(0);
    if (quad >= rows * across) return;
    const int column = quad % across * 4, index = quad / across * columns + column;
    const bool whole = columns % 4 == 0;
    finish(out, load4(in + index, columns - column, whole), index, column, columns - column, whole OPERAND_ARGS);
}
