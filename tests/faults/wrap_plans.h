#pragma once

/* A line for each of the planner's ways: its name, and how many jobs took it. Does nothing if the path is NULL. */
void ways_append_to(const char *path);
