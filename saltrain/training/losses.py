"""Losses: from B x h x w predictions and their targets to one value an image, lower being better."""

from collections.abc import Callable, Mapping

import torch
from torch import Tensor

from saltrain.training.targets import Targets

EPS = 1e-12


def _shares(maps: Tensor) -> Tensor:
    flat = maps.flatten(1)
    flat = flat - flat.amin(dim=1, keepdim=True).clamp(max=0)
    return flat / (flat.sum(dim=1, keepdim=True) + EPS)


def _z_scores(maps: Tensor) -> Tensor:
    flat = maps.flatten(1) * maps[0].numel()  # a density's values are tiny beside any epsilon
    centred = flat - flat.mean(dim=1, keepdim=True)
    return centred * (centred.square().mean(dim=1, keepdim=True) + EPS).rsqrt()


def peak_scaled(maps: Tensor) -> Tensor:
    return maps / (maps.amax(dim=(1, 2), keepdim=True) + EPS)


def mse(prediction: Tensor, targets: Targets) -> Tensor:
    return (prediction - peak_scaled(targets.density)).square().mean(dim=(1, 2))


def kl(prediction: Tensor, targets: Targets) -> Tensor:
    true = _shares(targets.density)
    return (true * ((true + EPS).log() - (_shares(prediction) + EPS).log())).sum(dim=1)


def cc(prediction: Tensor, targets: Targets) -> Tensor:
    return -(_z_scores(prediction) * _z_scores(targets.density)).mean(dim=1)


def sim(prediction: Tensor, targets: Targets) -> Tensor:
    return -torch.minimum(_shares(prediction), _shares(targets.density)).sum(dim=1)


def nss(prediction: Tensor, targets: Targets) -> Tensor:
    return -(_z_scores(prediction) * _shares(targets.counts)).sum(dim=1)


def likelihood(prediction: Tensor, targets: Targets) -> Tensor:
    """The negative log-likelihood of a fixation, in nats, relative to a uniform map."""
    return -((_shares(prediction) * prediction[0].numel() + EPS).log() * _shares(targets.counts)).sum(dim=1)


LOSSES: dict[str, Callable[[Tensor, Targets], Tensor]] = {
    loss.__name__: loss for loss in (mse, kl, cc, nss, sim, likelihood)
}


def weighted_loss(prediction: Tensor, targets: Targets, weights: Mapping[str, float], is_density: bool) -> Tensor:
    """The mean, in float32, over the images that have any ground truth."""
    with torch.autocast(prediction.device.type, enabled=False):
        prediction = prediction.float()
        if is_density:  # onto the scale of the target of mse; the other losses ignore scale
            prediction = peak_scaled(prediction)
        losses = sum(weight * LOSSES[name](prediction, targets) for name, weight in weights.items() if weight)
        present = targets.density.amax(dim=(1, 2)) > 0
        return (losses * present).sum() / present.sum().clamp(min=1)
