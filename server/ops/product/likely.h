/* The products that matmul expects. */
#pragma once

#include "graph/likely_call.h"

extern const struct likely_call likely_products[], likely_products_with_matrix[];
