/* Gives a graph's steps their problems, and those their values. */
#pragma once

#include "graph/graph.h"

/* Checks and lowers the steps added since the last call. A step then keeps only those operands that are stored and may
   have values which its type cannot hold. */
bool graph_lower(struct graph *graph, struct error *err);
