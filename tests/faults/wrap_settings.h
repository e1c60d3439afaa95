/* A board for tests that share none with the daemon. docs/testing.md lists the words of TEST_DRIVER. */
#pragma once

#include "faults/board.h"

/* From words between commas, or NULL. Ends the process at one that it does not know. */
struct board *board_from_words(const char *words);
