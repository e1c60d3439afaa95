#!/usr/bin/env bash
# `git clone` and `make install` in a clean root give a daemon that needs nothing from the checkout.
source tests/deploy/root.sh

clone_into_root
in_root make -C /src install >"$work/install.log" 2>&1
rm -rf "$root/src"
passed 'make install needs only make and git'

serve_a_product --user=nobody /usr/local/bin/matmuld --listen "unix:/files/$socket" --cache-dir /tmp/cache
passed 'the daemon multiplies with the checkout removed'

expect /usr/local/lib/libmatmul.so.0 in_root ldconfig -p
passed 'the loader knows the library'
