/* A gemm as the problem that it solves, so that one reference checks jobs, self-tests and the tuner's runs. */
#pragma once

#include "graph/problem.h"
#include "recipes/gemm.h"

/* Its out must be dense. */
struct problem problem_of_gemm(const struct gemm *gemm);
