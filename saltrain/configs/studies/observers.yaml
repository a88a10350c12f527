# How many observers of each source does it take to predict the eye data?
study: observers
sources: null  # to predict those of --data.source; null is every source
metrics: [sim, kl, sauc]
counts: [1, 10, 15, 20, 40, 50, 60, 80, 90]
own_counts: [1, 2, 3, 5, 10, 15, 20, 40, 60]  # for --data.source itself; each curve ends at the number that there are
held_out: null  # how many of its observers are set aside as the ground truth; null is a third
repeats: 10
