import lspibench as lb


def quadratic():
    def features(state, out):
        out[0], out[1], out[2], out[3] = 1.0, state[0], state[1], state[0] * state[0]

    return lb.Basis(features, 4)
