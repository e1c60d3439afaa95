/* A copy of an operand in another type. Lowering adds these; no caller asks for one. */
#pragma once

#include "graph/problem.h"

/* The problem that converts the step's operand, and in `copy` a view of its result with the operand's shape. An axis
   along which the operand is broadcast is stored only once. */
struct problem cast_problem(const struct step *step, enum operand operand, enum dtype dtype, struct view *copy);
