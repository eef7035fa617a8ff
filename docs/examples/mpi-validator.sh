#!/bin/sh
# Reads the output of mpi-test.sh. Its last line of output is the reason shown for a failure.
grep -qx '4 ranks: 3.14159265' || { echo 'expected "4 ranks: 3.14159265"'; exit 1; }
