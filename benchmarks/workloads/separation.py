"""One stem's Open-Unmix at the paper's size: 16 stereo examples of 6 s, without dropout."""

from __future__ import annotations

import tempfile
from pathlib import Path
from typing import Any

import chainer
import chainer.functions as F
import chainer.links as L
import numpy as np
import torch
from contest import Steps, chainer_step, torch_device, torch_step, zoo_step
from lstm_twins import stock_lstm

import zoo
from zoo.models.separation import losses
from zoo.models.separation.config import ImportOptions
from zoo.models.separation.open_unmix import convert

SHAPE = 16, 2, 259, 2049


class StockBranch(chainer.Chain):
    def __init__(self, ours: Any) -> None:
        super().__init__()
        with self.init_scope():
            for name in "input_mean", "input_scale", "output_mean", "output_scale":
                setattr(self, name, chainer.Parameter(ours[name].array.copy()))
            self.lstm, self.layers = stock_lstm(ours.lstm), chainer.ChainList()
        for layer in ours.layer1, ours.layer2, ours.layer3:
            linear = L.Linear(*layer.W.shape[::-1], nobias=True, initialW=layer.W.array)
            norm = L.BatchNormalization(len(layer.W), eps=layer.bn.eps)
            norm.copyparams(layer.bn)
            self.layers.append(chainer.Sequential(linear, norm))

    def forward(self, mixture: Any) -> chainer.Variable:
        x = (mixture[..., : len(self.input_mean)] + self.input_mean) * self.input_scale
        h = F.tanh(self.layers[0](x.reshape(len(x) * x.shape[1], -1)))
        recurrent = self.lstm(None, None, F.split_axis(h, len(x), 0))[2]
        h = self.layers[2](F.relu(self.layers[1](F.concat([h, F.concat(recurrent, 0)]))))
        return F.relu(h.reshape(mixture.shape) * self.output_scale + self.output_mean) * mixture


def open_unmix(device: Any) -> Steps:
    import open_unmix_peer as peer

    networks = peer.random_networks(("vocals",), **peer.PAPER)
    with tempfile.TemporaryDirectory() as scratch:
        peer.save_folder(networks, Path(scratch), 44_100, 1024)
        convert([Path(scratch)], ImportOptions()).write(Path(scratch, "ours"))
        ours = zoo.load(Path(scratch, "ours"), device="cpu").link
    twin, stock = networks["vocals"].train().to(torch_device(device)), StockBranch(ours.branches[0])
    twin.lstm.dropout = ours.branches[0].lstm.dropout = 0.0
    ours.to_device(device)
    stock.to_device(device)
    both = np.random.default_rng(0).random((2, *SHAPE), np.float32)
    (x, truth), sums = device.send(both), device.send(losses.stem_sums(1, False))
    stock_x, stock_truth = device.send(both.swapaxes(2, 3).copy())
    torch_x, torch_truth = torch.from_numpy(both.swapaxes(3, 4).copy()).to(torch_device(device))
    return {
        "zoo": zoo_step(ours, lambda: losses.squared_error(ours(x), truth[:, None], sums), len(x)),
        # F.mean_squared_error adds these 17 million in one dot product, and is off by 2e-4.
        "chainer": chainer_step(stock, lambda: F.mean((stock(stock_x) - stock_truth) ** 2)),
        "torch": torch_step(twin, lambda: torch.nn.functional.mse_loss(twin(torch_x), torch_truth)),
    }


WORKLOADS = {"open-unmix": open_unmix}
