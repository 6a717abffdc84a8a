"""Hot loops that simulators and learners share: features, choices, sums and solvers."""
