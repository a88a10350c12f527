# How well does one observer predict the others, in each source?
study: congruency
sources: null  # to compare with --data.source; null is every source
sigmas: {mouse_amt: 22}  # fits the published table best; the other sources take --data.sigma
metrics: [sim, kl, sauc]
counts: [1, 5, 10, 15]  # observers who predict their whole group
group: 15
repeats: 10
