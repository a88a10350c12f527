"""Times saltrain.evaluate beside pysaliency on 100 OSIE images, and checks that the two agree."""

import time
from statistics import median

import numpy as np
from peer import METRICS, Peer

import saltrain
from saltrain.datasets.records import Dataset
from saltrain.gaze.density import density


def plausible_maps(data: Dataset, dtype: type) -> dict[str, np.ndarray]:
    """Smooth maps of a good model's quality, from another group's points, with noise so that no two values tie."""
    random = np.random.default_rng(0)
    blurred = {stimulus.id: density(stimulus.fixations("mouse_lab"), 30) for stimulus in data}
    return {id_: (values + 1e-7 * random.random(values.shape)).astype(dtype) for id_, values in blurred.items()}


def ours(source: str, maps: dict[str, np.ndarray], workers: int | None) -> tuple[float, dict[str, np.ndarray]]:
    data = saltrain.load_dataset("osie", source=source)
    _ = data.fixations  # neither side's time includes reading files
    started = time.perf_counter()
    result = saltrain.evaluate(maps, data, METRICS, contextual=False, workers=workers)
    scores, _ = result.scores, result.summary
    return time.perf_counter() - started, {
        name: scores["value"][scores["metric"] == name].to_numpy() for name in METRICS
    }


def main() -> None:
    print("source     maps     pysaliency  saltrain  ratio  one thread  ratio  largest difference")
    for source, dtype in (("eye", np.float32), ("eye", np.float64), ("mouse_amt", np.float32)):
        data = saltrain.load_dataset("osie", source=source)
        maps = plausible_maps(data, dtype)
        few = data.keeping(data.stimuli[:2])  # both sides load their compiled code first
        Peer(few, maps).scores()
        saltrain.evaluate(maps, few, METRICS, contextual=False)

        peer = Peer(data, maps)
        started = time.perf_counter()
        expected = peer.scores()
        theirs = time.perf_counter() - started
        default, single = (median(ours(source, maps, workers)[0] for _ in range(3)) for workers in (None, 1))
        difference = max(np.abs(found - expected[name]).max() for name, found in ours(source, maps, None)[1].items())
        print(
            f"{source:10} {np.dtype(dtype).name:8} {theirs:8.2f} s {default:7.3f} s {theirs / default:5.0f}x "
            f"{single:9.3f} s {theirs / single:5.0f}x  {difference:.0e}"
        )


if __name__ == "__main__":
    main()
