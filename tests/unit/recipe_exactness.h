/* The exact cases of docs/api.md, on one recipe. */
#pragma once

#include "unit/recipe_cases.h"

/* Whether it multiplies floating-point numbers by other means than plain multiply-adds. */
bool has_own_arithmetic(const struct subject *subject);

/* A cmocka test whose state is a struct subject. The recipe must be exact, or ask for precision=ieee. */
void test_exact_cases(void **state);
