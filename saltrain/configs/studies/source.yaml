# Does mouse data train as good a model as eye data?
study: source
# As [eye, mouse_amt, mouse_amt@15]. null is every source, and the one with the most observers again,
# cut to as many as the tested source has.
sources: null
sigmas: null  # the one sigma to train at; null is the one that is tested
recipe: readout
seeds: [0, 1, 2]
folds: 5  # null trains on the train split and tests on the test split
tests: null  # further test sets, as [toronto, mit1003]; null is toronto where it is installed
contextual: true
