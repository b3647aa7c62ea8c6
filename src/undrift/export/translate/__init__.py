"""Write kernels as C99, in single precision.

The subset, outside which a kernel is refused:

- Arguments: `Record`s, their arrays, float, int, bool and tuples. Nothing is allocated.
- Statements: assignment (chained, augmented, unpacking), `if`, `while`, `for ... in range(...)`,
  `break`, `continue`, `return`, and calls.
- Expressions: arithmetic, comparisons, `and`, `or`, `not`, `a if c else b`, indexing, rows `x[i]`,
  tails `x[i:]`, constant slices of tuples, constants of modules, other kernels, and the functions
  in `expressions.LIBM` and `expressions.BUILT_IN`.

A local keeps the type of its first value, or of its annotation. An int has 32 bits, unless it comes
from a `Long` or `np.int64`. An index must not be negative, and a divisor of ints must be positive.

Parameters become constants, unless a `Layout` has them read at run time. A branch that constants
rule out is left out, with the state that only it uses.
"""
