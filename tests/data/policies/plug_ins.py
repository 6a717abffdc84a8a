"""The plug-in bases of the stored policies. An edit to their features makes those unreadable."""

import math

import numpy as np

import lspibench as lb

CENTRES = np.linspace(-1, 1, 3)


def bump(x, centre, width=0.5):
    return math.exp(-(((x - centre) / width) ** 2))


def bumps():
    gain, (double, halve) = 2.0, (lambda x: 2 * x, lambda x: x / 2)

    def features(state, out):
        for j in range(3):
            out[j] = gain * bump(double(state[0]), CENTRES[j]) + halve(lb.math.sin(state[0]))
        if state[0] > 1000:
            out[0] = 0.0

    return lb.Basis(features, 3)


def joined():
    return lb.bases.concatenate([bumps(), lb.bases.radial([[0.0]])])


def indicators():
    tiles, table = lb.bases.tiles(2, 2, [(-1, 1)]), lb.bases.tabular(bounds=[(-1, 1)])
    return lb.bases.concatenate([bumps(), tiles, table, lb.bases.tabular([0.5, 0.0])])
