/* Lowers a product of any number of factors to one problem for each pair that it contracts. */
#pragma once

#include "ops/product/network.h"

/* An operation's `lower`, once the step's axes have labels. */
int pairs_lower(const struct step *step, const struct labelling *labelling, struct problem *problems,
                struct error *err);
