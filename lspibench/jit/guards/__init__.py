"""Makes a compiled plug-in compute what its Python computes, or fail with the plug-in's line.

Numba departs from Python without a word: whole numbers wrap round, `7 // 0` is 0, and so is a
variable that was never set. Only plug-ins are guarded, so this package's own kernels pay nothing.
The guards buy no speed: they are what keeps a plug-in's numbers right.

    refusals    turns away the code whose meaning Numba would change
    rewrites    changes a plug-in's code before Numba infers its types
    analysis    finds what those types leave out about each number
    operation   describes one operation, and its operands, to a rule
    integers    has the rules for whole numbers
    reals       has the rules for floats
    lowering    applies the rules as machine code is made
    faults      carries a failure out of vector code, without a branch
"""
