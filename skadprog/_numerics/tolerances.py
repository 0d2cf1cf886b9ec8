"""The small numbers that keep arithmetic finite, and keep rounding from deciding a comparison."""

TINY = 1e-100  # added to a divisor that may be 0; its square is still a number
TINY_CHANCE = 1e-300  # the same for a chance or a product, which may truly be below `TINY`
SLACK = 1e-9  # on a scale of 1: above the rounding error of a long sum, and below any real difference
ROUNDING = 1e-12  # likewise, for numbers that come from a few operations only
