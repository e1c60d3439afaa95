/* Arrays as text for people: aligned columns, and only the edges of a large one. */
#pragma once

#include "matmul.h"

void print_array(const struct matmul_array *array);
