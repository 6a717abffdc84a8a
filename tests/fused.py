"""The bicycle's rollouts, fused and vectorised by hand. It sets the bar for the generic kernel.

It does less: it sums no reward, checks nothing for NaN, and carries the sine, the cosine and the
heading over from one step to the next.
"""

import math

import numba
import numpy as np
from numba.extending import intrinsic
from numba.np.unsafe.ndarray import to_fixed_tuple

fused = numba.njit(error_model="numpy", fastmath={"contract"})
inline = numba.njit(error_model="numpy", fastmath={"contract"}, forceinline=True)

DT, SPEED, HEIGHT, BASE, GOAL = 0.01, 10 / 3.6, 0.94, 1.11, 1000.0
STRIDE, GYROSCOPE, TYRE = SPEED * DT, 1.7 * 0.34 * SPEED, 1.7 * 0.34**2
ACTIONS = np.array([(0, -0.02), (0, 0), (0, 0.02), (2, 0), (-2, 0)])
LANES, PITCH, ROWS = 128, 136, 22
(TH, THD, OM, OMD, XB, YB, XF, YF, SIN, COS, UX) = range(0, 11 * PITCH, PITCH)
(UY, PSI, TOP, TORQUE, SHIFT, KEY, LIVE, STEPS, NEAR, ARRIVAL, OWNER) = range(
    11 * PITCH, ROWS * PITCH, PITCH
)


def _taylor(term, count):
    return tuple(float(term(k)) for k in reversed(range(count)))


SINE = _taylor(lambda k: (-1) ** k / math.factorial(2 * k + 1), 10)
COSINE = _taylor(lambda k: (-1) ** k / math.factorial(2 * k), 11)
SMALL_SINE, SMALL_COSINE = SINE[-6:], COSINE[-7:]
ARCTANGENT = _taylor(lambda k: (-1) ** k / (2 * k + 1), 5)
ROOT = _taylor(lambda k: math.comb(2 * k, k) / (4**k * (1 - 2 * k)), 6)  # Of 1 - z.
SHORT_ROOT = ROOT[-4:]


@intrinsic
def _prefer_512_bits(typing_context):
    def codegen(context, builder, signature, args):
        set.add(builder.function.attributes, '"prefer-vector-width"="512"')
        return context.get_dummy_value()

    return numba.types.none(), codegen


@inline
def _horner(z, coefficients):
    total = coefficients[0]
    for k in range(1, len(coefficients)):
        total = total * z + coefficients[k]
    return total


@inline
def _noise(key, counter):
    """Draw number `counter` of a ride's stream, as a shift of the rider."""
    z = np.float64(key).view(np.uint64) + np.uint64(counter + 1) * np.uint64(0x9E3779B97F4A7C15)
    z = (z ^ (z >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    z = (z ^ (z >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    bits = (z ^ (z >> np.uint64(31))) >> np.uint64(12) | np.uint64(0x4000000000000000)
    return 0.02 * (np.uint64(bits).view(np.float64) - 3)


@inline
def _sign(x):
    return 1.0 if x > 0 else -1.0 if x < 0 else 0.0


@fused
def _choose(z, n, contrasts):
    _prefer_512_bits()
    torque, shift = ACTIONS[0]
    for i in range(n):
        z[TOP + i], z[TORQUE + i], z[SHIFT + i] = 0.0, torque, shift
    for a in range(1, len(ACTIONS)):
        c = to_fixed_tuple(contrasts[a], 20)
        torque, shift = ACTIONS[a]
        for i in range(n):
            th, thd, om, omd, psi = z[TH + i], z[THD + i], z[OM + i], z[OMD + i], z[PSI + i]
            bar = (math.pi if psi >= 0 else -math.pi) - psi
            q = c[0] + omd * (c[2] + c[4] * omd)
            q += thd * (c[7] + c[9] * thd)
            q += psi * (c[14] + c[15] * psi)
            q += bar * (c[17] + c[18] * bar)
            q += th * (c[6] + c[8] * th + c[10] * thd + c[16] * psi + c[19] * bar)
            q += om * (c[1] + c[5] * omd + om * (c[3] + c[13] * th) + th * (c[11] + c[12] * th))
            top, old_torque, old_shift = z[TOP + i], z[TORQUE + i], z[SHIFT + i]
            better = q > top
            z[TOP + i] = q if better else top
            z[TORQUE + i] = torque if better else old_torque
            z[SHIFT + i] = shift if better else old_shift


@fused
def _balance(z, n, t):
    """Leaves the sines of the tyres' chords in the rows of the torque and the shift."""
    _prefer_512_bits()
    for i in range(n):
        live, first = z[LIVE + i] > 0, z[ARRIVAL + i]
        squared, near = (GOAL - z[XF + i]) ** 2 + z[YF + i] ** 2, z[NEAR + i]
        z[NEAR + i] = squared if live & (squared < near) else near
        z[ARRIVAL + i] = float(t) if live & (squared <= 100) & (t < first) else first
        z[STEPS + i] += z[LIVE + i]
        slope = (z[SHIFT + i] + _noise(z[KEY + i], 5 * (t + 1))) * (1 / HEIGHT)
        z[SHIFT + i] = z[OM + i] + slope * _horner(slope * slope, ARCTANGENT)
    for i in range(n):
        tilt, sine, cosine, thd, omd = z[SHIFT + i], z[SIN + i], z[COS + i], z[THD + i], z[OMD + i]
        front = sine * (1 / BASE)
        back = front / cosine
        centre = sine / math.sqrt(0.45**2 * sine * sine + BASE**2 * cosine * cosine)
        side = GYROSCOPE * thd + GYROSCOPE * SPEED * (front + back) + SPEED**2 * 70.5 * centre
        falling = 70.5 * 9.82 * tilt * _horner(tilt * tilt, SMALL_SINE)
        thd += (2 * DT / TYRE) * (z[TORQUE + i] - 1.5 * GYROSCOPE * omd)
        omd += (DT / 149.69) * (falling - _horner(tilt * tilt, SMALL_COSINE) * side)
        om, th = z[OM + i] + DT * omd, z[TH + i] + DT * thd
        th = 1.3963 if th > 1.3963 else th
        th = -1.3963 if th < -1.3963 else th
        z[TH + i], z[THD + i], z[OM + i], z[OMD + i] = th, thd, om, omd
        z[LIVE + i] *= 1.0 if abs(om) <= math.pi / 15 else 0.0
        z[TORQUE + i] = 0.5 * STRIDE * (1 / 9999999 if sine == 0 else abs(front))
        z[SHIFT + i] = 0.5 * STRIDE * (1 / 9999999 if sine == 0 else abs(back))
    for i in range(n):
        th = z[TH + i]
        z[SIN + i], z[COS + i] = th * _horner(th * th, SINE), _horner(th * th, COSINE)


@fused
def _roll(z, n):
    _prefer_512_bits()
    for i in range(n):
        ux, uy, sine, cosine = z[UX + i], z[UY + i], z[SIN + i], z[COS + i]
        vx, vy = ux * cosine - uy * sine, ux * sine + uy * cosine
        back_side = 1.0 if (ux == 0) & (uy < 0) else _sign(-ux)
        front_side = _sign(-vx) if uy > 0 else back_side
        sf, sb = front_side * z[TORQUE + i], back_side * z[SHIFT + i]
        cf, cb = _horner(sf * sf, SHORT_ROOT), _horner(sb * sb, ROOT)
        z[XF + i] += STRIDE * (vx * cf - vy * sf)
        z[YF + i] += STRIDE * (vx * sf + vy * cf)
        z[XB + i] += STRIDE * (ux * cb - uy * sb)
        z[YB + i] += STRIDE * (ux * sb + uy * cb)
    for i in range(n):
        ex, ey = z[XF + i] - z[XB + i], z[YF + i] - z[YB + i]
        span = math.sqrt(ex * ex + ey * ey)
        inverse = 1 / span
        pull = (BASE - span) * inverse if abs(span - BASE) > 0.001 else 0.0
        z[XB + i] -= ex * pull
        z[YB + i] -= ey * pull
        z[UX + i], z[UY + i] = ex * inverse, ey * inverse
    for i in range(n):
        gx, gy, ex, ey = GOAL - z[XF + i], -z[YF + i], z[XF + i] - z[XB + i], z[YF + i] - z[YB + i]
        gap = (gx * ex + gy * ey) / (BASE * math.sqrt(gx * gx + gy * gy)) - 1
        z[PSI + i] = gap if gx * ey - gy * ex >= 0 else abs(gap)


@numba.njit(error_model="numpy")
def fused_bicycle(weights, keys, horizon):
    """For up to 128 greedy rides: the steps, the closest distance, and the step of arrival."""
    out, contrasts, n = np.empty((3, keys.size)), weights - weights[0], keys.size
    raw = np.zeros(ROWS * PITCH + 8)
    z = raw[(-np.int64(raw.ctypes.data) & 63) >> 3 :][: ROWS * PITCH]  # Starts on a cache line.
    z.view(np.uint64)[KEY : KEY + n] = keys
    ux = math.cos(math.pi / 2)
    for i in range(LANES):
        z[XF + i], z[YF + i], z[UX + i], z[UY + i] = BASE * ux, BASE, ux, 1.0
        z[COS + i], z[PSI + i], z[LIVE + i], z[OWNER + i] = 1.0, -1.0011099993161852, 1.0, i
        z[NEAR + i] = z[ARRIVAL + i] = np.inf
    t = 0
    while n:
        whole_vectors = (n + 7) & ~7
        for _ in range(min(64, horizon - t)):
            _choose(z, whole_vectors, contrasts)
            _balance(z, whole_vectors, t)
            _roll(z, whole_vectors)
            t += 1
        for i in range(n - 1, -1, -1):
            if z[LIVE + i] == 0 or t == horizon:
                closest = math.sqrt(max(0.0, z[NEAR + i] - 100))
                out[:, int(z[OWNER + i])] = z[STEPS + i], closest, z[ARRIVAL + i]
                n -= 1
                for row in range(ROWS):
                    z[row * PITCH + i] = z[row * PITCH + n]
    return out
