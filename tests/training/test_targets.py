import numpy as np
import pytest
import torch

from saltrain import metrics
from saltrain.networks.heads import crop
from saltrain.networks.multilevel import box
from saltrain.training import targets
from saltrain.training.config import LOSS_NAMES
from saltrain.training.losses import LOSSES, weighted_loss
from saltrain.training.targets import Target, Targets
from tests import literal
from tests.miniatures import dataset, random_points

HOST = torch.empty(0)


@pytest.mark.parametrize(("flipped", "cell"), [(False, (3, 17)), (True, (3, 2))])
def test_a_point_keeps_its_place_through_resizing_and_flipping(flipped, cell):
    data = dataset([[(175, 35)]], (120, 200), 12)
    target = Target(data, data[0], (12, 20), flipped)
    for grid in (target.density(HOST), target.counts(HOST)):
        assert divmod(int(grid.argmax()), 20) == cell


def test_no_fixation_disappears_and_the_device_path_agrees(monkeypatch):
    points = np.vstack([random_points(np.random.default_rng(0), (90, 70), 300), [(0, 0), (69, 89)]])
    data = dataset([points], (90, 70), 8)
    target = Target(data, data[0], (12, 16))
    assert target.counts(HOST).sum() == 302
    expected = target.density(HOST)
    monkeypatch.setattr(targets, "stays_on_device", lambda tensor: True)
    torch.testing.assert_close(target.density(HOST), expected)


def test_cropping_takes_the_image_and_none_of_the_padding():
    frame = torch.full((1, 60, 80), 1000.0)
    frame[0, :, 25:55] = torch.arange(30.0)
    found = crop(frame, box((200, 100), (60, 80))[None], (6, 10))[0]
    torch.testing.assert_close(found, (torch.arange(10.0) * 3 + 1).expand(6, 10), atol=0.02, rtol=0)


def test_each_loss_is_its_metric():
    random = np.random.default_rng(0)
    points, prediction = random_points(random, (30, 40), 25), random.random((30, 40)).astype(np.float32)
    data, truth = dataset([points, []]), literal.density(points, (30, 40), 2)
    expected = {
        "mse": ((prediction - truth / truth.max()) ** 2).mean(),
        "kl": metrics.kl(prediction, truth),
        "cc": -metrics.cc(prediction, truth),
        "nss": -metrics.nss(prediction, points),
        "sim": -metrics.sim(prediction, truth),
        "likelihood": -metrics.ig(prediction, points, np.ones((30, 40))) * np.log(2),
    }
    assert tuple(LOSSES) == LOSS_NAMES == tuple(expected)
    # The second image has no fixations, and must count for nothing.
    batch = torch.tensor(np.stack([prediction] * 2), requires_grad=True)
    wanted = Targets([Target(data, stimulus, (30, 40)) for stimulus in data], batch)
    for name, value in expected.items():
        loss = weighted_loss(batch, wanted, {name: 2}, is_density=False)
        assert loss.item() == pytest.approx(2 * value, abs=1e-4), name
        assert torch.autograd.grad(loss, batch)[0].isfinite().all()
