#!/bin/bash
# Computes in a directory on the node's own disk, keeps a trajectory on the shared one, and copies its results back.
set -e
work=/scratch/$USER-${OUTSIDE##*/} back=$PWD
mkdir "$work"
cd "$work"
cat > melt.in <<END
units lj
atom_style atomic
lattice fcc 0.8442
region box block 0 5 0 5 0 5
create_box 1 box
create_atoms 1 box
mass 1 1.0
velocity all create 3.0 87287 loop geom
pair_style lj/cut 2.5
pair_coeff 1 1 1.0 1.0 2.5
fix 1 all nve
dump local all atom 50 melt.dump
dump shared all xyz 50 $OUTSIDE/melt.xyz
restart 100 melt.*.restart
run 100
shell "$GATE saved"
run 100
shell "$GATE lost"
run 100
print "energy \$(etotal:%.10f)" file result
END
lmp -in melt.in -screen none
cp result melt.dump melt.*.restart "$back"
cd "$back"
rm -r "$work"
cat result
echo "$(wc -l < melt.dump) lines" >> "$OUTSIDE/runs.log"
