import lspibench as lb


def pole():
    def features(state, out):
        out[0], out[1], out[2] = 1.0, state[2], state[3]

    return lb.Basis(features, 3)
