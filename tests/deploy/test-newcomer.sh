#!/usr/bin/env bash
# `make run` and `make test` in a clean root that has only make and git.
source tests/deploy/root.sh

clone_into_root
PATIENCE_S=1200 serve_a_product make -C /src run "ARGS=--listen unix:/files/$socket"
passed 'make run serves a product'

in_root make --no-print-directory -C /src test
passed 'make test passes'
