#!/bin/sh
# Stands in for ptxas where only the simulator runs a module: it reads the PTX, never the cubin, and
# ptxas would take most of the time.
while [ $# -gt 1 ]; do
    [ "$1" != -o ] || echo "no cubin" >"$2"
    shift
done
