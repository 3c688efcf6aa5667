#!/bin/sh
# Fails unless the program `tune`, which is the argument, prints all this on fitted.times.
set -e
printed=$("$1" fit < fitted.times 2>&1)
echo "$printed"
echo "$printed" | grep -q '^1692 trials: 338 layers; error 6.8%; the choice is 2.8% slower'
echo "$printed" | grep -q '^0 layers start from'
test "$(echo "$printed" | grep ^TERM)" = "$(grep ^TERM ../../src/cuda/tap_gemm/cost_terms.h)"
