/* Lowering turns a graph's steps into problems, and links those through values. */
#pragma once

#include "graph/graph.h"

/* Checks and lowers the steps added since the last call. A step then keeps only the stored operands that may hold
   values outside the range of its type, which admission checks. */
bool graph_lower(struct graph *graph, struct error *err);
