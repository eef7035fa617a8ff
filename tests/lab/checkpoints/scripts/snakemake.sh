#!/bin/bash
# A workflow that keeps its cache in the home, and its intermediate files in a project directory.
set -e
cat > Snakefile <<'END'
import os
OUTSIDE = os.environ["OUTSIDE"]

rule total:
    input: expand(OUTSIDE + "/{sample}.count", sample=["a", "b", "c"])
    output: "total"
    shell: "$GATE lost; cat {input} > {output}"

rule count:
    input: OUTSIDE + "/{sample}.words", "indexed"
    output: OUTSIDE + "/{sample}.count"
    shell: "wc -l < {input[0]} > {output}; echo counted >> {OUTSIDE}/steps.log"

rule index:
    input: expand(OUTSIDE + "/{sample}.words", sample=["a", "b", "c"])
    output: "indexed"
    shell: "$GATE saved; cat {input} > {output}"

rule words:
    output: temp(OUTSIDE + "/{sample}.words")
    shell: "seq $(printf %d \"'{wildcards.sample}\") > {output}"
END
snakemake --cores 1 --scheduler greedy 2> snakemake.log || { cat snakemake.log; exit 1; }
cat total
