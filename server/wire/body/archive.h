/* Which of a file's named arrays go where: to the operands of their names, to one part, or all to the store. */
#pragma once

#include "wire/request/draft.h"

/* A whole file of named arrays: the body, or with `part` that one operand. */
bool draft_read_archive(struct draft *draft, const struct file_format *format, struct text bytes, struct source *part,
                        struct error *err);
