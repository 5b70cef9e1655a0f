"""``stn-ctc`` on 32 words of 48 x 96 pixels. Stock Chainer runs the ops' references."""

from __future__ import annotations

from typing import Any

import chainer.functions as F
import numpy as np
import torch
import torch.nn.functional as functional
from contest import Step, Steps, chainer_step, torch_device, torch_step, zoo_step
from lstm_twins import torch_lstm

from zoo import ops
from zoo.links.conv_layer import ConvLayer
from zoo.models import STNCTC

COUNT, WIDTH, CLASSES, LENGTH = 32, 96, 96, 7


def torch_layer(ours: Any) -> torch.nn.Module:
    conv = getattr(ours, "conv", ours)
    outputs, inputs, *size = conv.W.shape
    twin = torch.nn.Conv2d(inputs, outputs, size, conv.stride, conv.pad, bias=conv.b is not None)
    twin.weight.data.copy_(torch.from_numpy(conv.W.array))
    if conv.b is not None:
        twin.bias.data.zero_()
    if isinstance(ours, ConvLayer):
        return torch.nn.Sequential(twin, torch.nn.BatchNorm2d(outputs))
    return twin


class TorchReader(torch.nn.Module):
    def __init__(self, ours: STNCTC) -> None:
        super().__init__()
        finder, reader = ours.localiser, ours.recogniser
        finding = [*finder.layers, finder.whole, finder.out]
        reading = [*reader.trunk, reader.widen, reader.refine, reader.merge, reader.out]
        self.finding, self.reading = (
            torch.nn.ModuleList(map(torch_layer, own)) for own in (finding, reading)
        )
        self.lstm = torch_lstm(reader.lstm)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        pool = functional.max_pool2d
        first, second, third, fourth, widen, refine, merge, out = self.reading
        h = third(pool(second(first(self.straightened(x)).relu_()).relu_(), 2)).relu_()
        h = widen(pool(fourth(h).add_(h).relu_(), (2, 1))).relu_()
        h = merge(pool(refine(h).add_(h).relu_(), (2, 1))).relu_()[:, :, 0].permute(2, 0, 1)
        return functional.linear(h + self.lstm(h)[0], out.weight[..., 0, 0], out.bias)

    def straightened(self, x: torch.Tensor) -> torch.Tensor:
        first, second, third, merge, along, whole, out = self.finding
        h = functional.max_pool2d(second(first(functional.avg_pool2d(x, 2)).relu_()).relu_(), 2)
        h = merge(third(h).relu_()).relu_()
        h = along(h).add_(h + whole(h.mean(3, keepdim=True))).relu_()
        moves = functional.interpolate(
            torch.tanh(0.1 * out(h)[:, :, 0]), WIDTH, mode="linear", align_corners=True
        )
        middle, half, lean = moves[:, :, None].unbind(1)
        across, down = (torch.linspace(-1, 1, side, device=x.device) for side in (WIDTH, 32))
        down = down[:, None]
        grid = across + lean * (96 / (WIDTH - 1)) * down, middle + (1 + 0.9 * half) * down
        return functional.grid_sample(x, torch.stack(grid, 3), align_corners=True)


def stn_ctc(device: Any) -> Steps:
    rng, ours = np.random.default_rng(0), STNCTC(CLASSES)
    # Smooth, as photographs are: on noise the transformer's gradient would be chaotic.
    pixels = np.sin(rng.normal(0, 0.2, (COUNT, 1, 48, WIDTH)).cumsum(2).cumsum(3) / 8, dtype="f4")
    words = rng.integers(1, CLASSES, (COUNT, LENGTH), np.int32)

    def in_torch(layout: Any) -> Step:
        twin = TorchReader(ours).to(torch_device(device), memory_format=layout)
        x, labels = (torch.from_numpy(each).to(torch_device(device)) for each in (pixels, words))
        lengths = [WIDTH // 4] * COUNT, [LENGTH] * COUNT
        return torch_step(
            twin,
            lambda: (
                functional.ctc_loss(
                    twin(x).log_softmax(2), labels.long(), *lengths, reduction="sum"
                )
                / COUNT
            ),
        )

    def stock_loss() -> Any:
        with ops.use_reference():
            return F.mean(ops.ctc_loss(stock(x), labels))

    steps = {"torch/contiguous": in_torch(torch.contiguous_format)}
    steps["torch/channels-last"] = in_torch(torch.channels_last)
    stock, x, labels = ours.copy("copy").to_device(device), device.send(pixels), device.send(words)
    ours.to_device(device)
    steps["chainer"] = chainer_step(stock, stock_loss)
    return steps | {"zoo": zoo_step(ours, lambda: F.sum(ops.ctc_loss(ours(x), labels)), COUNT)}


WORKLOADS = {"stn-ctc": stn_ctc}
