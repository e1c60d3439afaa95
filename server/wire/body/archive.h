/* Hands out the arrays of a .npz or safetensors file: to the operands of the same names, or all to the store. */
#pragma once

#include "wire/request/draft.h"

/* Reads a complete file. It is the request's body if `part` is NULL, and otherwise that one operand's part. */
bool draft_read_archive(struct draft *draft, const struct file_format *format, struct text bytes, struct source *part,
                        struct error *err);
