#!/usr/bin/env bash
# Measures every figure of docs/results.md into training/reports/, then makes the tables and the plot from those.
# Usage: training/measure.sh DATA, where DATA holds the sets that training/splits/ lists, and traps/.
# A report that exists is kept, so delete those that are to be measured again. All take about 50 minutes on two cores.
set -euo pipefail
project=$(cd "$(dirname "$0")/.." && pwd)
reports=$project/training/reports
features=${FEATURES:-$project/runs/features}
export PYTHONPATH=$project

# The sets are linked into a scratch folder, so that no report holds a path.
scratch=$(mktemp -d)
trap 'rm -r "$scratch"' EXIT
ln -s "$(cd "$1" && pwd)"/* "$scratch"
cd "$scratch"

report() {
    [ -e "$reports/$1.json" ] || python -m "${@:2}" --cache "$features" --json "$reports/$1.json"
}
score() {
    report "$1.$2" camo_space.cli evaluate "$1" "${@:3}"
}

for set in cod-val camo-test; do
    for task in cos rag-seg; do
        for preset in fast accurate; do
            score $set $task-$preset --task $task --preset $preset
        done
    done
done
score camo-test rag-seg-paper --task rag-seg --preset paper --every 4
score cod-val sam-accurate --model sam-accurate
score cod-val ovcos --task ovcos
score cod-val ovcos-unseen --task ovcos --only unseen
score cod-val cod+sod --database cod+sod
score sod-val cod+sod --database cod+sod
score sod-val sod --database sod
[ -e "$reports/polyp-val.polyps.json" ] || python -m camo_space.cli db build polyp-train --out polyps
score polyp-val polyps --database polyps

report naming training.naming cod-train cod-val
report clicks training.clicks cod-val
report retrieval-ablations training.retrieval_ablations cod-val --every 8
for task in cos rag-seg; do
    report empties.$task training.empties cod-val camo-test --frames traps --task $task
done

[ -e "$reports/bench.json" ] || python -m camo_space.cli bench --photos camo-test/images --json "$reports/bench.json"

python -m training.plot "$reports"/bench.json "$reports"/camo-test.*.json --out "$project/docs/accuracy-time.svg"
python -m training.tables
