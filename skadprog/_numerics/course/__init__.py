"""The course model: one hidden state per subject, and four parts that each say how likely it is.

    prior      the state, given the covariates
    dynamics   the markers' normal scores, given the state
    markers    the measured values, given their scores
    events     what is known of onset, given the state

`model` joins the parts and gives the posterior, `em` learns them, and `simulate` draws from them.
Learning begins in `start` or, with no onsets, in `unlabelled`. `constants` has the fixed numbers.
"""
