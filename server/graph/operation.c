#include "graph/operation.h"

#define LISTED(index) "operands[" #index "]"

const char *operand_name(const struct operation *operation, enum operand operand)
{
    static const char *const names[OPERAND_SLOTS] = {
        "a",        "b",        "c",        LISTED(2),  LISTED(3),  LISTED(4),  LISTED(5),  LISTED(6),  LISTED(7),
        LISTED(8),  LISTED(9),  LISTED(10), LISTED(11), LISTED(12), LISTED(13), LISTED(14), LISTED(15), LISTED(16),
        LISTED(17), LISTED(18), LISTED(19), LISTED(20), LISTED(21), LISTED(22), LISTED(23), LISTED(24), LISTED(25),
        LISTED(26), LISTED(27), LISTED(28), LISTED(29), LISTED(30), LISTED(31),
    };
    return operation && operand < operation_operand_count(operation) ? operation->operands[operand].name
                                                                     : names[operand];
}
