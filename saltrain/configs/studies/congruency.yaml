# How well does one observer predict the others, in each source?
study: congruency
sources: null  # to compare with --data.source; null is every source
sigmas: null  # as {mouse_lab: 30}; null is --data.sigma for all, but 22 for OSIE's mouse_amt unless that is given
metrics: [sim, kl, sauc]
counts: [1, 5, 10, 15]  # observers who predict their whole group
group: 15
repeats: 10
