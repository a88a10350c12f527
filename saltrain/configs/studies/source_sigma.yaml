# Which matters more, the source of the training data or its blur?
study: source_sigma
sources: null  # as [eye, mouse_amt]; null is every source
sigmas: [10, 20, 30, 40, 50]  # in pixels, or in degrees as 1deg
recipe: readout
seeds: [0]
folds: null  # null trains on the train split and tests on the test split
tests: []  # further test sets, as [toronto, mit1003]
