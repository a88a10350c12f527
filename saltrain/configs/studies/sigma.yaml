# How does the blur of the training density move each metric?
study: sigma
sigmas: [10, 20, 30, 40, 50]  # in pixels, or in degrees as 1deg
sources: null  # the one source to train on; null is the one that is tested
recipe: readout
seeds: [0]
folds: null  # null trains on the train split and tests on the test split
tests: null  # further test sets, as [toronto, mit1003]; null is toronto where it is installed
