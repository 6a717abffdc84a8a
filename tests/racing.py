"""The problems that benchmarks time, and the scalar loops that they compare with."""

import functools
import math

import numba
import numpy as np
from reference import CENTRES, golden

import lspibench as lb


@functools.cache
def problem(name):
    """A domain and a policy that lasts in it, with a horizon worth timing."""
    if name == "bicycle":
        domain = lb.domains.bicycle()
        return domain, lb.lspi(lb.collect(domain, 5000, 20, 1), lb.bases.bicycle(), 0.8, 1e-6)
    if name == "pendulum":
        weights = golden("pendulum_rbf")[3][-1]
        return lb.domains.pendulum(), lb.Policy(lb.bases.radial(CENTRES), weights)
    domain = getattr(lb.domains, name)()
    if name == "cartpole":
        linear = lb.bases.polynomial(1, dimension=4)
        return domain, lb.Policy(linear, [[0, 0, 0, 0, 0], [0, 0.1, 0.5, 10, 2]])
    basis = lb.bases.polynomial(2, domain.bounds)
    return domain, lb.Policy(basis, np.zeros((domain.n_actions, basis.size)))


jit = numba.njit(error_model="numpy")


@jit
def uniform(key, counter):
    z = key + np.uint64(counter + 1) * np.uint64(0x9E3779B97F4A7C15)
    z = (z ^ (z >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    z = (z ^ (z >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return np.int64((z ^ (z >> np.uint64(31))) >> np.uint64(12)) * 2.0**-52


@jit
def _greedy(weights, phi):
    action, best = 0, -np.inf
    for a in range(len(weights)):
        q = 0.0
        for j in range(len(phi)):
            q += weights[a, j] * phi[j]
        if q > best:
            action, best = a, q
    return action


@jit
def scalar_bicycle(weights, keys, horizon):
    """The returns of greedy rides, one at a time, by the equations as written and with libm."""
    returns, stride, tyre, spin = np.zeros(len(keys)), 0.1 / 3.6, 1.7 * 0.34**2, 10 / 3.6 / 0.34
    for i, key in enumerate(keys):
        t = td = w = wd = xb = yb = 0.0
        xf, yf, psi, dist = 1.11 * math.cos(math.pi / 2), 1.11, -1.0011099993161852, 999.95061483055
        for step in range(1, horizon + 1):
            bar = (math.pi if psi >= 0 else -math.pi) - psi
            phi = (1.0, w, wd, w * w, wd * wd, w * wd, t, td, t * t, td * td, t * td, w * t)
            more = (w * t * t, w * w * t, psi, psi * psi, psi * t, bar, bar * bar, bar * t)
            action = _greedy(weights, phi + more)
            shift = (-0.02, 0.0, 0.02, 0.0, 0.0)[action] + 0.04 * uniform(key, 5 * step) - 0.02
            chi, kf, kb = math.atan2(xb - xf, yf - yb), 1 / 9999999, 1 / 9999999
            if t != 0:
                kf, kb = abs(math.sin(t)) / 1.11, abs(math.tan(t)) / 1.11
            kc, tilt = kb / math.sqrt(1 + (0.45 * kb) ** 2), w + math.atan(shift / 0.94)
            turning = np.sign(t) * (10 / 3.6) ** 2 * (1.7 * 0.34 * (kf + kb) + 70.5 * kc)
            roll = 70.5 * 9.82 * math.sin(tilt) - math.cos(tilt) * (tyre * spin * td + turning)
            td += 0.01 * ((0.0, 0.0, 0.0, 2.0, -2.0)[action] - 1.5 * tyre * spin * wd) / (tyre / 2)
            wd += 0.01 * roll / 149.69
            t, lean, w = min(max(t + 0.01 * td, -1.3963), 1.3963), w, w + 0.01 * wd
            front = chi + t + np.sign(chi + t) * math.asin(stride * kf / 2)
            back = chi + np.sign(chi) * math.asin(stride * kb / 2)
            xf, yf = xf - stride * math.sin(front), yf + stride * math.cos(front)
            xb, yb = xb - stride * math.sin(back), yb + stride * math.cos(back)
            span = math.sqrt((xf - xb) ** 2 + (yf - yb) ** 2)
            if abs(span - 1.11) > 0.001:
                xb, yb = xb + (xb - xf) * (1.11 / span - 1), yb + (yb - yf) * (1.11 / span - 1)
            ex, ey, px, py = xf - xb, yf - yb, 1000 - xf, -yf
            gap = (px * ex + py * ey) / (1.11 * math.sqrt(px * px + py * py)) - 1
            psi = gap if px * ey - py * ex >= 0 else abs(gap)
            before, dist = dist, math.sqrt(max(0.0, px * px + py * py - 100))
            returns[i] += (15 / math.pi) ** 2 * (lean * lean - w * w)
            if abs(w) > math.pi / 15:
                break
            returns[i] += 0.01 * (before - dist)
    return returns


@jit
def _acceleration(t, v, force):
    s, c = math.sin(t), math.cos(t)
    return (9.8 * s - 0.1 * c * (v * v * s + force)) / (2 / 3 - 0.1 * c * c)


@jit
def scalar_pendulum(weights, keys, horizon):
    """As `scalar_bicycle`."""
    returns, phi = np.zeros(len(keys)), np.ones(10)
    for i, key in enumerate(keys):
        t, v = 0.4 * uniform(key, 0) - 0.2, 0.4 * uniform(key, 1) - 0.2
        for step in range(1, horizon + 1):
            for j in range(9):
                squared = (t - (j // 3 - 1) * math.pi / 4) ** 2 + (v - (j % 3 - 1)) ** 2
                phi[j + 1] = math.exp(-squared / 2)
            force = 50.0 * (_greedy(weights, phi) - 1) + 20 * uniform(key, 2 * step) - 10
            a1 = _acceleration(t, v, force)
            a2 = _acceleration(t + 0.05 * v, v + 0.05 * a1, force)
            a3 = _acceleration(t + 0.05 * (v + 0.05 * a1), v + 0.05 * a2, force)
            a4 = _acceleration(t + 0.1 * (v + 0.05 * a2), v + 0.1 * a3, force)
            t += 0.1 * v + 0.01 / 6 * (a1 + a2 + a3)
            v += 0.1 / 6 * (a1 + 2 * a2 + 2 * a3 + a4)
            if abs(t) > math.pi / 2:
                returns[i] = -1
                break
    return returns
