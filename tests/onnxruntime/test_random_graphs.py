"""Random graphs of open sizes, with nodes that the provider leaves among them."""

import os

import numpy as np
import pytest

from sessions import Model, compare

SEEDS = 3000 if os.environ.get("SLOW_TESTS") else 40


class Graph(Model):
    """Each step takes an N x c x T tensor, and returns another and its channels."""

    def pick(self, *choices):
        return choices[self.random.integers(len(choices))]

    def padding(self, reach):
        pads = {"pads": [int(p) for p in self.random.integers(0, 3, 2) + reach // 2]}
        return self.pick(pads, {"auto_pad": "SAME_UPPER"}, {"auto_pad": "SAME_LOWER"})

    def convolution(self, x, c):
        out, taps, dilation = self.pick(1, 6, 16, 32), self.pick(1, 2, 3, 7), self.pick(1, 1, 3)
        padding = self.padding((taps - 1) * dilation + 1)
        dilations = [dilation if "pads" in padding else 1]
        strides = [self.pick(1, 1, 2, 3)]
        return self.conv(x, c, out, taps, strides=strides, dilations=dilations, **padding), out

    def depthwise(self, x, c):
        return self.conv(x, 1, c, 5, group=c, pads=[2, 2]), c

    def transposed(self, x, c):
        out, stride, taps = self.pick(3, 16), self.pick(1, 2, 3), self.pick(2, 3, 4)
        extra = {"pads": [1, 0], "output_padding": [stride - 1]}
        form = self.pick(extra, {"auto_pad": "SAME_UPPER"}, {"auto_pad": "SAME_LOWER"})
        taps = taps if form is extra else max(taps, stride)
        weight = self.data(c, out, taps) / np.float32(np.sqrt(c))
        return self.ConvTranspose(x, weight, self.data(out), strides=[stride], **form), out

    def as_2d(self, x, c):
        axis, kernel, pads = self.pick((2, (1, 3), [0, 1, 0, 1]), (3, (3, 1), [2, 0, 0, 0]))
        y = self.conv(self.Unsqueeze(x, [axis]), c, 16, *kernel, pads=pads)
        return self.Squeeze(self.Relu(y) if self.pick(0, 0, 1) else y, [axis]), 16

    def activation(self, x, c):
        name = self.pick("Relu", "LeakyRelu", "Elu", "Tanh", "Sigmoid", "Neg", "HardSigmoid", "Sin")
        return getattr(self, name)(x), c

    def foreign(self, x, c):
        return getattr(self, self.pick("Softsign", "Erf", "Cos"))(x), c

    def detour(self, x, c):
        return self.Add(self.Softsign(self.conv(x, c, c, 1)), self.Clip(x, -0.5)), c

    def broadcast(self, x, c):
        other = self.pick(self.data(), self.data(1, 1, 1), self.data(c, 1), "gain")
        operands = self.pick((x, other), (other, x))
        return getattr(self, self.pick("Add", "Sub", "Mul"))(*operands), c

    def first_cell(self, x, c):
        return self.Add(x, self.Slice(x, [0], [1], [self.pick(0, 1, 2)])), c

    def spelled_norm(self, x, c):
        axes = self.pick([1], [2], [-1], [1, 2])
        centred = self.Sub(x, self.ReduceMean(x, axes))
        variance = self.ReduceMean(self.Pow(centred, 2.0), axes)
        return self.Add(self.Div(centred, self.Sqrt(self.Add(variance, 0.3))), self.data(c, 1)), c

    def group_norm(self, x, c):
        groups = self.pick(1, c)
        y = self.Reshape(x, [0, groups, -1])
        y = self.InstanceNormalization(y, self.data(groups), self.data(groups), epsilon=0.3)
        return self.Reshape(y, self.Shape(x)), c

    def ones_like(self, x, c):
        return self.Add(x, self.Exp(self.ConstantOfShape(self.Shape(x)))), c

    def pad(self, x, c):
        mode = self.pick("constant", "edge")
        return self.Pad(x, [0, 0, self.pick(0, 3), 0, 0, 2], self.pick(0.0, 0.7), mode=mode), c

    def pad_by_length(self, x, c):
        amount = self.Sub(self.Mod(self.Shape(x, start=2), [3]), [1])
        return self.Pad(self.Pad(x, [0, 0, 1, 0, 0, 0]), self.Concat([0] * 5, amount, axis=0)), c

    def flip(self, x, c):
        return self.Slice(x, [-1], [-(2**63)], [self.pick(1, 2)], [-1]), c

    def gate(self, x, c):
        a, b = self.Split(self.conv(x, c, 32, 1), axis=1, num_outputs=2, outputs=2)
        return self.Concat(self.Mul(self.Tanh(a), self.Sigmoid(b)), x, axis=1), 16 + c

    def upsample(self, x, c):
        floor = {"coordinate_transformation_mode": "asymmetric", "nearest_mode": "floor"}
        factor, form = self.pick((2, floor), (3, floor), (3, {}), (2, {"mode": "linear"}))
        return self.Resize(x, "", [1.0, 1.0, factor], **form), c

    def pool(self, x, c):
        pool = getattr(self, self.pick("MaxPool", "AveragePool"))
        return pool(x, kernel_shape=[3], pads=[1, 1], strides=[self.pick(1, 2)]), c

    def channels_last(self, x, c):
        y = self.LayerNormalization(self.Transpose(x, perm=[0, 2, 1]), self.data(c), epsilon=0.3)
        return self.Transpose(y, perm=[0, 2, 1]), c


STEPS = [step for step in vars(Graph).values() if callable(step)][2:] + [Graph.convolution] * 4


def check_graph(seed, device, sizes):
    g = Graph(seed)
    x, c = g.input("x", g.pick(["n", 5, "t"], [None] * 3, None)), 5
    g.input("gain", g.pick(["n", 1, 1], None))
    outputs = []
    for _ in range(8):
        x, c = g.pick(*STEPS)(g, x, c)
        outputs.append(x)
    feeds = [{"x": g.data(n, 5, t), "gain": g.data(n, 1, 1)} for n, t in sizes]
    model = g.finish(*{x: None, g.pick(*outputs): None})
    claim = g.pick("convolutions", "everything")
    compare(model, feeds, 1e-4, device=device, threads=g.pick(1, 2), claim=claim)


@pytest.mark.parametrize("seed", range(SEEDS))
def test_against_cpu_provider(seed):
    check_graph(seed, "cpu", [(1, 37), (3, 50), (1, 1), (2, 2), (1, 37)])
