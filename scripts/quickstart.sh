#!/usr/bin/env bash
# Trains on the generated scenes, scores the model against the centre map, and draws its predictions.
set -euo pipefail
out=${1:-runs/quickstart}
[ $# -eq 0 ] || [[ $out == /* ]] || out=$PWD/$out
source "$(dirname "$0")/environment.sh" ""

saltrain fit --data.name scenes --model.input_size 240 320 --out "$out/run"
saltrain evaluate "$out/run" center --data.name scenes --out "$out/scores"
saltrain predict "$out/run" --data.name scenes --overlay true --out "$out/maps"

echo
echo "Pictures to look at, from $PWD:"
echo "  $out/run/overlays/val/   image, ground truth and prediction side by side"
echo "  $out/maps/overlays/      the prediction over each test image"
