/* Reads what an upload set aside: gzip, a file of named arrays, a table, JSON or a name. */
#pragma once

#include "wire/request/draft.h"

/* Reads what an upload left in its buffer, which must stay until the draft is finished. */
bool upload_parse(struct draft *draft, struct buffer *buffer, struct source *part, struct error *err);
