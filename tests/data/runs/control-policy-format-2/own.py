import lspibench as lb


def bowl(width=0.5):
    def features(state, out):
        out[0], out[1], out[2] = 1.0, state[0], state[1]
        out[3] = lb.math.exp(-((state[0] / width) ** 2))

    return lb.Basis(features, 4)


def joined():
    return lb.bases.concatenate([bowl(), lb.bases.radial([[0.0, 1.0]])])
